package admissionregistration

import (
	"cmp"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
)

// ValidatingAdmissionPolicyBinding puts a validating policy into force, with its parameters.
func ValidatingAdmissionPolicyBinding() *kinds.Kind {
	type binding = *admissionv1.ValidatingAdmissionPolicyBinding
	return kinds.Define(names("ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings"), kinds.Rules[binding]{
		Traits:     traits(),
		Default:    func(b binding) { defaultMatch(b.Spec.MatchResources) },
		Generation: kinds.SpecChanged[binding],
		Validate: check.Rule(func(root check.Field, b, _ binding) {
			validateBinding(root.Child("spec"), b.Spec.PolicyName, b.Spec.ParamRef, b.Spec.MatchResources)
			validateActions(root.Child("spec", "validationActions"), b.Spec.ValidationActions)
		}),
		Columns: cell.Named(
			kinds.Text("PolicyName", "The policy.", func(b binding) string { return b.Spec.PolicyName }),
			kinds.Text("ParamRef", "The parameters.", func(b binding) string { return paramRefCell(b.Spec.ParamRef) }),
		),
	})
}

// MutatingAdmissionPolicyBinding puts a mutating policy into force, with its parameters.
func MutatingAdmissionPolicyBinding() *kinds.Kind {
	type binding = *admissionv1.MutatingAdmissionPolicyBinding
	return kinds.Define(names("MutatingAdmissionPolicyBinding", "mutatingadmissionpolicybindings"), kinds.Rules[binding]{
		Traits:     traits(),
		Default:    func(b binding) { defaultMatch(b.Spec.MatchResources) },
		Generation: kinds.SpecChanged[binding],
		Validate: check.Rule(func(root check.Field, b, _ binding) {
			validateBinding(root.Child("spec"), b.Spec.PolicyName, b.Spec.ParamRef, b.Spec.MatchResources)
			validateMutable(root.Child("spec", "matchResources"), b.Spec.MatchResources)
		}),
		Columns: cell.Named(
			kinds.Text("PolicyName", "The policy.", func(b binding) string { return b.Spec.PolicyName }),
			kinds.Text("ParamRef", "The parameters.", func(b binding) string { return paramRefCell(b.Spec.ParamRef) }),
		),
	})
}

func validateBinding(spec check.Field, policyName string, params *admissionv1.ParamRef, match *admissionv1.MatchResources) {
	check.RequiredAs(spec.Child("policyName"), policyName, check.DNSSubdomain)
	validateMatch(spec.Child("matchResources"), match)
	if params == nil {
		return
	}
	at := spec.Child("paramRef")
	check.PathSegment(at.Child("name"), params.Name)
	check.LabelSelector(at.Child("selector"), params.Selector)
	switch check.CountSet(params.Name != "", params.Selector != nil) {
	case 0:
		at.Required("needs a name or a selector")
	case 2:
		at.Child("name").Forbidden("cannot be set beside selector")
		at.Child("selector").Forbidden("cannot be set beside name")
	}
	check.RequiredEnum(at.Child("parameterNotFoundAction"), ptr.Deref(params.ParameterNotFoundAction, ""), admissionv1.DenyAction, admissionv1.AllowAction)
}

func validateActions(list check.Field, actions []admissionv1.ValidationAction) {
	check.NotEmpty(list, actions)
	seen := check.Seen[admissionv1.ValidationAction]{}
	for at, action := range check.Items(list, actions) {
		check.Enum(at, action, admissionv1.Audit, admissionv1.Deny, admissionv1.Warn)
		seen.Unique(at, action)
	}
	if seen[admissionv1.Deny] && seen[admissionv1.Warn] {
		list.Invalid(actions, "takes Deny or Warn, not both: a refusal already tells the client")
	}
}

func paramRefCell(params *admissionv1.ParamRef) string {
	switch {
	case params == nil:
		return cell.Unset
	case params.Name != "":
		return cmp.Or(params.Namespace, "*") + "/" + params.Name
	default:
		return params.Selector.String()
	}
}
