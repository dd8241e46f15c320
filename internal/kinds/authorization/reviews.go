// Package authorization holds the kinds of the authorization.k8s.io group, which ask what
// someone may do.
package authorization

import (
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/check"
)

// SubjectAccessReview asks whether a user may do something.
func SubjectAccessReview() *kinds.Kind {
	return question("SubjectAccessReview", false, func(root check.Field, r, _ *authorizationv1.SubjectAccessReview) {
		validateNoMetadata(root, r.ObjectMeta)
		validateSubjectAccess(root.Child("spec"), r.Spec)
	})
}

// LocalSubjectAccessReview asks whether a user may do something in one namespace.
func LocalSubjectAccessReview() *kinds.Kind {
	return question("LocalSubjectAccessReview", true, func(root check.Field, r, _ *authorizationv1.LocalSubjectAccessReview) {
		spec, metadata := root.Child("spec"), r.ObjectMeta
		metadata.Namespace = ""
		validateNoMetadata(root, metadata)
		validateSubjectAccess(spec, r.Spec)
		if attributes := r.Spec.ResourceAttributes; attributes != nil && attributes.Namespace != r.Namespace {
			spec.Child("resourceAttributes", "namespace").Invalid(attributes.Namespace, "must be the review's own namespace, %q", r.Namespace)
		}
		if r.Spec.NonResourceAttributes != nil {
			spec.Child("nonResourceAttributes").Invalid(r.Spec.NonResourceAttributes, "URLs are in no namespace; ask with a SubjectAccessReview")
		}
	})
}

// SelfSubjectAccessReview asks whether the caller may do something.
func SelfSubjectAccessReview() *kinds.Kind {
	return question("SelfSubjectAccessReview", false, func(root check.Field, r, _ *authorizationv1.SelfSubjectAccessReview) {
		validateNoMetadata(root, r.ObjectMeta)
		validateAction(root.Child("spec"), r.Spec.ResourceAttributes, r.Spec.NonResourceAttributes)
	})
}

// SelfSubjectRulesReview asks for all that the caller may do in one namespace.
func SelfSubjectRulesReview() *kinds.Kind {
	return kinds.Define(names("SelfSubjectRulesReview", false),
		kinds.Rules[*authorizationv1.SelfSubjectRulesReview]{Traits: kinds.Traits{Question: true}})
}

func names(kind string, namespaced bool) kinds.Names {
	return kinds.Names{GroupVersion: authorizationv1.SchemeGroupVersion, Kind: kind, Plural: strings.ToLower(kind) + "s", Namespaced: namespaced}
}

func question[T kinds.Object](kind string, namespaced bool, validate func(check.Field, T, T)) *kinds.Kind {
	return kinds.Define(names(kind, namespaced), kinds.Rules[T]{Traits: kinds.Traits{Question: true}, Validate: check.Rule(validate)})
}

func validateNoMetadata(root check.Field, metadata metav1.ObjectMeta) {
	metadata.ManagedFields = nil
	if !check.Same(metadata, metav1.ObjectMeta{}) {
		root.Child("metadata").Invalid(field.OmitValueType{}, "a review is not stored, so it takes no metadata")
	}
}

func validateSubjectAccess(at check.Field, spec authorizationv1.SubjectAccessReviewSpec) {
	validateAction(at, spec.ResourceAttributes, spec.NonResourceAttributes)
	if spec.User == "" && len(spec.Groups) == 0 {
		at.Child("user").Invalid(spec.User, "the review needs a user or groups")
	}
}

func validateAction(spec check.Field, onResource *authorizationv1.ResourceAttributes, onURL *authorizationv1.NonResourceAttributes) {
	at := spec.Child("resourceAttributes")
	if onResource == nil {
		if onURL == nil {
			at.Invalid(field.OmitValueType{}, "the review needs resourceAttributes or nonResourceAttributes")
		}
		return
	}
	if onURL != nil {
		spec.Child("nonResourceAttributes").Invalid(onURL, "cannot be set beside resourceAttributes")
	}
	// A newer client may know more operators. An authorizer ignores those, which only narrows access.
	if s := onResource.FieldSelector; s != nil {
		validateSelector(at.Child("fieldSelector"), s.RawSelector, s.Requirements,
			metavalidation.ValidateFieldSelectorRequirement, metavalidation.FieldSelectorValidationOptions{AllowUnknownOperatorInRequirement: true})
	}
	if s := onResource.LabelSelector; s != nil {
		validateSelector(at.Child("labelSelector"), s.RawSelector, s.Requirements,
			metavalidation.ValidateLabelSelectorRequirement, metavalidation.LabelSelectorValidationOptions{AllowUnknownOperatorInRequirement: true})
	}
}

func validateSelector[R, O any](at check.Field, raw string, requirements []R, validate func(R, O, *field.Path) field.ErrorList, options O) {
	if raw == "" {
		check.NotEmpty(at.Child("requirements"), requirements)
	} else if len(requirements) > 0 {
		at.Child("rawSelector").Invalid(raw, "cannot be set beside requirements")
	}
	for at, requirement := range check.Items(at.Child("requirements"), requirements) {
		at.Add(validate(requirement, options, at.Path())...)
	}
}
