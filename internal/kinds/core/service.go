package core

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
)

// Service gives a set of pods one address. Cluster IPs come from addresses, which is an IPv4
// range, and node ports from ports.
func Service(addresses netip.Prefix, ports utilnet.PortRange) *kinds.Kind {
	return kinds.Define(kinds.Names{
		GroupVersion: corev1.SchemeGroupVersion, Kind: "Service", Plural: "services",
		ShortNames: []string{"svc"}, Categories: []string{"all"}, Namespaced: true,
	}, kinds.Rules[*corev1.Service]{
		Traits:   kinds.Traits{ValidName: apivalidation.NameIsDNS1035Label, CreateOnUpdate: true, DeleteReturnsObject: true},
		Default:  defaultService,
		Prepare:  prepareService,
		Claims:   serviceClaims,
		Allocate: serviceRanges{addresses.Masked(), ports}.allocate,
		Validate: check.Rule(validateService),
		Warn:     serviceWarnings,
		Status:   &kinds.Part[*corev1.Service]{Prepare: prepareServiceStatus, Validate: check.Rule(validateServiceStatus)},
		Fields: map[string]func(*corev1.Service) string{
			"spec.clusterIP": func(s *corev1.Service) string { return s.Spec.ClusterIP },
			"spec.type":      serviceType,
		},
		Columns: append(cell.Named(
			kinds.Text("Type", "How the Service is reached.", serviceType),
			kinds.Text("Cluster-IP", "The address inside the cluster.", func(s *corev1.Service) string { return cmp.Or(s.Spec.ClusterIP, cell.None) }),
			kinds.Text("External-IP", "The addresses outside the cluster.", serviceExternalCell),
			kinds.Text("Port(s)", "The ports, with their node ports.", servicePortsCell)),
			kinds.Text("Selector", "The labels of the pods behind it.", func(s *corev1.Service) string { return labels.FormatLabels(s.Spec.Selector) }).OnlyWide(),
		),
	})
}

func serviceType(s *corev1.Service) string { return string(s.Spec.Type) }

func isExternalName(spec *corev1.ServiceSpec) bool {
	return spec.Type == corev1.ServiceTypeExternalName
}

func isLoadBalancer(spec *corev1.ServiceSpec) bool {
	return spec.Type == corev1.ServiceTypeLoadBalancer
}

func isHeadless(spec *corev1.ServiceSpec) bool {
	return len(spec.ClusterIPs) == 1 && spec.ClusterIPs[0] == corev1.ClusterIPNone
}

// allowsNodePorts reports whether the Service may have node ports.
func allowsNodePorts(spec *corev1.ServiceSpec) bool {
	return spec.Type == corev1.ServiceTypeNodePort || isLoadBalancer(spec)
}

// needsNodePorts reports whether the Service gets the node ports that it does not name.
func needsNodePorts(spec *corev1.ServiceSpec) bool {
	return spec.Type == corev1.ServiceTypeNodePort || isLoadBalancer(spec) && ptr.Deref(spec.AllocateLoadBalancerNodePorts, true)
}

func needsHealthCheckPort(spec *corev1.ServiceSpec) bool {
	return isLoadBalancer(spec) && spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
}

func takesExternalTraffic(spec *corev1.ServiceSpec) bool {
	return allowsNodePorts(spec) || spec.Type == corev1.ServiceTypeClusterIP && len(spec.ExternalIPs) > 0
}

