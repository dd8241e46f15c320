package core

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	netutils "k8s.io/utils/net"

	"github.com/proa-run/proa/internal/kinds/check"
)

// settleServiceFamilies fills in ipFamilyPolicy and ipFamilies for a cluster that has only IPv4,
// and refuses what needs IPv6. Each stage runs only if those before it found no fault.
func settleServiceFamilies(at check.Field, spec, old *corev1.ServiceSpec) {
	// Nothing routes to the endpoints of such a Service, so they may be of any family.
	manual := spec.ClusterIP == corev1.ClusterIPNone && len(spec.Selector) == 0
	switch {
	case old != nil && old.IPFamilyPolicy != nil:
		check.Default(&spec.IPFamilyPolicy, *old.IPFamilyPolicy)
	case manual:
		check.Default(&spec.IPFamilyPolicy, corev1.IPFamilyPolicyRequireDualStack)
	default:
		check.Default(&spec.IPFamilyPolicy, corev1.IPFamilyPolicySingleStack)
	}
	if !at.Passes(func() { validateServiceAddresses(at, spec) }) || !at.Passes(func() { fitServicePolicy(at, spec, old) }) {
		return
	}
	if len(spec.IPFamilies) == 0 {
		spec.IPFamilies = []corev1.IPFamily{corev1.IPv4Protocol}
	}
	if manual {
		if len(spec.IPFamilies) == 1 && *spec.IPFamilyPolicy != corev1.IPFamilyPolicySingleStack {
			spec.IPFamilies = []corev1.IPFamily{spec.IPFamilies[0], otherIPFamily(spec.IPFamilies[0])}
		}
		return
	}
	if *spec.IPFamilyPolicy == corev1.IPFamilyPolicyRequireDualStack {
		at.Child("ipFamilyPolicy").Invalid(*spec.IPFamilyPolicy, onlyIPv4)
	}
	if i := slices.Index(spec.IPFamilies, corev1.IPv6Protocol); i >= 0 {
		at.Child("ipFamilies").Index(i).Invalid(corev1.IPv6Protocol, onlyIPv4)
	}
}

const onlyIPv4 = "this cluster gives Services only IPv4 addresses"

func otherIPFamily(family corev1.IPFamily) corev1.IPFamily {
	if family == corev1.IPv4Protocol {
		return corev1.IPv6Protocol
	}
	return corev1.IPv4Protocol
}

// fitServicePolicy checks that the policy allows as many families as the Service names.
func fitServicePolicy(at check.Field, spec, old *corev1.ServiceSpec) {
	policy := *spec.IPFamilyPolicy
	single := policy == corev1.IPFamilyPolicySingleStack
	if old != nil && len(old.IPFamilies) == 2 {
		if single && slices.Equal(spec.IPFamilies, old.IPFamilies) {
			spec.IPFamilies = spec.IPFamilies[:1]
		} else if !single && len(spec.IPFamilies) == 1 {
			at.Child("ipFamilyPolicy").Invalid(policy, "must be SingleStack to give up the second family")
		}
	}
	if single && (len(spec.ClusterIPs) == 2 || len(spec.IPFamilies) == 2) {
		at.Child("ipFamilyPolicy").Invalid(policy, "allows one address family, but two are named")
	}
	for i, address := range spec.ClusterIPs {
		if i >= len(spec.IPFamilies) && netutils.IsIPv6String(address) {
			at.Child("clusterIPs").Index(i).Invalid(address, onlyIPv4)
		}
	}
}

// validateServiceAddresses checks the form of the cluster IPs and families, and that they agree.
func validateServiceAddresses(at check.Field, spec *corev1.ServiceSpec) {
	seen := check.Seen[corev1.IPFamily]{}
	for at, family := range check.Items(at.Child("ipFamilies"), spec.IPFamilies) {
		check.Enum(at, family, corev1.IPv4Protocol, corev1.IPv6Protocol)
		seen.Unique(at, family)
	}
	check.OptionalEnum(at.Child("ipFamilyPolicy"), spec.IPFamilyPolicy,
		corev1.IPFamilyPolicyPreferDualStack, corev1.IPFamilyPolicyRequireDualStack, corev1.IPFamilyPolicySingleStack)

	list, addresses := at.Child("clusterIPs"), spec.ClusterIPs
	if len(addresses) == 0 {
		return
	}
	if spec.ClusterIP == "" || addresses[0] != spec.ClusterIP {
		list.Invalid(addresses, "must start with spec.clusterIP, which is %q", spec.ClusterIP)
	}
	if len(addresses) > 2 {
		list.Invalid(addresses, "holds at most two addresses")
	}
	if isHeadless(spec) || !list.Passes(func() { validateClusterIPSyntax(list, addresses) }) {
		return
	}
	if dualStack, _ := netutils.IsDualStackIPStrings(addresses); len(addresses) > 1 && !dualStack {
		list.Invalid(addresses, "holds at most one address of each family")
	}
	for i := range min(len(addresses), len(spec.IPFamilies)) {
		isIPv6 := netutils.IsIPv6String(addresses[i])
		if family := spec.IPFamilies[i]; family == corev1.IPv4Protocol && isIPv6 || family == corev1.IPv6Protocol && !isIPv6 {
			list.Index(i).Invalid(addresses[i], "spec.ipFamilies[%d] asks for an %s address", i, family)
		}
	}
}

func validateClusterIPSyntax(list check.Field, addresses []string) {
	for i, address := range addresses {
		if i == 0 && address == corev1.ClusterIPNone {
			list.Invalid(addresses, "None cannot be followed by an address")
		} else {
			check.IP(list.Index(i), address)
		}
	}
}
