package networking

import (
	"path"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
)

// IPAddress records who holds one address, which is its name.
func IPAddress() *kinds.Kind {
	return kinds.Define(kinds.Names{
		GroupVersion: networkingv1.SchemeGroupVersion, Kind: "IPAddress", Plural: "ipaddresses", ShortNames: []string{"ip"},
	}, kinds.Rules[*networkingv1.IPAddress]{
		Traits:   kinds.Traits{ValidName: nameIsAddress},
		Validate: check.Rule(validateIPAddress),
		Warn:     check.KindNotActedOn[*networkingv1.IPAddress]("IPAddresses: a Service may still get this one"),
		Columns:  []kinds.Column[*networkingv1.IPAddress]{kinds.NameColumn[*networkingv1.IPAddress](), kinds.Text("ParentRef", "Who holds the address.", parentCell)},
	})
}

func nameIsAddress(name string, _ bool) (problems []string) {
	for _, err := range validation.IsValidIP(nil, name) {
		problems = append(problems, err.Detail)
	}
	return problems
}

func validateIPAddress(root check.Field, a, old *networkingv1.IPAddress) {
	at, ref := root.Child("spec", "parentRef"), a.Spec.ParentRef
	if check.Required(at, ref) {
		check.IfSet(at.Child("group"), ref.Group, check.DNSSubdomain)
		check.RequiredAs(at.Child("resource"), ref.Resource, check.PathSegment)
		check.RequiredAs(at.Child("name"), ref.Name, check.PathSegment)
		check.PathSegment(at.Child("namespace"), ref.Namespace)
	}
	if old != nil {
		check.Immutable(at, ref, old.Spec.ParentRef)
	}
}

func parentCell(a *networkingv1.IPAddress) string {
	ref := a.Spec.ParentRef
	if ref == nil {
		return cell.None
	}
	return path.Join(strings.ToLower(schema.GroupResource{Group: ref.Group, Resource: ref.Resource}.String()), ref.Namespace, ref.Name)
}
