// Package discovery holds the kinds of the discovery.k8s.io group.
package discovery

import (
	"cmp"
	"maps"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	netutils "k8s.io/utils/net"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
)

const (
	maxEndpoints = 1000
	maxAddresses = 100
	maxPorts     = 20000
	maxHints     = 8
	// shown is how many ports and addresses a table lists.
	shown = 3
)

// EndpointSlice lists some of the addresses behind a Service.
func EndpointSlice() *kinds.Kind {
	return kinds.Define(kinds.Names{
		GroupVersion: discoveryv1.SchemeGroupVersion, Kind: "EndpointSlice", Plural: "endpointslices", Namespaced: true,
	}, kinds.Rules[*discoveryv1.EndpointSlice]{
		Default:    setDefaults,
		Prepare:    prepare,
		Generation: changed,
		Validate:   check.Rule(validate),
		Warn:       warnings,
		Columns: cell.Named(
			kinds.Text("AddressType", "IPv4, IPv6 or FQDN.", func(s *discoveryv1.EndpointSlice) string { return string(s.AddressType) }),
			kinds.Text("Ports", "The first of the ports.", portsCell),
			kinds.Text("Endpoints", "The first of the addresses.", addressesCell),
		),
	})
}

func setDefaults(s *discoveryv1.EndpointSlice) {
	for i := range s.Ports {
		port := &s.Ports[i]
		check.Default(&port.Name, "")
		check.Default(&port.Protocol, corev1.ProtocolTCP)
	}
}

// prepare drops the topology, which only the group's removed beta version could write.
func prepare(s, _ *discoveryv1.EndpointSlice) {
	for i := range s.Endpoints {
		s.Endpoints[i].DeprecatedTopology = nil
	}
}

// changed counts labels, because they tie a slice to its Service.
func changed(s, old *discoveryv1.EndpointSlice) bool {
	return !maps.Equal(s.Labels, old.Labels) || !check.Same(s.Ports, old.Ports) || !check.Same(s.Endpoints, old.Endpoints)
}

func validate(root check.Field, s, old *discoveryv1.EndpointSlice) {
	check.RequiredEnum(root.Child("addressType"), s.AddressType,
		discoveryv1.AddressTypeFQDN, discoveryv1.AddressTypeIPv4, discoveryv1.AddressTypeIPv6)
	if ports := root.Child("ports"); check.MaxItems(ports, s.Ports, maxPorts) {
		names := check.Seen[string]{}
		for at, port := range check.Items(ports, s.Ports) {
			check.IfSet(at.Child("name"), *port.Name, check.DNSLabel)
			names.Unique(at.Child("name"), *port.Name)
			check.Protocol(at.Child("protocol"), *port.Protocol)
			check.Optional(at.Child("appProtocol"), port.AppProtocol, check.QualifiedName)
		}
	}
	if old != nil && !check.Immutable(root.Child("addressType"), s.AddressType, old.AddressType) && check.Same(s.Endpoints, old.Endpoints) {
		return // The addresses are right for the type that the slice keeps.
	}
	if endpoints := root.Child("endpoints"); check.MaxItems(endpoints, s.Endpoints, maxEndpoints) {
		for at, endpoint := range check.Items(endpoints, s.Endpoints) {
			validateAddresses(at.Child("addresses"), endpoint.Addresses, s)
			check.Optional(at.Child("nodeName"), endpoint.NodeName, check.DNSSubdomain)
			check.Optional(at.Child("hostname"), endpoint.Hostname, check.DNSLabel)
			if endpoint.Hints != nil {
				validateHints(at.Child("hints"), endpoint.Hints)
			}
		}
	}
}

func validateAddresses(list check.Field, addresses []string, s *discoveryv1.EndpointSlice) {
	addressType, validIP := s.AddressType, check.EndpointIPOf(s.Namespace, s.Labels[discoveryv1.LabelServiceName])
	check.NotEmpty(list, addresses)
	check.MaxItems(list, addresses, maxAddresses)
	for at, address := range check.Items(list, addresses) {
		var isIP bool
		switch addressType {
		case discoveryv1.AddressTypeFQDN:
			at.Add(validation.IsFullyQualifiedDomainName(at.Path(), address)...)
		case discoveryv1.AddressTypeIPv4:
			isIP = check.IP(at, address)
		case discoveryv1.AddressTypeIPv6:
			isIP = at.Add(validation.IsValidIP(at.Path(), address)...)
		}
		if !isIP {
			continue
		}
		if netutils.IsIPv6String(address) != (addressType == discoveryv1.AddressTypeIPv6) {
			list.Invalid(address, "the slice holds %s addresses", addressType)
		}
		validIP(at, address)
	}
}

func validateHints(at check.Field, hints *discoveryv1.EndpointHints) {
	if !check.MaxItems(at.Child("forZones"), hints.ForZones, maxHints) {
		return
	}
	zones, nodes := check.Seen[string]{}, check.Seen[string]{}
	for at, zone := range check.Items(at.Child("forZones"), hints.ForZones) {
		zones.Unique(at.Child("name"), zone.Name)
		check.LabelValue(at.Child("name"), zone.Name)
	}
	if !check.MaxItems(at.Child("forNodes"), hints.ForNodes, maxHints) {
		return
	}
	for at, hint := range check.Items(at.Child("forNodes"), hints.ForNodes) {
		nodes.Unique(at.Child("name"), hint.Name)
		check.DNSSubdomain(at.Child("name"), hint.Name)
	}
}

func warnings(s, _ *discoveryv1.EndpointSlice) (found []string) {
	if s.AddressType == discoveryv1.AddressTypeFQDN {
		return []string{"addressType FQDN is deprecated, and no traffic is sent to such endpoints"}
	}
	endpoints := field.NewPath("endpoints")
	for i, endpoint := range s.Endpoints {
		for j, address := range endpoint.Addresses {
			found = append(found, check.IPWarnings(endpoints.Index(i).Child("addresses").Index(j), address)...)
		}
	}
	return found
}

func portsCell(s *discoveryv1.EndpointSlice) string {
	var first []string
	for _, port := range s.Ports[:min(shown, len(s.Ports))] {
		first = append(first, cell.Or(port.Port, cell.Or(port.Name, "*")))
	}
	return cmp.Or(cell.Abridge(first, len(s.Ports), shown, ","), cell.Unset)
}

func addressesCell(s *discoveryv1.EndpointSlice) string {
	var first []string
	total := 0
	for _, endpoint := range s.Endpoints {
		total += len(endpoint.Addresses)
		if len(first) < shown {
			first = append(first, endpoint.Addresses...)
		}
	}
	return cmp.Or(cell.Abridge(first, total, shown, ","), cell.Unset)
}
