// Package admissionregistration holds the kinds of the admissionregistration.k8s.io group:
// webhooks and policies that judge or change writes.
package admissionregistration

import (
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/check"
)

func names(kind, plural string) kinds.Names {
	return kinds.Names{GroupVersion: admissionv1.SchemeGroupVersion, Kind: kind, Plural: plural, Categories: []string{"api-extensions"}}
}

func traits() kinds.Traits { return kinds.Traits{UpdateNeedsVersion: true, AnyFinalizer: true} }

func defaultMatch(match *admissionv1.MatchResources) {
	if match == nil {
		return
	}
	check.Default(&match.MatchPolicy, admissionv1.Equivalent)
	check.Default(&match.NamespaceSelector, metav1.LabelSelector{})
	check.Default(&match.ObjectSelector, metav1.LabelSelector{})
	for _, rules := range [][]admissionv1.NamedRuleWithOperations{match.ResourceRules, match.ExcludeResourceRules} {
		for i := range rules {
			check.Default(&rules[i].Scope, admissionv1.AllScopes)
		}
	}
}

func validateMatch(at check.Field, match *admissionv1.MatchResources) {
	if match == nil {
		return
	}
	check.OptionalEnum(at.Child("matchPolicy"), match.MatchPolicy, admissionv1.Equivalent, admissionv1.Exact)
	check.LabelSelector(at.Child("namespaceSelector"), match.NamespaceSelector)
	check.LabelSelector(at.Child("objectSelector"), match.ObjectSelector)
	validateNamedRules(at.Child("resourceRules"), match.ResourceRules)
	validateNamedRules(at.Child("excludeResourceRules"), match.ExcludeResourceRules)
}

func validateNamedRules(list check.Field, rules []admissionv1.NamedRuleWithOperations) {
	for at, rule := range check.Items(list, rules) {
		seen := check.Seen[string]{}
		for at, name := range check.Items(at.Child("resourceNames"), rule.ResourceNames) {
			check.PathSegment(at, name)
			seen.Unique(at, name)
		}
		validateRule(at, rule.RuleWithOperations)
	}
}

func validateRule(at check.Field, rule admissionv1.RuleWithOperations) {
	check.ItemsOrWildcard(at.Child("operations"), rule.Operations)
	for at, operation := range check.Items(at.Child("operations"), rule.Operations) {
		check.Enum(at, operation, admissionv1.OperationAll, admissionv1.Connect, admissionv1.Create, admissionv1.Delete, admissionv1.Update)
	}
	check.ItemsOrWildcard(at.Child("apiGroups"), rule.APIGroups)
	check.ItemsOrWildcard(at.Child("apiVersions"), rule.APIVersions)
	for at, version := range check.Items(at.Child("apiVersions"), rule.APIVersions) {
		check.Required(at, version)
	}
	validateResources(at.Child("resources"), rule.Resources)
	check.OptionalEnum(at.Child("scope"), rule.Scope, admissionv1.AllScopes, admissionv1.ClusterScope, admissionv1.NamespacedScope)
}

// validateResources refuses entries that a wildcard covers, but only in the orders in which
// upstream notices them, as manifests that it accepts must work here.
func validateResources(list check.Field, resources []string) {
	check.NotEmpty(list, resources)
	seen, lastPlain := sets.New[string](), ""
	for at, entry := range check.Items(list, resources) {
		if !check.Required(at, entry) {
			continue
		}
		if parent, sub, ok := strings.Cut(entry, "/"); !ok {
			lastPlain = entry
		} else if seen.HasAny(parent+"/*", "*/"+sub) {
			at.Invalid(entry, "an earlier wildcard already covers this")
		}
		seen.Insert(entry)
	}
	if seen.Has("*/*") && len(resources) > 1 {
		list.Invalid(resources, "*/* covers everything, so it stands alone")
	}
	if seen.Has("*") && lastPlain != "*" {
		list.Invalid(resources, "* already covers %s", lastPlain)
	}
}

func validateConditions(list check.Field, conditions []admissionv1.MatchCondition) {
	check.MaxItems(list, conditions, 64)
	seen := check.Seen[string]{}
	for at, condition := range check.Items(list, conditions) {
		validateExpression(at.Child("expression"), condition.Expression)
		if check.Required(at.Child("name"), condition.Name) {
			check.QualifiedName(at.Child("name"), condition.Name)
			seen.Unique(at.Child("name"), condition.Name)
		}
	}
}

func validateExpression(at check.Field, expression string) {
	check.Required(at, strings.TrimSpace(expression))
}

func validateFailurePolicy(at check.Field, policy *admissionv1.FailurePolicyType) {
	check.OptionalEnum(at, policy, admissionv1.Fail, admissionv1.Ignore)
}

func validateReinvocation(at check.Field, policy admissionv1.ReinvocationPolicyType) bool {
	return check.Enum(at, policy, admissionv1.IfNeededReinvocationPolicy, admissionv1.NeverReinvocationPolicy)
}
