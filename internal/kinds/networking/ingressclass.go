package networking

import (
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
)

// IngressClass names the controller that carries out some Ingresses.
func IngressClass() *kinds.Kind {
	type class = *networkingv1.IngressClass
	return kinds.Define(kinds.Names{
		GroupVersion: networkingv1.SchemeGroupVersion, Kind: "IngressClass", Plural: "ingressclasses",
	}, kinds.Rules[class]{
		Default: func(c class) {
			if c.Spec.Parameters != nil {
				check.Default(&c.Spec.Parameters.Scope, networkingv1.IngressClassParametersReferenceScopeCluster)
			}
		},
		Generation: kinds.SpecChanged[class],
		Validate:   check.Rule(validateIngressClass),
		Columns: cell.Named(
			kinds.Text("Controller", "Who carries out the class's Ingresses.", func(c class) string { return c.Spec.Controller }),
			kinds.Text("Parameters", "The object that configures the controller.", parametersCell),
		),
	})
}

func validateIngressClass(root check.Field, class, old *networkingv1.IngressClass) {
	controller := root.Child("spec", "controller")
	check.MaxLength(controller, class.Spec.Controller, 250)
	controller.Add(validation.IsDomainPrefixedPath(controller.Path(), class.Spec.Controller)...)
	if old != nil {
		check.Immutable(controller, class.Spec.Controller, old.Spec.Controller)
	}
	at, ref := root.Child("spec", "parameters"), class.Spec.Parameters
	if ref == nil {
		return
	}
	validateReference(at, ref.APIGroup, ref.Kind, ref.Name)
	const cluster, namespace = networkingv1.IngressClassParametersReferenceScopeCluster, networkingv1.IngressClassParametersReferenceScopeNamespace
	check.Enum(at.Child("scope"), *ref.Scope, cluster, namespace)
	check.Absent(at.Child("namespace"), *ref.Scope == cluster && ref.Namespace != nil, "needs the scope Namespace")
	if *ref.Scope == namespace && check.Required(at.Child("namespace"), ref.Namespace) {
		check.DNSLabel(at.Child("namespace"), *ref.Namespace)
	}
}

func parametersCell(class *networkingv1.IngressClass) string {
	ref := class.Spec.Parameters
	if ref == nil {
		return cell.None
	}
	return schema.GroupKind{Group: ptr.Deref(ref.APIGroup, ""), Kind: ref.Kind}.String() + "/" + ref.Name
}
