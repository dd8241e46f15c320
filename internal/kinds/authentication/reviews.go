// Package authentication holds the kinds of the authentication.k8s.io group, which ask who
// someone is.
package authentication

import (
	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/proa-run/proa/internal/kinds"
)

// TokenReview asks whom a token belongs to.
func TokenReview() *kinds.Kind {
	return kinds.Define(
		kinds.Names{GroupVersion: authenticationv1.SchemeGroupVersion, Kind: "TokenReview", Plural: "tokenreviews"},
		kinds.Rules[*authenticationv1.TokenReview]{Traits: kinds.Traits{Question: true}})
}

// SelfSubjectReview asks who the caller is.
func SelfSubjectReview() *kinds.Kind {
	return kinds.Define(
		kinds.Names{GroupVersion: authenticationv1.SchemeGroupVersion, Kind: "SelfSubjectReview", Plural: "selfsubjectreviews"},
		kinds.Rules[*authenticationv1.SelfSubjectReview]{Traits: kinds.Traits{Question: true}})
}
