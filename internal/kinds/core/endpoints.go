package core

import (
	"cmp"
	"net"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
)

// Endpoints lists the addresses behind a Service. EndpointSlice succeeds it.
func Endpoints() *kinds.Kind {
	return kinds.Define(kinds.Names{
		GroupVersion: corev1.SchemeGroupVersion, Kind: "Endpoints", Plural: "endpoints", ShortNames: []string{"ep"}, Namespaced: true,
	}, kinds.Rules[*corev1.Endpoints]{
		Traits:   kinds.Traits{CreateOnUpdate: true},
		Default:  defaultEndpoints,
		Validate: check.Rule(validateEndpoints),
		Warn: func(_, _ *corev1.Endpoints) []string {
			return []string{"v1 Endpoints is deprecated; write a discovery.k8s.io/v1 EndpointSlice"}
		},
		Columns: cell.Named(kinds.Text("Endpoints", "The first of the ready addresses.", endpointsCell)),
	})
}

func defaultEndpoints(e *corev1.Endpoints) {
	for _, subset := range e.Subsets {
		for i := range subset.Ports {
			subset.Ports[i].Protocol = cmp.Or(subset.Ports[i].Protocol, corev1.ProtocolTCP)
		}
	}
}

func validateEndpoints(root check.Field, e, _ *corev1.Endpoints) {
	validIP := check.EndpointIPOf(e.Namespace, e.Name)
	for at, subset := range check.Items(root.Child("subsets"), e.Subsets) {
		if len(subset.Addresses)+len(subset.NotReadyAddresses) == 0 {
			at.Required("a subset needs addresses or notReadyAddresses")
		}
		validateEndpointsAddresses(at.Child("addresses"), subset.Addresses, validIP)
		validateEndpointsAddresses(at.Child("notReadyAddresses"), subset.NotReadyAddresses, validIP)
		for at, port := range check.Items(at.Child("ports"), subset.Ports) {
			validateServicePortName(at.Child("name"), port.Name, len(subset.Ports))
			check.Port(at.Child("port"), port.Port)
			check.Protocol(at.Child("protocol"), port.Protocol)
			check.Optional(at.Child("appProtocol"), port.AppProtocol, check.QualifiedName)
		}
	}
}

func validateEndpointsAddresses(at check.Field, addresses []corev1.EndpointAddress, validIP func(check.Field, string) bool) {
	for at, address := range check.Items(at, addresses) {
		validIP(at.Child("ip"), address.IP)
		check.IfSet(at.Child("hostname"), address.Hostname, check.DNSLabel)
		check.Optional(at.Child("nodeName"), address.NodeName, check.DNSSubdomain)
	}
}

func endpointsCell(e *corev1.Endpoints) string {
	if len(e.Subsets) == 0 {
		return cell.None
	}
	const shown = 3
	var first []string
	total := 0
	for _, subset := range e.Subsets {
		// Each address counts once for each port.
		count := len(subset.Addresses) * max(len(subset.Ports), 1)
		total += count
		for i := 0; i < count && len(first) < shown; i++ {
			target := subset.Addresses[i%len(subset.Addresses)].IP
			if len(subset.Ports) > 0 {
				target = net.JoinHostPort(target, strconv.Itoa(int(subset.Ports[i/len(subset.Addresses)].Port)))
			}
			first = append(first, target)
		}
	}
	return cell.Abridge(first, total, shown, ",")
}
