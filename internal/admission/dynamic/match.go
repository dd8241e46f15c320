package dynamic

import (
	"cmp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/registry"
)

// match returns the form in which some constraints want a write, or nil if they do not.
func (c Config) match(w *registry.Write, m *admissionv1.MatchResources) *registry.Endpoint {
	find := func(rules []admissionv1.NamedRuleWithOperations) *registry.Endpoint {
		if len(rules) == 0 {
			return nil
		}
		forms := []*registry.Endpoint{w.Endpoint()}
		if hasVersions := w.Kind.View != nil || w.Kind.Plural == "events" || w.Kind.Plural == "horizontalpodautoscalers"; hasVersions && ptr.Deref(m.MatchPolicy, "") != admissionv1.Exact {
			forms = w.Forms()
		}
		for _, form := range forms {
			if slices.ContainsFunc(rules, func(rule admissionv1.NamedRuleWithOperations) bool { return ruleMatches(&rule, w, form) }) {
				return form
			}
		}
		return nil
	}
	form := w.Endpoint()
	if len(m.ResourceRules) > 0 {
		form = find(m.ResourceRules)
	}
	if form == nil || find(m.ExcludeResourceRules) != nil || !selects(m.ObjectSelector, w.Object) && !selects(m.ObjectSelector, w.Old) {
		return nil
	}
	namespace := cmp.Or(w.Object, w.Old)
	if _, itself := namespace.(*corev1.Namespace); !itself {
		if !w.Kind.Namespaced {
			return form
		}
		namespace = cmp.Or(c.namespaceOf(w), &corev1.Namespace{})
	}
	if !selects(m.NamespaceSelector, namespace) {
		return nil
	}
	return form
}

func (c Config) namespaceOf(w *registry.Write) *corev1.Namespace {
	namespace, _ := c.Client.Get(corev1.SchemeGroupVersion.WithResource("namespaces"), client.Key{Name: w.Namespace})
	typed, _ := namespace.(*corev1.Namespace)
	return typed
}

func selects(selector *metav1.LabelSelector, obj registry.Object) bool {
	if selector == nil || len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		return true
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return obj != nil && err == nil && parsed.Matches(labels.Set(obj.GetLabels()))
}

func names[T ~string](list []T, value string) bool {
	return slices.Contains(list, T(value)) || slices.Contains(list, "*")
}

func ruleMatches(rule *admissionv1.NamedRuleWithOperations, w *registry.Write, form *registry.Endpoint) bool {
	kind, scope := form.Kind, ptr.Deref(rule.Scope, admissionv1.AllScopes)
	return names(rule.Operations, string(w.Operation)) && names(rule.APIGroups, kind.GroupVersion.Group) && names(rule.APIVersions, kind.GroupVersion.Version) &&
		(scope == admissionv1.AllScopes || (scope == admissionv1.NamespacedScope) == kind.Namespaced) &&
		(len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, cmp.Or(w.Object, w.Old).GetName())) &&
		slices.ContainsFunc(rule.Resources, func(pattern string) bool {
			resource, subresource, _ := strings.Cut(pattern, "/")
			return (resource == "*" || resource == kind.Plural) && (subresource == "*" || subresource == w.Subresource)
		})
}
