package dynamic

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/policy/mutating/patch"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds/admissionregistration/expression"
	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/registry"
)

func nothing[O registry.Object](O) struct{} { return struct{}{} }

// bound returns the form in which a policy wants a write, if its binding wants that too.
func (c Config) bound(w *registry.Write, policy, binding *admissionv1.MatchResources) *registry.Endpoint {
	if policy == nil || exempt(w) || binding != nil && c.match(w, binding) == nil {
		return nil
	}
	return c.match(w, policy)
}

func named[O registry.Object, T any](s *shelf[O, T], name string) (shelved[O, T], bool) {
	items := s.all()
	if i := slices.IndexFunc(items, func(item shelved[O, T]) bool { return item.object.GetName() == name }); i >= 0 {
		return items[i], true
	}
	return shelved[O, T]{}, false
}

func denial(w *registry.Write, reason metav1.StatusReason, message string) error {
	err := apierrors.NewForbidden(w.Kind.Resource().GroupResource(), cmp.Or(w.Object, w.Old).GetName(), errors.New(message))
	status := &err.ErrStatus
	status.Reason, status.Details.Causes = cmp.Or(reason, metav1.StatusReasonInvalid), []metav1.StatusCause{{Message: message}}
	status.Code = cmp.Or(map[metav1.StatusReason]int32{
		metav1.StatusReasonForbidden: http.StatusForbidden, metav1.StatusReasonUnauthorized: http.StatusUnauthorized,
		metav1.StatusReasonRequestEntityTooLarge: http.StatusRequestEntityTooLarge,
	}[reason], http.StatusUnprocessableEntity)
	return err
}

func (c Config) validatingPolicies() registry.Plugin {
	bindings := follow(c, "validatingadmissionpolicybindings", nothing[*admissionv1.ValidatingAdmissionPolicyBinding])
	policies := follow(c, "validatingadmissionpolicies", func(p *admissionv1.ValidatingAdmissionPolicy) validating.Validator {
		return stored(func(at check.Field) validating.Validator { return expression.Validator(at, &p.Spec) })
	})
	return registry.Plugin{Name: "ValidatingAdmissionPolicy", Validate: func(ctx context.Context, w *registry.Write) error {
		for _, b := range bindings.all() {
			policy, ok := named(policies, b.object.Spec.PolicyName)
			if !ok {
				continue
			}
			form := c.bound(w, policy.object.Spec.MatchConstraints, b.object.Spec.MatchResources)
			if form == nil {
				continue
			}
			err := c.validate(ctx, w, form, policy.object, policy.made(), b.object)
			if _, denied := err.(apierrors.APIStatus); denied { //nolint:errorlint // A wrapped one is a failure, not a verdict.
				return err
			} else if err != nil && ptr.Deref(policy.object.Spec.FailurePolicy, admissionv1.Fail) == admissionv1.Fail {
				return denial(w, "", fmt.Sprintf("ValidatingAdmissionPolicy '%s' with binding '%s' denied request: %v", policy.object.Name, b.object.Name, err))
			}
		}
		return nil
	}}
}

func (c Config) validate(ctx context.Context, w *registry.Write, form *registry.Endpoint,
	policy *admissionv1.ValidatingAdmissionPolicy, validator validating.Validator, binding *admissionv1.ValidatingAdmissionPolicyBinding,
) error {
	params, err := c.params(ctx, w, policy.Spec.ParamKind, binding.Spec.ParamRef)
	if err != nil {
		return err
	}
	attributes, err := attributesOf(ctx, w, form)
	if err != nil {
		return err
	}
	who, actions := fmt.Sprintf("ValidatingAdmissionPolicy '%s' with binding '%s'", policy.Name, binding.Name), binding.Spec.ValidationActions
	for _, param := range params {
		result := validator.Validate(ctx, form.Kind.Resource(), attributes, param, c.namespaceOf(w), celconfig.RuntimeCELCostBudget, c.Authorizer)
		for _, note := range result.AuditAnnotations {
			switch note.Action {
			case validating.AuditAnnotationActionError:
				return errors.New(note.Error)
			case validating.AuditAnnotationActionPublish:
				w.Note(policy.Name+"/"+note.Key, note.Value)
			}
		}
		for i, decision := range result.Decisions {
			if decision.Action != validating.ActionDeny {
				continue
			}
			if slices.Contains(actions, admissionv1.Audit) {
				failure, _ := json.Marshal([]map[string]any{{"message": decision.Message, "policy": policy.Name, "binding": binding.Name, "expressionIndex": i, "validationActions": actions}})
				w.Note("validation.policy.admission.k8s.io/validation_failure", string(failure))
			}
			if slices.Contains(actions, admissionv1.Warn) {
				w.Warnings = append(w.Warnings, fmt.Sprintf("Validation failed for %s: %s", who, decision.Message))
			}
			if slices.Contains(actions, admissionv1.Deny) {
				return denial(w, decision.Reason, who+" denied request: "+decision.Message)
			}
		}
	}
	return nil
}

