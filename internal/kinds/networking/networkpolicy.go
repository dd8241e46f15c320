package networking

import (
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	netutils "k8s.io/utils/net"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
)

// NetworkPolicy says which traffic a set of pods may send and receive.
func NetworkPolicy() *kinds.Kind {
	type policy = *networkingv1.NetworkPolicy
	return kinds.Define(kinds.Names{
		GroupVersion: networkingv1.SchemeGroupVersion, Kind: "NetworkPolicy", Plural: "networkpolicies", ShortNames: []string{"netpol"}, Namespaced: true,
	}, kinds.Rules[policy]{
		Default:    defaultPolicy,
		Generation: kinds.SpecChanged[policy],
		Validate:   check.Rule(validatePolicy),
		Columns: cell.Named(kinds.Text("Pod-Selector", "The pods that it applies to.", func(p policy) string {
			return metav1.FormatLabelSelector(&p.Spec.PodSelector)
		})),
	})
}

func defaultPolicy(p *networkingv1.NetworkPolicy) {
	if len(p.Spec.PolicyTypes) == 0 {
		p.Spec.PolicyTypes = []networkingv1.PolicyType{networkingv1.PolicyTypeIngress}
		if len(p.Spec.Egress) > 0 {
			p.Spec.PolicyTypes = append(p.Spec.PolicyTypes, networkingv1.PolicyTypeEgress)
		}
	}
	defaultPorts := func(ports []networkingv1.NetworkPolicyPort) {
		for i := range ports {
			check.Default(&ports[i].Protocol, corev1.ProtocolTCP)
		}
	}
	for _, rule := range p.Spec.Ingress {
		defaultPorts(rule.Ports)
	}
	for _, rule := range p.Spec.Egress {
		defaultPorts(rule.Ports)
	}
}

func validatePolicy(root check.Field, p, _ *networkingv1.NetworkPolicy) {
	spec := root.Child("spec")
	check.LabelSelector(spec.Child("podSelector"), &p.Spec.PodSelector)
	for at, rule := range check.Items(spec.Child("ingress"), p.Spec.Ingress) {
		validatePolicyPorts(at.Child("ports"), rule.Ports)
		validatePeers(at.Child("from"), rule.From)
	}
	for at, rule := range check.Items(spec.Child("egress"), p.Spec.Egress) {
		validatePolicyPorts(at.Child("ports"), rule.Ports)
		validatePeers(at.Child("to"), rule.To)
	}
	if len(p.Spec.PolicyTypes) > 2 {
		spec.Child("policyTypes").Invalid(p.Spec.PolicyTypes, "holds at most Ingress and Egress")
		return
	}
	for at, direction := range check.Items(spec.Child("policyTypes"), p.Spec.PolicyTypes) {
		check.Enum(at, direction, networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress)
	}
}

func validatePolicyPorts(list check.Field, ports []networkingv1.NetworkPolicyPort) {
	for at, port := range check.Items(list, ports) {
		check.Optional(at.Child("protocol"), port.Protocol, check.Protocol)
		check.Optional(at.Child("port"), port.Port, check.PortOrName)
		switch {
		case port.EndPort == nil:
		case port.Port == nil || port.Port.Type != intstr.Int:
			at.Child("endPort").Invalid(*port.EndPort, "a range starts at port, which must be a number")
		default:
			check.Range(at.Child("endPort"), *port.EndPort, max(port.Port.IntVal, 1), 65535)
		}
	}
}

func validatePeers(list check.Field, peers []networkingv1.NetworkPolicyPeer) {
	for at, peer := range check.Items(list, peers) {
		check.LabelSelector(at.Child("podSelector"), peer.PodSelector)
		check.LabelSelector(at.Child("namespaceSelector"), peer.NamespaceSelector)
		selects := peer.PodSelector != nil || peer.NamespaceSelector != nil
		if peer.IPBlock != nil {
			check.Absent(at, selects, "a peer is an ipBlock or selectors, not both")
			validateIPBlock(at.Child("ipBlock"), peer.IPBlock)
		} else if !selects {
			at.Required("a peer needs a podSelector, a namespaceSelector or an ipBlock")
		}
	}
}

func validateIPBlock(at check.Field, block *networkingv1.IPBlock) {
	if !check.RequiredAs(at.Child("cidr"), block.CIDR, check.CIDR) {
		return
	}
	_, outer, _ := netutils.ParseCIDRSloppy(block.CIDR)
	outerBits, _ := outer.Mask.Size()
	for at, except := range check.Items(at.Child("except"), block.Except) {
		if !check.CIDR(at, except) {
			continue
		}
		_, inner, _ := netutils.ParseCIDRSloppy(except)
		if innerBits, _ := inner.Mask.Size(); innerBits <= outerBits || !outer.Contains(inner.IP) {
			at.Invalid(except, "must be a smaller range inside %s", block.CIDR)
		}
	}
}
