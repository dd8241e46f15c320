// Package rbac holds the kinds of the rbac.authorization.k8s.io group.
package rbac

import (
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/check"
)

// traits are shared by the group's kinds, whose names may look like "system:node".
func traits() kinds.Traits {
	return kinds.Traits{ValidName: check.NameIsPathSegment, CreateOnUpdate: true}
}

// Role is a set of permissions within one namespace.
func Role() *kinds.Kind {
	return kinds.Define(kinds.Names{
		GroupVersion: rbacv1.SchemeGroupVersion, Kind: "Role", Plural: "roles", Namespaced: true,
	}, kinds.Rules[*rbacv1.Role]{
		Traits: traits(),
		Validate: check.Rule(func(root check.Field, role, _ *rbacv1.Role) {
			for at, rule := range check.Items(root.Child("rules"), role.Rules) {
				validateRule(at, rule)
				if len(rule.NonResourceURLs) > 0 {
					at.Child("nonResourceURLs").Invalid(rule.NonResourceURLs, "URLs are in no namespace, so only a ClusterRole can grant them")
				}
			}
		}),
	})
}

// ClusterRole is a set of permissions that can be granted in any namespace, or in all.
func ClusterRole() *kinds.Kind {
	return kinds.Define(kinds.Names{
		GroupVersion: rbacv1.SchemeGroupVersion, Kind: "ClusterRole", Plural: "clusterroles",
	}, kinds.Rules[*rbacv1.ClusterRole]{Traits: traits(), Validate: check.Rule(validateClusterRole)})
}

func validateClusterRole(root check.Field, role, _ *rbacv1.ClusterRole) {
	for at, rule := range check.Items(root.Child("rules"), role.Rules) {
		validateRule(at, rule)
	}
	if role.AggregationRule == nil {
		return
	}
	list, selectors := root.Child("aggregationRule", "clusterRoleSelectors"), role.AggregationRule.ClusterRoleSelectors
	check.NotEmpty(list, selectors)
	for at, selector := range check.Items(list, selectors) {
		if !check.LabelSelector(at, &selector) {
			at.Invalid(field.OmitValueType{}, "selects no ClusterRole until its faults are mended")
		}
	}
}

func validateRule(at check.Field, rule rbacv1.PolicyRule) {
	check.NotEmpty(at.Child("verbs"), rule.Verbs)
	if len(rule.NonResourceURLs) == 0 {
		check.NotEmpty(at.Child("apiGroups"), rule.APIGroups)
		check.NotEmpty(at.Child("resources"), rule.Resources)
	} else if len(rule.APIGroups)+len(rule.Resources)+len(rule.ResourceNames) > 0 {
		at.Child("nonResourceURLs").Invalid(rule.NonResourceURLs, "a rule covers URLs or resources; write one for each")
	}
}
