// Package disruption works out how many pods each PodDisruptionBudget can spare, which is what the
// eviction subresource spends. It also withdraws the notice from pods that were to go but stayed.
package disruption

import (
	"context"
	"errors"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/podstate"
	"github.com/proa-run/proa/internal/controller/selection"
	"github.com/proa-run/proa/internal/loop"
)

type controller struct {
	env       *loop.Env
	budgets   client.Typed[*policyv1.PodDisruptionBudget]
	pods      client.Typed[*corev1.Pod]
	selectors selection.Index
	queue     *loop.Loop[client.Key]
	notices   *loop.Loop[client.Key]
}

// Start starts the controller.
func Start(ctx context.Context, env *loop.Env) error {
	c := &controller{env: env, budgets: client.For[*policyv1.PodDisruptionBudget](env.Client), pods: client.For[*corev1.Pod](env.Client)}
	c.queue, c.notices = loop.New(ctx, env, c.sync), loop.New(ctx, env, c.withdrawNotice)
	err := errors.Join(c.budgets.Watch(ctx, client.Query{}, c.budgetChanged), c.pods.Watch(ctx, client.Query{}, c.podChanged), c.watchWorkloads(ctx))
	if err != nil {
		return err
	}
	c.queue.Start(ctx, 2)
	c.notices.Start(ctx, 1)
	return nil
}

// selectorOf returns nil for a budget that selects no pod. An empty selector selects all.
func selectorOf(budget *policyv1.PodDisruptionBudget) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	if err != nil || budget.Spec.Selector == nil {
		return nil
	}
	return selector
}

func (c *controller) budgetChanged(old, cur *policyv1.PodDisruptionBudget) {
	if cur == nil {
		c.selectors.Set(client.KeyOf(old), nil)
		return
	}
	c.selectors.Set(client.KeyOf(cur), selectorOf(cur))
	c.queue.Add(client.KeyOf(cur))
}

func (c *controller) podChanged(old, cur *corev1.Pod) {
	if cur != nil && !noticeExpiry(cur).IsZero() {
		c.notices.Add(client.KeyOf(cur))
	}
	if old != nil && cur != nil && countsAlike(old, cur) {
		return
	}
	for _, pod := range []*corev1.Pod{old, cur} {
		if pod != nil {
			c.queueBudgetsOf(pod)
		}
	}
}

func countsAlike(a, b *corev1.Pod) bool {
	return podstate.Ready(a) == podstate.Ready(b) && (a.DeletionTimestamp == nil) == (b.DeletionTimestamp == nil) &&
		maps.Equal(a.Labels, b.Labels) && controllerUID(a) == controllerUID(b)
}

func (c *controller) queueBudgetsOf(pod metav1.Object) {
	for _, key := range c.selectors.Selecting(pod) {
		c.queue.Add(key)
	}
}

// sync reads the budget before the pods, and writes it at that version. So an eviction that was
// granted is either among its disrupted pods or makes the write conflict, and is never forgotten.
func (c *controller) sync(ctx context.Context, key client.Key) error {
	budget, ok := c.budgets.Get(key)
	if !ok {
		return nil
	}
	var pods []*corev1.Pod
	if selector := selectorOf(budget); selector != nil {
		pods = c.pods.List(client.Query{Namespace: key.Namespace, Labels: selector})
	}
	c.queue.Recounting(key, len(pods))
	o := plan(budget, pods, func(controller *metav1.OwnerReference) (workload, error) {
		return c.workloadOf(ctx, key.Namespace, controller)
	}, c.env.Clock.Now())
	c.queue.AddAt(key, o.recheck)
	if equality.Semantic.DeepEqual(o.status, budget.Status) {
		return o.err
	}
	updated := budget.DeepCopy()
	updated.Status = o.status
	if _, err := c.budgets.UpdateStatus(ctx, updated); err != nil {
		return err
	}
	c.explain(ctx, budget, len(pods), o)
	return o.err
}

func (c *controller) explain(ctx context.Context, budget *policyv1.PodDisruptionBudget, pods int, o outcome) {
	switch {
	case o.err != nil:
		c.env.Record(ctx, budget, loop.Event{Warning: true, Reason: "CalculateExpectedPodCountFailed", Message: o.err.Error()})
	case pods == 0:
		c.env.Record(ctx, budget, loop.Event{Reason: "NoPods", Message: "The selector matches no pod"})
	case o.unmanaged > 0:
		c.env.Record(ctx, budget, loop.Event{Warning: true, Reason: "UnmanagedPods",
			Message: "Pods without a controller are not among the expected pods; to protect them, give minAvailable as a whole number"})
	}
	for _, pod := range o.spared {
		c.env.Record(ctx, pod, loop.Event{Warning: true, Reason: "NotDeleted",
			Message: fmt.Sprintf("Budget %s granted the pod's eviction, but it was not deleted within %s", budget.Name, evictionTimeout)})
	}
}
