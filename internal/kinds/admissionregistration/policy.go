package admissionregistration

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/util/jsonpath"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/admissionregistration/expression"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
)

// ValidatingAdmissionPolicy refuses, or warns of, writes that fail its expressions.
func ValidatingAdmissionPolicy() *kinds.Kind {
	type policy = *admissionv1.ValidatingAdmissionPolicy
	return kinds.Define(names("ValidatingAdmissionPolicy", "validatingadmissionpolicies"), kinds.Rules[policy]{
		Traits: traits(),
		Default: func(p policy) {
			check.Default(&p.Spec.FailurePolicy, admissionv1.Fail)
			defaultMatch(p.Spec.MatchConstraints)
		},
		Generation: kinds.SpecChanged[policy],
		Validate:   check.Rule(validateValidatingPolicy),
		Status:     &kinds.Part[policy]{Prepare: check.KeepMetadata[policy], Validate: check.Rule(validatePolicyStatus)},
		Columns: cell.Named(
			kinds.Count("Validations", "The number of validations.", func(p policy) int { return len(p.Spec.Validations) }),
			kinds.Text("ParamKind", "The kind of its parameters.", func(p policy) string { return paramKindCell(p.Spec.ParamKind) }),
		),
	})
}

// MutatingAdmissionPolicy changes writes by its expressions.
func MutatingAdmissionPolicy() *kinds.Kind {
	type policy = *admissionv1.MutatingAdmissionPolicy
	return kinds.Define(names("MutatingAdmissionPolicy", "mutatingadmissionpolicies"), kinds.Rules[policy]{
		Traits: traits(),
		Default: func(p policy) {
			check.Default(&p.Spec.FailurePolicy, admissionv1.Fail)
			defaultMatch(p.Spec.MatchConstraints)
		},
		Generation: kinds.SpecChanged[policy],
		Validate:   check.Rule(validateMutatingPolicy),
		Columns: cell.Named(
			kinds.Count("Mutations", "The number of mutations.", func(p policy) int { return len(p.Spec.Mutations) }),
			kinds.Text("ParamKind", "The kind of its parameters.", func(p policy) string { return paramKindCell(p.Spec.ParamKind) }),
		),
	})
}

func paramKindCell(kind *admissionv1.ParamKind) string {
	if kind == nil {
		return cell.Unset
	}
	return kind.APIVersion + "/" + kind.Kind
}

func validateValidatingPolicy(root check.Field, p, _ *admissionv1.ValidatingAdmissionPolicy) {
	at, spec := root.Child("spec"), &p.Spec
	validateFailurePolicy(at.Child("failurePolicy"), spec.FailurePolicy)
	validateParamKind(at.Child("paramKind"), spec.ParamKind)
	validateConstraints(at.Child("matchConstraints"), spec.MatchConstraints)
	validateConditions(at.Child("matchConditions"), spec.MatchConditions)
	validateVariables(at.Child("variables"), spec.Variables)
	if len(spec.Validations)+len(spec.AuditAnnotations) == 0 {
		const need = "a policy needs validations or auditAnnotations"
		at.Child("validations").Required(need)
		at.Child("auditAnnotations").Required(need)
	}
	for at, v := range check.Items(at.Child("validations"), spec.Validations) {
		validateValidation(at, v)
	}
	validateAuditAnnotations(at.Child("auditAnnotations"), spec.AuditAnnotations, p.Name)
	expression.Validator(at, spec)
}

func validateValidation(at check.Field, v admissionv1.Validation) {
	validateExpression(at.Child("expression"), v.Expression)
	if v.MessageExpression != "" && strings.TrimSpace(v.MessageExpression) == "" {
		at.Child("messageExpression").Invalid(v.MessageExpression, "cannot be blank")
	}
	if message := strings.TrimSpace(v.Message); v.Message != "" && (message == "" || strings.ContainsAny(message, "\r\n")) {
		at.Child("message").Invalid(v.Message, "must be one line of text")
	}
	check.OptionalEnum(at.Child("reason"), v.Reason, metav1.StatusReasonForbidden, metav1.StatusReasonInvalid, metav1.StatusReasonRequestEntityTooLarge)
}

func validateAuditAnnotations(list check.Field, annotations []admissionv1.AuditAnnotation, policyName string) {
	const maxAnnotations, maxExpression = 20, 5 << 10
	if len(annotations) > maxAnnotations {
		list.Invalid(len(annotations), "holds at most %d annotations", maxAnnotations)
	}
	seen := check.Seen[string]{}
	for at, annotation := range check.Items(list, annotations) {
		check.QualifiedName(at.Child("key"), policyName+"/"+annotation.Key)
		seen.Unique(at.Child("key"), annotation.Key)
		validateExpression(at.Child("valueExpression"), annotation.ValueExpression)
		if len(strings.TrimSpace(annotation.ValueExpression)) > maxExpression {
			at.Child("valueExpression").Required("needs an expression of at most %d bytes", maxExpression)
		}
	}
}

