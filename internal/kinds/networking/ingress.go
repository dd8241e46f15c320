// Package networking holds the kinds of the networking.k8s.io group.
package networking

import (
	"cmp"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
)

// Ingress routes HTTP requests from outside the cluster to Services.
func Ingress() *kinds.Kind {
	type ingress = *networkingv1.Ingress
	return kinds.Define(kinds.Names{
		GroupVersion: networkingv1.SchemeGroupVersion, Kind: "Ingress", Plural: "ingresses", ShortNames: []string{"ing"}, Namespaced: true,
	}, kinds.Rules[ingress]{
		Generation: kinds.SpecChanged[ingress],
		Validate:   check.Rule(validateIngress),
		Status:     &kinds.Part[ingress]{Validate: check.Rule(validateIngressStatus)},
		Columns: cell.Named(
			kinds.Text("Class", "The IngressClass.", func(i ingress) string { return cell.Or(i.Spec.IngressClassName, cell.None) }),
			kinds.Text("Hosts", "The first hosts that it serves.", hostsCell),
			kinds.Text("Address", "Where it is reached.", addressCell),
			kinds.Text("Ports", "The ports that it serves.", func(i ingress) string {
				if len(i.Spec.TLS) > 0 {
					return "80, 443"
				}
				return "80"
			}),
		),
	})
}

func validateIngress(root check.Field, ingress, old *networkingv1.Ingress) {
	at, spec := root.Child("spec"), &ingress.Spec
	if spec.DefaultBackend != nil {
		validateBackend(at.Child("defaultBackend"), *spec.DefaultBackend)
	} else if len(spec.Rules) == 0 {
		at.Invalid(field.OmitValueType{}, "needs rules or a defaultBackend")
	}
	for at, rule := range check.Items(at.Child("rules"), spec.Rules) {
		validateIngressRule(at, rule)
	}
	for at, certificate := range check.Items(at.Child("tls"), spec.TLS) {
		for at, host := range check.Items(at.Child("hosts"), certificate.Hosts) {
			validateHostPattern(at, host, check.DNSSubdomain)
		}
		check.IfSet(at.Child("secretName"), certificate.SecretName, check.DNSSubdomain)
	}
	check.Optional(at.Child("ingressClassName"), spec.IngressClassName, check.DNSSubdomain)
	const annotation = "kubernetes.io/ingress.class"
	if class, ok := ingress.Annotations[annotation]; ok && old == nil && class != ptr.Deref(spec.IngressClassName, class) {
		root.Child("annotations", annotation).Invalid(class, "disagrees with spec.ingressClassName, which is %q", *spec.IngressClassName)
	}
}

// validateHostPattern checks a wildcard such as *.example.com, and leaves any other host to exact.
func validateHostPattern(at check.Field, host string, exact func(check.Field, string) bool) {
	if strings.Contains(host, "*") {
		at.Problems(host, validation.IsWildcardDNS1123Subdomain(host))
	} else {
		exact(at, host)
	}
}

func validateIngressRule(at check.Field, rule networkingv1.IngressRule) {
	if rule.Host != "" {
		validateHostPattern(at.Child("host"), rule.Host, check.HostName)
	}
	if rule.HTTP == nil {
		return
	}
	paths := at.Child("http", "paths")
	check.NotEmpty(paths, rule.HTTP.Paths)
	for at, route := range check.Items(paths, rule.HTTP.Paths) {
		if !check.Required(at.Child("pathType"), route.PathType) {
			continue
		}
		if check.Enum(at.Child("pathType"), *route.PathType, networkingv1.PathTypeExact, networkingv1.PathTypeImplementationSpecific, networkingv1.PathTypePrefix) {
			validateURLPath(at.Child("path"), route.Path, *route.PathType != networkingv1.PathTypeImplementationSpecific)
		}
		validateBackend(at.Child("backend"), route.Backend)
	}
}

// validateURLPath checks a path. One that is matched literally must be in normal form.
func validateURLPath(at check.Field, path string, literal bool) {
	if !strings.HasPrefix(path, "/") && (literal || path != "") {
		at.Invalid(path, "must start with /")
	}
	if !literal {
		return
	}
	for _, text := range []string{"//", "%2f", "%2F"} {
		if strings.Contains(path, text) {
			at.Invalid(path, "cannot contain %s", text)
		}
	}
	for _, segment := range []string{".", ".."} {
		if strings.Contains(path+"/", "/"+segment+"/") {
			at.Invalid(path, "cannot have the segment %q", segment)
		}
	}
}

func validateBackend(at check.Field, backend networkingv1.IngressBackend) {
	if check.CountSet(backend.Resource != nil, backend.Service != nil) != 1 {
		at.Invalid(field.OmitValueType{}, "needs exactly one of service and resource")
		return
	}
	if ref := backend.Resource; ref != nil {
		validateReference(at.Child("resource"), ref.APIGroup, ref.Kind, ref.Name)
		return
	}
	check.RequiredAs(at.Child("service", "name"), backend.Service.Name, check.LetterLabel)
	switch port := backend.Service.Port; {
	case port.Name != "" && port.Number != 0:
		at.Invalid(field.OmitValueType{}, "the Service's port takes a name or a number, not both")
	case port.Name != "":
		check.PortName(at.Child("service", "port", "name"), port.Name)
	case port.Number != 0:
		check.Port(at.Child("service", "port", "number"), port.Number)
	default:
		at.Required("the Service's port needs a name or a number")
	}
}

func validateReference(at check.Field, group *string, kind, name string) {
	check.Optional(at.Child("apiGroup"), group, check.DNSSubdomain)
	check.RequiredAs(at.Child("kind"), kind, check.PathSegment)
	check.RequiredAs(at.Child("name"), name, check.PathSegment)
}

func validateIngressStatus(root check.Field, ingress, _ *networkingv1.Ingress) {
	for at, balancer := range check.Items(root.Child("status", "loadBalancer", "ingress"), ingress.Status.LoadBalancer.Ingress) {
		check.IfSet(at.Child("ip"), balancer.IP, check.IP)
		check.IfSet(at.Child("hostname"), balancer.Hostname, check.HostName)
	}
}

func hostsCell(ingress *networkingv1.Ingress) string {
	const shown = 3
	var hosts []string
	for _, rule := range ingress.Spec.Rules {
		if len(hosts) == shown {
			return cell.Abridge(hosts, len(ingress.Spec.Rules), shown, ",")
		}
		if rule.Host != "" {
			hosts = append(hosts, rule.Host)
		}
	}
	return cmp.Or(strings.Join(hosts, ","), "*")
}

func addressCell(ingress *networkingv1.Ingress) string {
	addresses := sets.New[string]()
	for _, balancer := range ingress.Status.LoadBalancer.Ingress {
		addresses.Insert(cmp.Or(balancer.IP, balancer.Hostname))
	}
	return strings.Join(sets.List(addresses.Delete("")), ",")
}
