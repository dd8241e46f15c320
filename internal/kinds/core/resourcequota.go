package core

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
)

// ResourceQuota limits what one namespace may use in total.
func ResourceQuota() *kinds.Kind {
	return kinds.Define(kinds.Names{
		GroupVersion: corev1.SchemeGroupVersion, Kind: "ResourceQuota", Plural: "resourcequotas", ShortNames: []string{"quota"}, Namespaced: true,
	}, kinds.Rules[*corev1.ResourceQuota]{
		Traits:   kinds.Traits{DeleteReturnsObject: true},
		Default:  func(q *corev1.ResourceQuota) { check.RoundResources(q.Spec.Hard, q.Status.Hard, q.Status.Used) },
		Validate: check.Rule(validateQuota),
		Status: &kinds.Part[*corev1.ResourceQuota]{Validate: check.Rule(func(root check.Field, q, _ *corev1.ResourceQuota) {
			validateQuotaAmounts(root.Child("status", "hard"), q.Status.Hard)
			validateQuotaAmounts(root.Child("status", "used"), q.Status.Used)
		})},
		Columns: cell.Named(
			kinds.Text("Request", "Use and quota of all but limits.", func(q *corev1.ResourceQuota) string { return quotaCell(q, false) }),
			kinds.Text("Limit", "Use and quota of limits.", func(q *corev1.ResourceQuota) string { return quotaCell(q, true) }),
		),
	})
}

func validateQuota(root check.Field, q, old *corev1.ResourceQuota) {
	spec := root.Child("spec")
	validateQuotaAmounts(spec.Child("hard"), q.Spec.Hard)
	scopes := sets.New(q.Spec.Scopes...)
	validateQuotaScopes(spec.Child("scopes"), spec.Child("scopes"), scopes, q.Spec.Hard)
	if old != nil {
		check.Immutable(spec.Child("scopes"), sets.List(scopes), sets.List(sets.New(old.Spec.Scopes...)))
	}
	if q.Spec.ScopeSelector == nil {
		return
	}
	// Upstream's paths have no index here.
	at, selected := spec.Child("scopeSelector", "matchExpressions"), sets.New[corev1.ResourceQuotaScope]()
	for _, requirement := range q.Spec.ScopeSelector.MatchExpressions {
		selected.Insert(requirement.ScopeName)
		validateQuotaRequirement(at, requirement)
	}
	validateQuotaScopes(at, at.Child("scopeName"), selected, q.Spec.Hard)
}

func validateQuotaAmounts(list check.Field, amounts corev1.ResourceList) {
	for name, amount := range amounts {
		at := list.Key(string(name))
		if check.ResourceName(at, name) && name == corev1.ResourceStorage {
			at.Invalid(name, "a quota limits storage as %s", corev1.ResourceRequestsStorage)
		}
		check.ResourceQuantity(at, name, amount)
	}
}

// quotaScopeResources returns the standard resources that a quota of the scope can limit, or nil
// if there is no such scope.
func quotaScopeResources(scope corev1.ResourceQuotaScope) []corev1.ResourceName {
	switch scope {
	case corev1.ResourceQuotaScopeBestEffort:
		return []corev1.ResourceName{corev1.ResourcePods}
	case corev1.ResourceQuotaScopeVolumeAttributesClass:
		return []corev1.ResourceName{corev1.ResourcePersistentVolumeClaims, corev1.ResourceRequestsStorage}
	case corev1.ResourceQuotaScopeNotBestEffort, corev1.ResourceQuotaScopeTerminating, corev1.ResourceQuotaScopeNotTerminating,
		corev1.ResourceQuotaScopePriorityClass, corev1.ResourceQuotaScopeCrossNamespacePodAffinity:
		return []corev1.ResourceName{corev1.ResourcePods, corev1.ResourceCPU, corev1.ResourceMemory,
			corev1.ResourceRequestsCPU, corev1.ResourceRequestsMemory, corev1.ResourceLimitsCPU, corev1.ResourceLimitsMemory}
	}
	return nil
}

func validateQuotaScopes(list, scopeName check.Field, scopes sets.Set[corev1.ResourceQuotaScope], hard corev1.ResourceList) {
	for _, scope := range sets.List(scopes) {
		allowed := quotaScopeResources(scope)
		if allowed == nil {
			scopeName.Invalid(scope, "must be Terminating, NotTerminating, BestEffort, NotBestEffort, PriorityClass, CrossNamespacePodAffinity or VolumeAttributesClass")
			continue
		}
		for name := range hard {
			if check.IsQuotaResource(name) && !slices.Contains(allowed, name) {
				list.Invalid(scope, "a quota of this scope cannot limit %s, only %v", name, allowed)
			}
		}
	}
	for _, scope := range []corev1.ResourceQuotaScope{corev1.ResourceQuotaScopeBestEffort, corev1.ResourceQuotaScopeTerminating} {
		if scopes.HasAll(scope, "Not"+scope) {
			list.Invalid(scope, "no pod is both %s and Not%[1]s", scope)
		}
	}
}

func validateQuotaRequirement(at check.Field, r corev1.ScopedResourceSelectorRequirement) {
	namesClass := r.ScopeName == corev1.ResourceQuotaScopePriorityClass || r.ScopeName == corev1.ResourceQuotaScopeVolumeAttributesClass
	if quotaScopeResources(r.ScopeName) != nil && !namesClass && r.Operator != corev1.ScopeSelectorOpExists {
		at.Child("operator").Invalid(r.Operator, "the scope %s takes only the operator Exists", r.ScopeName)
	}
	switch r.Operator {
	case corev1.ScopeSelectorOpIn, corev1.ScopeSelectorOpNotIn:
		check.NotEmpty(at.Child("values"), r.Values)
	case corev1.ScopeSelectorOpExists, corev1.ScopeSelectorOpDoesNotExist:
		if len(r.Values) > 0 {
			at.Child("values").Invalid(r.Values, "the operator %s takes no values", r.Operator)
		}
	default:
		at.Child("operator").Invalid(r.Operator, "must be In, NotIn, Exists or DoesNotExist")
	}
}

func quotaCell(q *corev1.ResourceQuota, limits bool) string {
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(q.Status.Hard)) {
		if strings.HasPrefix(string(name), "limits.") == limits {
			used, hard := q.Status.Used[name], q.Status.Hard[name]
			entries = append(entries, fmt.Sprintf("%s: %s/%s", name, &used, &hard))
		}
	}
	return strings.Join(entries, ", ")
}
