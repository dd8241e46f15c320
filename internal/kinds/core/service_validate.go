package core

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/kinds/check"
)

// validateService runs after allocation, which has checked the addresses and their families.
func validateService(root check.Field, s, old *corev1.Service) {
	at, spec := root.Child("spec"), &s.Spec
	check.Enum(at.Child("type"), spec.Type,
		corev1.ServiceTypeClusterIP, corev1.ServiceTypeExternalName, corev1.ServiceTypeLoadBalancer, corev1.ServiceTypeNodePort)
	check.Labels(at.Child("selector"), spec.Selector)
	if allowsNodePorts(spec) && isHeadless(spec) {
		at.Child("clusterIPs").Index(0).Invalid(corev1.ClusterIPNone, "a Service of type %s needs an address", spec.Type)
	}
	if isExternalName(spec) {
		validateExternalName(at, spec)
	}
	for at, address := range check.Items(at.Child("externalIPs"), spec.ExternalIPs) {
		check.EndpointIP(at, address)
	}
	validateServicePorts(at.Child("ports"), spec)
	validateServiceTraffic(at, spec)
	validateServiceTopology(root.Child("metadata", "annotations"), s.Annotations)
	validateLoadBalancer(root, s)
	if old != nil {
		validateServiceChange(at, spec, &old.Spec)
	}
}

func validateExternalName(at check.Field, spec *corev1.ServiceSpec) {
	check.RequiredAs(at.Child("externalName"), strings.TrimSuffix(spec.ExternalName, "."), check.DNSSubdomain)
	const why = "a Service of type ExternalName has no address"
	check.Absent(at.Child("clusterIPs"), len(spec.ClusterIPs) > 0, why)
	check.Absent(at.Child("ipFamilies"), len(spec.IPFamilies) > 0, why)
	check.Absent(at.Child("ipFamilyPolicy"), spec.IPFamilyPolicy != nil, why)
}

func validateServicePorts(list check.Field, spec *corev1.ServiceSpec) {
	if !isHeadless(spec) && !isExternalName(spec) {
		check.NotEmpty(list, spec.Ports)
	}
	names, ports, nodePorts := check.Seen[string]{}, check.Seen[string]{}, check.Seen[string]{}
	for at, port := range check.Items(list, spec.Ports) {
		validateServicePortName(at.Child("name"), port.Name, len(spec.Ports))
		check.IfSet(at.Child("name"), port.Name, names.Unique)
		check.Port(at.Child("port"), port.Port)
		check.Protocol(at.Child("protocol"), port.Protocol)
		check.PortOrName(at.Child("targetPort"), port.TargetPort)
		check.Optional(at.Child("appProtocol"), port.AppProtocol, check.QualifiedName)
		ports.Unique(at, fmt.Sprintf("%d/%s", port.Port, port.Protocol))
		if port.NodePort != 0 {
			check.Absent(at.Child("nodePort"), spec.Type == corev1.ServiceTypeClusterIP, "needs the type NodePort or LoadBalancer")
			nodePorts.Unique(at.Child("nodePort"), fmt.Sprintf("%d/%s", port.NodePort, port.Protocol))
		}
	}
}

// validateServicePortName checks the name of one of count ports, of a Service or its Endpoints.
func validateServicePortName(at check.Field, name string, count int) {
	if name != "" {
		check.DNSLabel(at, name)
	} else if count > 1 {
		at.Required("each port needs a name when there are several")
	}
}

func validateServiceTraffic(at check.Field, spec *corev1.ServiceSpec) {
	check.Enum(at.Child("sessionAffinity"), spec.SessionAffinity, corev1.ServiceAffinityClientIP, corev1.ServiceAffinityNone)
	if spec.SessionAffinity == corev1.ServiceAffinityClientIP {
		const day = 24 * 60 * 60
		check.Range(at.Child("sessionAffinityConfig", "clientIP", "timeoutSeconds"), *spec.SessionAffinityConfig.ClientIP.TimeoutSeconds, 1, day)
	}
	if policy := spec.ExternalTrafficPolicy; takesExternalTraffic(spec) {
		check.Enum(at.Child("externalTrafficPolicy"), policy, corev1.ServiceExternalTrafficPolicyCluster, corev1.ServiceExternalTrafficPolicyLocal)
	} else if policy != "" {
		at.Child("externalTrafficPolicy").Invalid(policy, "needs externalIPs, or the type NodePort or LoadBalancer")
	}
	if port := spec.HealthCheckNodePort; needsHealthCheckPort(spec) {
		check.Port(at.Child("healthCheckNodePort"), port)
	} else if port != 0 {
		at.Child("healthCheckNodePort").Invalid(port, "needs the type LoadBalancer and the externalTrafficPolicy Local")
	}
	check.OptionalEnum(at.Child("internalTrafficPolicy"), spec.InternalTrafficPolicy,
		corev1.ServiceInternalTrafficPolicyCluster, corev1.ServiceInternalTrafficPolicyLocal)
	check.OptionalEnum(at.Child("trafficDistribution"), spec.TrafficDistribution, "PreferClose",
		corev1.ServiceTrafficDistributionPreferSameZone, corev1.ServiceTrafficDistributionPreferSameNode)
}

