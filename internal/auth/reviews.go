package auth

import (
	"context"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/proa-run/proa/internal/registry"
)

// Reviewer tells clients what this package would decide.
type Reviewer struct {
	*Authenticator
	Chain
	// Rules lists what a user may do in a namespace. incomplete says that some authorizer cannot list its share.
	Rules func(u registry.User, namespace string) (rules []rbacv1.PolicyRule, incomplete bool)
}

// Serve has a registry answer the reviews.
func (v Reviewer) Serve(r *registry.Registry) {
	who, may := authenticationv1.SchemeGroupVersion, authorizationv1.SchemeGroupVersion
	answer(r, who.WithResource("selfsubjectreviews"), func(_ context.Context, u registry.User, review *authenticationv1.SelfSubjectReview) error {
		review.CreationTimestamp, review.Status.UserInfo = metav1.Now(), u
		return nil
	})
	answer(r, who.WithResource("tokenreviews"), v.reviewToken)
	answer(r, may.WithResource("selfsubjectaccessreviews"), func(ctx context.Context, u registry.User, review *authorizationv1.SelfSubjectAccessReview) error {
		review.Status = v.decide(ctx, u, review.Spec.ResourceAttributes, review.Spec.NonResourceAttributes)
		return nil
	})
	answer(r, may.WithResource("subjectaccessreviews"), func(ctx context.Context, _ registry.User, review *authorizationv1.SubjectAccessReview) error {
		review.Status = v.decideFor(ctx, review.Spec)
		return nil
	})
	answer(r, may.WithResource("localsubjectaccessreviews"), func(ctx context.Context, _ registry.User, review *authorizationv1.LocalSubjectAccessReview) error {
		review.Status = v.decideFor(ctx, review.Spec)
		return nil
	})
	answer(r, may.WithResource("selfsubjectrulesreviews"), v.listRules)
}

func answer[T registry.Object](r *registry.Registry, resource schema.GroupVersionResource, fill func(context.Context, registry.User, T) error) {
	r.Answer(resource, func(ctx context.Context, req *registry.Request, body registry.Object) (runtime.Object, error) {
		return body, fill(ctx, req.User, body.(T))
	})
}

func (v Reviewer) reviewToken(ctx context.Context, _ registry.User, review *authenticationv1.TokenReview) error {
	if review.Spec.Token == "" {
		return apierrors.NewBadRequest("a TokenReview needs spec.token")
	}
	audiences := review.Spec.Audiences
	if len(audiences) == 0 {
		audiences = v.Audiences
	}
	identity, err := v.Review(ctx, review.Spec.Token, audiences)
	if review.Status = (authenticationv1.TokenReviewStatus{Authenticated: err == nil, User: identity.User, Audiences: identity.Audiences}); err != nil {
		review.Status.Error = err.Error()
	}
	return nil
}

func (v Reviewer) listRules(_ context.Context, u registry.User, review *authorizationv1.SelfSubjectRulesReview) error {
	if review.Spec.Namespace == "" {
		return apierrors.NewBadRequest("a SelfSubjectRulesReview needs spec.namespace")
	}
	rules, incomplete := v.Rules(u, review.Spec.Namespace)
	status := authorizationv1.SubjectRulesReviewStatus{Incomplete: incomplete}
	for _, rule := range rules {
		if len(rule.Resources) > 0 {
			status.ResourceRules = append(status.ResourceRules, authorizationv1.ResourceRule{
				Verbs: rule.Verbs, APIGroups: rule.APIGroups, Resources: rule.Resources, ResourceNames: rule.ResourceNames,
			})
		} else {
			status.NonResourceRules = append(status.NonResourceRules, authorizationv1.NonResourceRule{Verbs: rule.Verbs, NonResourceURLs: rule.NonResourceURLs})
		}
	}
	review.Spec, review.Status = authorizationv1.SelfSubjectRulesReviewSpec{}, status
	return nil
}

func (v Reviewer) decideFor(ctx context.Context, spec authorizationv1.SubjectAccessReviewSpec) authorizationv1.SubjectAccessReviewStatus {
	u := registry.User{Username: spec.User, UID: spec.UID, Groups: spec.Groups, Extra: extraAs[extraValue](spec.Extra)}
	return v.decide(ctx, u, spec.ResourceAttributes, spec.NonResourceAttributes)
}

func (v Reviewer) decide(ctx context.Context, u registry.User, resource *authorizationv1.ResourceAttributes, path *authorizationv1.NonResourceAttributes) authorizationv1.SubjectAccessReviewStatus {
	a := Access{User: u}
	if resource != nil {
		a.Verb, a.Group, a.Version, a.Resource, a.Subresource = resource.Verb, resource.Group, resource.Version, resource.Resource, resource.Subresource
		a.Namespace, a.Name, a.Fields, a.Labels = resource.Namespace, resource.Name, fieldsOf(resource.FieldSelector), labelsOf(resource.LabelSelector)
	} else if path != nil {
		a.Verb, a.Path = path.Verb, path.Path
	}
	d := v.Decide(ctx, a)
	return authorizationv1.SubjectAccessReviewStatus{Allowed: d.Allowed, Denied: d.Denied, Reason: d.Reason}
}

// fieldsOf and labelsOf leave out what they do not understand, which can only ask for more.
func fieldsOf(s *authorizationv1.FieldSelectorAttributes) (terms fields.Requirements) {
	if s == nil {
		return nil
	}
	if parsed, err := fields.ParseSelector(s.RawSelector); err == nil {
		terms = parsed.Requirements()
	}
	for _, r := range s.Requirements {
		if r.Operator == metav1.FieldSelectorOpIn && len(r.Values) == 1 {
			terms = append(terms, fields.Requirement{Operator: selection.Equals, Field: r.Key, Value: r.Values[0]})
		}
	}
	return terms
}

func labelsOf(s *authorizationv1.LabelSelectorAttributes) labels.Requirements {
	if s == nil {
		return nil
	}
	terms, _ := labels.ParseToRequirements(s.RawSelector)
	if selector, err := metav1.LabelSelectorAsSelector(&metav1.LabelSelector{MatchExpressions: s.Requirements}); err == nil {
		more, _ := selector.Requirements()
		terms = append(terms, more...)
	}
	return terms
}
