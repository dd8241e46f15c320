package core

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

// prepareService lets a user apply the same manifest again, or change only the type: what the
// server once filled in is kept while the Service needs it, and dropped when it no longer does.
func prepareService(s, old *corev1.Service) {
	spec := &s.Spec
	if policy := ptr.Deref(spec.InternalTrafficPolicy, ""); isExternalName(spec) &&
		(policy == corev1.ServiceInternalTrafficPolicyCluster || policy == corev1.ServiceInternalTrafficPolicyLocal) {
		spec.InternalTrafficPolicy = nil
	}
	if old == nil {
		if spec.ClusterIP != "" && len(spec.ClusterIPs) == 0 {
			spec.ClusterIPs = []string{spec.ClusterIP}
		}
		return
	}
	keepClusterIPs(spec, &old.Spec)
	keepNodePorts(spec, &old.Spec)
	dropUnneededAddresses(spec, &old.Spec)
	dropUnneededExposure(spec, &old.Spec)
	if !isLoadBalancer(spec) {
		s.Status.LoadBalancer = corev1.LoadBalancerStatus{}
	}
}

// keepClusterIPs also makes the list follow clusterIP, for clients that know only that field.
func keepClusterIPs(spec, old *corev1.ServiceSpec) {
	hasAddress := !isExternalName(spec) && !isExternalName(old)
	if hasAddress {
		spec.ClusterIP = cmp.Or(spec.ClusterIP, old.ClusterIP)
	}
	if len(spec.ClusterIPs) == 0 && (hasAddress || spec.ClusterIP == old.ClusterIP) {
		spec.ClusterIPs = old.ClusterIPs
	}
	if spec.ClusterIP != old.ClusterIP && slices.Equal(spec.ClusterIPs, old.ClusterIPs) {
		spec.ClusterIPs = nil
		if spec.ClusterIP != "" {
			spec.ClusterIPs = []string{spec.ClusterIP}
		}
	}
}

// keepNodePorts gives each port the node port that it had under its name, unless another port
// now asks for that one.
func keepNodePorts(spec, old *corev1.ServiceSpec) {
	if needsHealthCheckPort(spec) && needsHealthCheckPort(old) {
		spec.HealthCheckNodePort = cmp.Or(spec.HealthCheckNodePort, old.HealthCheckNodePort)
	}
	if !needsNodePorts(spec) || !needsNodePorts(old) {
		return
	}
	asked := nodePortsOf(spec)
	had := make(map[string]int32, len(old.Ports))
	for _, port := range old.Ports {
		if !asked.Has(port.NodePort) {
			had[port.Name] = port.NodePort
		}
	}
	for i := range spec.Ports {
		spec.Ports[i].NodePort = cmp.Or(spec.Ports[i].NodePort, had[spec.Ports[i].Name])
	}
}

// dropUnneededAddresses, like dropUnneededExposure, leaves a value that the same update changed,
// so that validation refuses it.
func dropUnneededAddresses(spec, old *corev1.ServiceSpec) {
	if !isExternalName(spec) || isExternalName(old) {
		return
	}
	if spec.ClusterIP == old.ClusterIP && slices.Equal(spec.ClusterIPs, old.ClusterIPs) {
		spec.ClusterIP, spec.ClusterIPs = "", nil
	}
	if slices.Equal(spec.IPFamilies, old.IPFamilies) {
		spec.IPFamilies = nil
	}
	if ptr.Equal(spec.IPFamilyPolicy, old.IPFamilyPolicy) {
		spec.IPFamilyPolicy = nil
	}
}

func dropUnneededExposure(spec, old *corev1.ServiceSpec) {
	stops := func(is func(*corev1.ServiceSpec) bool) bool { return is(old) && !is(spec) }
	if stops(allowsNodePorts) && nodePortsOf(old).IsSuperset(nodePortsOf(spec)) {
		for i := range spec.Ports {
			spec.Ports[i].NodePort = 0
		}
	}
	if stops(needsHealthCheckPort) && spec.HealthCheckNodePort == old.HealthCheckNodePort {
		spec.HealthCheckNodePort = 0
	}
	if stops(isLoadBalancer) && ptr.Equal(spec.AllocateLoadBalancerNodePorts, old.AllocateLoadBalancerNodePorts) {
		spec.AllocateLoadBalancerNodePorts = nil
	}
	if stops(isLoadBalancer) && ptr.Equal(spec.LoadBalancerClass, old.LoadBalancerClass) {
		spec.LoadBalancerClass = nil
	}
	if stops(takesExternalTraffic) && spec.ExternalTrafficPolicy == old.ExternalTrafficPolicy {
		spec.ExternalTrafficPolicy = ""
	}
}

func nodePortsOf(spec *corev1.ServiceSpec) sets.Set[int32] {
	ports := sets.New[int32]()
	for _, port := range spec.Ports {
		ports.Insert(port.NodePort)
	}
	return ports.Delete(0)
}