func defaultService(s *corev1.Service) {
	spec := &s.Spec
	spec.Type = cmp.Or(spec.Type, corev1.ServiceTypeClusterIP)
	spec.SessionAffinity = cmp.Or(spec.SessionAffinity, corev1.ServiceAffinityNone)
	switch spec.SessionAffinity {
	case corev1.ServiceAffinityNone:
		spec.SessionAffinityConfig = nil
	case corev1.ServiceAffinityClientIP:
		check.Default(&spec.SessionAffinityConfig, corev1.SessionAffinityConfig{})
		check.Default(&spec.SessionAffinityConfig.ClientIP, corev1.ClientIPConfig{})
		check.Default(&spec.SessionAffinityConfig.ClientIP.TimeoutSeconds, corev1.DefaultClientIPServiceAffinitySeconds)
	}
	for i := range spec.Ports {
		port := &spec.Ports[i]
		port.Protocol = cmp.Or(port.Protocol, corev1.ProtocolTCP)
		if port.TargetPort == intstr.FromInt32(0) || port.TargetPort == intstr.FromString("") {
			port.TargetPort = intstr.FromInt32(port.Port)
		}
	}
	if takesExternalTraffic(spec) {
		spec.ExternalTrafficPolicy = cmp.Or(spec.ExternalTrafficPolicy, corev1.ServiceExternalTrafficPolicyCluster)
	}
	if spec.Type == corev1.ServiceTypeClusterIP || allowsNodePorts(spec) {
		check.Default(&spec.InternalTrafficPolicy, corev1.ServiceInternalTrafficPolicyCluster)
	}
	if isLoadBalancer(spec) {
		check.Default(&spec.AllocateLoadBalancerNodePorts, true)
	}
}

// prepareServiceStatus sets a default that depends on the stored type, which a write to the
// status need not repeat.
func prepareServiceStatus(s, _ *corev1.Service) {
	for i := range s.Status.LoadBalancer.Ingress {
		if ingress := &s.Status.LoadBalancer.Ingress[i]; ingress.IP != "" {
			check.Default(&ingress.IPMode, corev1.LoadBalancerIPModeVIP)
		}
	}
}

func serviceWarnings(s, _ *corev1.Service) []string {
	spec := &s.Spec
	var warnings, inert []string
	note := func(list *[]string, applies bool, text string) {
		if applies {
			*list = append(*list, text)
		}
	}
	note(&warnings, metav1.HasAnnotation(s.ObjectMeta, corev1.DeprecatedAnnotationTopologyAwareHints),
		"the annotation "+corev1.DeprecatedAnnotationTopologyAwareHints+" is deprecated; set spec.trafficDistribution")
	note(&warnings, !isExternalName(spec) && spec.ExternalName != "", "spec.externalName has no effect unless spec.type is ExternalName")
	for i, address := range spec.ClusterIPs {
		warnings = append(warnings, check.IPWarnings(field.NewPath("spec", "clusterIPs").Index(i), address)...)
	}
	note(&inert, spec.HealthCheckNodePort != 0 && spec.LoadBalancerClass != nil, "spec.healthCheckNodePort")
	note(&inert, spec.LoadBalancerIP != "" && spec.LoadBalancerClass == nil, "spec.loadBalancerIP")
	note(&inert, spec.TrafficDistribution != nil, "spec.trafficDistribution")
	return append(warnings, check.NotActedOn(inert...)...)
}

func serviceExternalCell(s *corev1.Service) string {
	switch s.Spec.Type {
	case corev1.ServiceTypeExternalName:
		return s.Spec.ExternalName
	case corev1.ServiceTypeLoadBalancer:
		balancers := sets.New[string]()
		for _, ingress := range s.Status.LoadBalancer.Ingress {
			balancers.Insert(cmp.Or(ingress.IP, ingress.Hostname))
		}
		return cmp.Or(strings.Join(append(sets.List(balancers.Delete("")), s.Spec.ExternalIPs...), ","), "<pending>")
	default:
		return cmp.Or(strings.Join(s.Spec.ExternalIPs, ","), cell.None)
	}
}

func servicePortsCell(s *corev1.Service) string {
	ports := make([]string, len(s.Spec.Ports))
	for i, port := range s.Spec.Ports {
		if port.NodePort > 0 {
			ports[i] = fmt.Sprintf("%d:%d/%s", port.Port, port.NodePort, port.Protocol)
		} else {
			ports[i] = fmt.Sprintf("%d/%s", port.Port, port.Protocol)
		}
	}
	return cmp.Or(strings.Join(ports, ","), cell.None)
}