func attributesOf(ctx context.Context, w *registry.Write, form *registry.Endpoint) (*admission.VersionedAttributes, error) {
	s, err := newSubject(ctx, w, form)
	if err != nil {
		return nil, fmt.Errorf("the object cannot be shown as %s: %w", form.Body.GroupVersion(), err)
	}
	return s.attributes()
}

func (c Config) mutatingPolicies() registry.Plugin {
	bindings := follow(c, "mutatingadmissionpolicybindings", nothing[*admissionv1.MutatingAdmissionPolicyBinding])
	policies := follow(c, "mutatingadmissionpolicies", func(p *admissionv1.MutatingAdmissionPolicy) *expression.Mutator {
		return stored(func(at check.Field) *expression.Mutator { return expression.NewMutator(at, &p.Spec) })
	})
	return registry.Plugin{Name: "MutatingAdmissionPolicy", Mutate: func(ctx context.Context, w *registry.Write) error {
		for _, b := range bindings.all() {
			policy, ok := named(policies, b.object.Spec.PolicyName)
			id := "policy " + b.object.Name
			if !ok || w.Object == nil || w.Operation == registry.Connect || !due(w, id, policy.object.Spec.ReinvocationPolicy == admissionv1.IfNeededReinvocationPolicy) {
				continue
			}
			spec := &policy.object.Spec
			form := c.bound(w, spec.MatchConstraints, b.object.Spec.MatchResources)
			if form == nil {
				continue
			}
			params, err := c.params(ctx, w, spec.ParamKind, b.object.Spec.ParamRef)
			for i := 0; err == nil && i < len(params); i++ {
				err = c.mutate(ctx, w, form, policy.made(), params[i])
			}
			if markRun(w, id); err != nil && ptr.Deref(spec.FailurePolicy, admissionv1.Fail) == admissionv1.Fail {
				return denial(w, "", fmt.Sprintf("policy '%s' with binding '%s' denied request: %v", policy.object.Name, b.object.Name, err))
			}
		}
		return nil
	}}
}

// loose is all that the patchers need to know of types, since they are given no typed object.
var loose = admission.NewObjectInterfacesFromScheme(runtime.NewScheme())

func (c Config) mutate(ctx context.Context, w *registry.Write, form *registry.Endpoint, m *expression.Mutator, param runtime.Object) error {
	attributes, err := attributesOf(ctx, w, form)
	if err != nil {
		return err
	}
	if m.Matcher != nil {
		if result := m.Matcher.Match(ctx, attributes, param, c.Authorizer); !result.Matches {
			return result.Error
		}
	}
	before, err := json.Marshal(attributes.VersionedObject.Object())
	for i := 0; err == nil && i < len(m.Patchers); i++ {
		var patched runtime.Object
		patched, err = m.Patchers[i].Patch(m.CreateContext(ctx), patch.Request{
			MatchedResource: form.Kind.Resource(), VersionedAttributes: attributes, ObjectInterfaces: loose, Namespace: c.namespaceOf(w),
			OptionalVariables: cel.OptionalVariableBindings{VersionedParams: param, Authorizer: c.Authorizer}, TypeConverter: form.Types(),
		}, celconfig.RuntimeCELCostBudget)
		attributes.UpdateObject(patched)
	}
	if err != nil {
		return err
	}
	after, err := json.Marshal(attributes.VersionedObject.Object())
	if err != nil || jsonpatch.Equal(before, after) {
		return err
	}
	return w.Replace(ctx, form, after)
}
