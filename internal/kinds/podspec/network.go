package podspec

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds/check"
)

func (v *validator) network(at check.Field) {
	spec := v.spec
	check.IfSet(at.Child("hostname"), spec.Hostname, check.DNSLabel)
	check.IfSet(at.Child("subdomain"), spec.Subdomain, check.DNSLabel)
	if spec.HostnameOverride != nil {
		hostnameOverride(at.Child("hostnameOverride"), spec)
	}
	check.RequiredEnum(at.Child("dnsPolicy"), spec.DNSPolicy,
		corev1.DNSClusterFirstWithHostNet, corev1.DNSClusterFirst, corev1.DNSDefault, corev1.DNSNone)
	dnsConfig(at.Child("dnsConfig"), spec.DNSConfig, spec.DNSPolicy)
	for at, alias := range check.Items(at.Child("hostAliases"), spec.HostAliases) {
		check.IP(at.Child("ip"), alias.IP)
		for at, name := range check.Items(at.Child("hostnames"), alias.Hostnames) {
			check.DNSSubdomain(at, name)
		}
	}
	if spec.HostNetwork {
		v.hostNetworkPorts(at.Child("containers"))
	}
}

func hostnameOverride(at check.Field, spec *corev1.PodSpec) {
	if spec.HostNetwork || ptr.Deref(spec.SetHostnameAsFQDN, false) {
		at.Forbidden("cannot be combined with hostNetwork or setHostnameAsFQDN")
	}
	check.MaxLength(at, *spec.HostnameOverride, 64)
	check.DNSSubdomain(at, *spec.HostnameOverride)
}

// The C library's limits on resolv.conf.
const (
	maxNameservers  = 3
	maxSearches     = 32
	maxSearchLength = 2048
)

func dnsConfig(at check.Field, config *corev1.PodDNSConfig, policy corev1.DNSPolicy) {
	const needsServer = "with dnsPolicy None, the pod must name its own DNS server"
	switch {
	case policy == corev1.DNSNone && config == nil:
		at.Required(needsServer)
		return
	case policy == corev1.DNSNone && len(config.Nameservers) == 0:
		at.Child("nameservers").Required(needsServer)
		return
	case config == nil:
		return
	}
	if len(config.Nameservers) > maxNameservers {
		at.Child("nameservers").Invalid(config.Nameservers, "resolvers read at most %d servers", maxNameservers)
	}
	for at, server := range check.Items(at.Child("nameservers"), config.Nameservers) {
		check.IP(at, server)
	}
	if len(config.Searches) > maxSearches || len(strings.Join(config.Searches, " ")) > maxSearchLength {
		at.Child("searches").Invalid(config.Searches, "resolvers read at most %d domains, of %d characters in all", maxSearches, maxSearchLength)
	}
	for at, domain := range check.Items(at.Child("searches"), config.Searches) {
		if domain != "." {
			at.Problems(domain, validation.IsDNS1123SubdomainWithUnderscore(strings.TrimSuffix(domain, ".")))
		}
	}
	for at, option := range check.Items(at.Child("options"), config.Options) {
		if option.Name == "" {
			at.Required("an option needs a name")
		}
	}
}

func ports(at check.Field, ports []corev1.ContainerPort) {
	names := check.Seen[string]{}
	for at, port := range check.Items(at, ports) {
		if port.Name != "" && check.PortName(at.Child("name"), port.Name) {
			names.Unique(at.Child("name"), port.Name)
		}
		check.RequiredAs(at.Child("containerPort"), port.ContainerPort, check.Port)
		check.IfSet(at.Child("hostPort"), port.HostPort, check.Port)
		check.RequiredAs(at.Child("protocol"), port.Protocol, check.Protocol)
	}
}

// hostPorts checks that containers which run together do not publish the same port.
func hostPorts(at check.Field, containers []corev1.Container) {
	published := check.Seen[string]{}
	for at, c := range check.Pointers(at, containers) {
		for at, port := range check.Items(at.Child("ports"), c.Ports) {
			if port.HostPort != 0 {
				published.Unique(at.Child("hostPort"), fmt.Sprintf("%s/%s/%d", port.Protocol, port.HostIP, port.HostPort))
			}
		}
	}
}

func (v *validator) hostNetworkPorts(at check.Field) {
	for at, c := range check.Pointers(at, v.spec.Containers) {
		for at, port := range check.Items(at.Child("ports"), c.Ports) {
			// A template may leave the port out: its pods get it by default.
			if port.HostPort != port.ContainerPort && (v.pod != nil || port.HostPort != 0) {
				at.Child("hostPort").Invalid(port.HostPort, "on the host's network nothing is forwarded, so it must be %d, the containerPort", port.ContainerPort)
			}
		}
	}
}