func validateServiceTopology(at check.Field, annotations map[string]string) {
	mode, hasMode := annotations[corev1.AnnotationTopologyMode]
	hints, hasHints := annotations[corev1.DeprecatedAnnotationTopologyAwareHints]
	if hasMode && hasHints && mode != hints {
		at.Key(corev1.AnnotationTopologyMode).Invalid(mode, "disagrees with %s, which is %q", corev1.DeprecatedAnnotationTopologyAwareHints, hints)
	}
}

const needsLoadBalancer = "needs the type LoadBalancer"

func validateLoadBalancer(root check.Field, s *corev1.Service) {
	at, spec, other := root.Child("spec"), &s.Spec, !isLoadBalancer(&s.Spec)
	check.Absent(at.Child("allocateLoadBalancerNodePorts"), other && spec.AllocateLoadBalancerNodePorts != nil, needsLoadBalancer)
	if class := spec.LoadBalancerClass; class != nil && check.Absent(at.Child("loadBalancerClass"), other, needsLoadBalancer) {
		check.QualifiedName(at.Child("loadBalancerClass"), *class)
	}
	if len(spec.LoadBalancerSourceRanges) > 0 {
		list := at.Child("LoadBalancerSourceRanges")
		check.Absent(list, other, needsLoadBalancer)
		for at, cidr := range check.Items(list, spec.LoadBalancerSourceRanges) {
			check.CIDR(at, strings.TrimSpace(cidr))
		}
	} else if text, ok := s.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey]; ok {
		at := root.Child("metadata", "annotations").Key(corev1.AnnotationLoadBalancerSourceRangesKey)
		check.Absent(at, other, needsLoadBalancer)
		if strings.TrimSpace(text) != "" {
			for cidr := range strings.SplitSeq(text, ",") {
				check.CIDR(at, strings.TrimSpace(cidr))
			}
		}
	}
}

func validateServiceChange(at check.Field, spec, old *corev1.ServiceSpec) {
	if !isExternalName(spec) && !isExternalName(old) {
		check.Immutable(at.Child("clusterIPs").Index(0), spec.ClusterIP, old.ClusterIP)
	}
	if isLoadBalancer(spec) && isLoadBalancer(old) {
		check.Immutable(at.Child("loadBalancerClass"), spec.LoadBalancerClass, old.LoadBalancerClass)
	}
	if needsHealthCheckPort(spec) && needsHealthCheckPort(old) && spec.HealthCheckNodePort != old.HealthCheckNodePort {
		at.Child("healthCheckNodePort").Forbidden("field is immutable while the externalTrafficPolicy is Local")
	}
}

func validateServiceStatus(root check.Field, s, _ *corev1.Service) {
	list, balancers := root.Child("status", "loadBalancer", "ingress"), s.Status.LoadBalancer.Ingress
	if !check.Absent(list, len(balancers) > 0 && !isLoadBalancer(&s.Spec), needsLoadBalancer) {
		return
	}
	for at, ingress := range check.Items(list, balancers) {
		check.IfSet(at.Child("ip"), ingress.IP, check.IP)
		check.IfSet(at.Child("hostname"), ingress.Hostname, check.HostName)
		if check.Absent(at.Child("ipMode"), ingress.IP == "" && ingress.IPMode != nil, "needs an ip") {
			check.OptionalEnum(at.Child("ipMode"), ingress.IPMode, corev1.LoadBalancerIPModeProxy, corev1.LoadBalancerIPModeVIP)
		}
	}
}