func validateMutatingPolicy(root check.Field, p, _ *admissionv1.MutatingAdmissionPolicy) {
	at, spec := root.Child("spec"), &p.Spec
	validateFailurePolicy(at.Child("failurePolicy"), spec.FailurePolicy)
	validateParamKind(at.Child("paramKind"), spec.ParamKind)
	validateConstraints(at.Child("matchConstraints"), spec.MatchConstraints)
	validateMutable(at.Child("matchConstraints"), spec.MatchConstraints)
	validateConditions(at.Child("matchConditions"), spec.MatchConditions)
	validateVariables(at.Child("variables"), spec.Variables)
	check.RequiredAs(at.Child("reinvocationPolicy"), spec.ReinvocationPolicy, validateReinvocation)
	check.NotEmpty(at.Child("mutations"), spec.Mutations)
	for at, mutation := range check.Items(at.Child("mutations"), spec.Mutations) {
		validateMutation(at, mutation)
	}
	expression.NewMutator(at, spec)
}

func validateMutation(at check.Field, m admissionv1.Mutation) {
	if !check.RequiredEnum(at.Child("patchType"), m.PatchType, admissionv1.PatchTypeApplyConfiguration, admissionv1.PatchTypeJSONPatch) {
		return
	}
	// The two forms have the same fields.
	patch := func(name string, kind admissionv1.PatchType, body *admissionv1.JSONPatch) {
		if kind != m.PatchType && body != nil {
			at.Child(name).Invalid(field.OmitValueType{}, "needs the patchType %s", kind)
		} else if kind == m.PatchType && check.Required(at.Child(name), body) {
			validateExpression(at.Child(name, "expression"), body.Expression)
		}
	}
	patch("applyConfiguration", admissionv1.PatchTypeApplyConfiguration, (*admissionv1.JSONPatch)(m.ApplyConfiguration))
	patch("jsonPatch", admissionv1.PatchTypeJSONPatch, m.JSONPatch)
}

// validateMutable refuses to match deletions, which carry no object to change.
func validateMutable(at check.Field, match *admissionv1.MatchResources) {
	if match == nil {
		return
	}
	for _, rule := range match.ResourceRules {
		for _, operation := range rule.Operations {
			check.Enum(at.Child("resourceRules", "operations"), operation, admissionv1.OperationAll, admissionv1.Connect, admissionv1.Create, admissionv1.Update)
		}
	}
}

func validateConstraints(at check.Field, match *admissionv1.MatchResources) {
	if check.Required(at, match) {
		validateMatch(at, match)
		check.NotEmpty(at.Child("resourceRules"), match.ResourceRules)
	}
}

func validateParamKind(at check.Field, kind *admissionv1.ParamKind) {
	if kind == nil {
		return
	}
	if at := at.Child("apiVersion"); check.Required(at, kind.APIVersion) {
		if parsed, err := schema.ParseGroupVersion(kind.APIVersion); err != nil {
			at.Invalid(kind.APIVersion, "must have the form GROUP/VERSION")
		} else {
			check.IfSet(at, parsed.Group, check.DNSSubdomain)
			check.LetterLabel(at, parsed.Version)
		}
	}
	check.RequiredAs(at.Child("kind"), strings.ToLower(kind.Kind), check.LetterLabel)
}

const reservedWords = "as break const continue else false for function if import in let loop namespace null package return true var void while"

func validateVariables(list check.Field, variables []admissionv1.Variable) {
	for at, variable := range check.Items(list, variables) {
		name := at.Child("name")
		if check.Required(name, strings.TrimSpace(variable.Name)) && name.Problems(variable.Name, content.IsCIdentifier(variable.Name)) &&
			slices.Contains(strings.Fields(reservedWords), variable.Name) {
			name.Invalid(variable.Name, "is a reserved word of CEL")
		}
		validateExpression(at.Child("expression"), variable.Expression)
	}
}

func validatePolicyStatus(root check.Field, p, _ *admissionv1.ValidatingAdmissionPolicy) {
	check.Conditions(root.Child("status", "conditions"), p.Status.Conditions)
	if p.Status.TypeChecking == nil {
		return
	}
	for at, warning := range check.Items(root.Child("status", "typeChecking", "expressionWarnings"), p.Status.TypeChecking.ExpressionWarnings) {
		check.Required(at.Child("warning"), warning.Warning)
		// The parser recurses for each segment of the path.
		const maxPath = 4 << 10
		if ref := strings.TrimSpace(warning.FieldRef); check.Required(at.Child("fieldRef"), ref) && check.MaxLength(at.Child("fieldRef"), ref, maxPath) {
			if err := jsonpath.New("").Parse("{" + ref + "}"); err != nil {
				at.Child("fieldRef").Invalid(ref, "is no JSONPath: %v", err)
			}
		}
	}
}
