package auth

import (
	"context"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/proa-run/proa/internal/registry"
)

// AnswerReviews has a registry tell clients what this package would decide.
func AnswerReviews(r *registry.Registry) {
	who, may := authenticationv1.SchemeGroupVersion, authorizationv1.SchemeGroupVersion
	answer(r, who.WithResource("selfsubjectreviews"), func(user registry.User, review *authenticationv1.SelfSubjectReview) {
		review.CreationTimestamp, review.Status.UserInfo = metav1.Now(), user
	})
	answer(r, who.WithResource("tokenreviews"), func(_ registry.User, review *authenticationv1.TokenReview) {
		review.Status = authenticationv1.TokenReviewStatus{Error: "this server accepts no tokens"}
	})
	answer(r, may.WithResource("selfsubjectaccessreviews"), func(user registry.User, review *authorizationv1.SelfSubjectAccessReview) {
		review.Status = decide(user, review.Spec.ResourceAttributes, review.Spec.NonResourceAttributes)
	})
	answer(r, may.WithResource("subjectaccessreviews"), func(_ registry.User, review *authorizationv1.SubjectAccessReview) {
		review.Status = decideFor(review.Spec)
	})
	answer(r, may.WithResource("localsubjectaccessreviews"), func(_ registry.User, review *authorizationv1.LocalSubjectAccessReview) {
		review.Status = decideFor(review.Spec)
	})
	answer(r, may.WithResource("selfsubjectrulesreviews"), func(_ registry.User, review *authorizationv1.SelfSubjectRulesReview) {
		// Only an administrator gets as far as asking.
		all := []string{"*"}
		review.Spec = authorizationv1.SelfSubjectRulesReviewSpec{}
		review.Status = authorizationv1.SubjectRulesReviewStatus{
			ResourceRules:    []authorizationv1.ResourceRule{{Verbs: all, APIGroups: all, Resources: all}},
			NonResourceRules: []authorizationv1.NonResourceRule{{Verbs: all, NonResourceURLs: all}},
		}
	})
}

func answer[T registry.Object](r *registry.Registry, resource schema.GroupVersionResource, fill func(registry.User, T)) {
	if r.Endpoint(resource, "") == nil {
		return
	}
	r.Answer(resource, func(_ context.Context, req *registry.Request, body registry.Object) (runtime.Object, error) {
		fill(req.User, body.(T))
		return body, nil
	})
}

func decideFor(spec authorizationv1.SubjectAccessReviewSpec) authorizationv1.SubjectAccessReviewStatus {
	return decide(registry.User{Username: spec.User, Groups: spec.Groups}, spec.ResourceAttributes, spec.NonResourceAttributes)
}

func decide(user registry.User, resource *authorizationv1.ResourceAttributes, path *authorizationv1.NonResourceAttributes) authorizationv1.SubjectAccessReviewStatus {
	access := Access{User: user}
	if resource != nil {
		access.Verb, access.Group, access.Resource, access.Subresource = resource.Verb, resource.Group, resource.Resource, resource.Subresource
		access.Namespace, access.Name = resource.Namespace, resource.Name
	} else if path != nil {
		access.Verb, access.Path = path.Verb, path.Path
	}
	return authorizationv1.SubjectAccessReviewStatus{Allowed: Allowed(access)}
}
