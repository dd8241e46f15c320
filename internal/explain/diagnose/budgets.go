package diagnose

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/controller/podstate"
	"github.com/proa-run/proa/internal/scheduling/rules"
)

func selectorOf(budget *policyv1.PodDisruptionBudget) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}

// eviction returns why the API would refuse to evict a pod.
func (e *exam) eviction(pod *corev1.Pod) []*Cause {
	budgets := slices.DeleteFunc(list[*policyv1.PodDisruptionBudget](e, pod.Namespace), func(b *policyv1.PodDisruptionBudget) bool {
		return !selectorOf(b).Matches(labels.Set(pod.Labels))
	})
	if len(budgets) == 0 || pod.Status.Phase == corev1.PodPending {
		return nil
	}
	budget, status := budgets[0], budgets[0].Status
	if len(budgets) > 1 {
		return alone(fault("Budget", RefOf(budget), "covers the same pods as %s, and a pod with two budgets cannot be evicted", budgets[1].Name).then("Remove one, or narrow its selector."))
	}
	whole := status.CurrentHealthy >= status.DesiredHealthy && status.DesiredHealthy > 0
	if status.DisruptionsAllowed > 0 || !podstate.Ready(pod) && (whole || ptr.Deref(budget.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow) {
		return nil
	}
	return e.exhausted(budget, false)
}

// exhausted explains a budget that allows no eviction. That does no harm until somebody drains.
func (e *exam) exhausted(budget *policyv1.PodDisruptionBudget, harmless bool) []*Cause {
	status := budget.Status
	c := fault("Budget", RefOf(budget), "allows no eviction: it needs %s, and has %d", rules.Plural(status.DesiredHealthy, "healthy pod"), status.CurrentHealthy).benign(harmless)
	if status.DesiredHealthy >= status.ExpectedPods {
		return alone(c.quoting(e.warning(budget)).then("Add a replica, as it needs all that there are, or loosen it: `kubectl edit %s`.", RefOf(budget).args()))
	}
	return append(alone(c.then("Get its other pods ready, or loosen it.")), causesOf(e, e.selected(budget.Namespace, selectorOf(budget))...)...)
}

func (e *exam) budget(budget *policyv1.PodDisruptionBudget) verdict {
	if allowed := budget.Status.DisruptionsAllowed; allowed > 0 {
		return verdict{state: "allows " + rules.Plural(allowed, "eviction")}
	}
	if len(e.selected(budget.Namespace, selectorOf(budget))) == 0 {
		return verdict{state: "covers no pod"}
	}
	return verdict{"would block a drain", e.exhausted(budget, true)}
}
