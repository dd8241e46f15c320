// Package autoscaler carries out HorizontalPodAutoscalers: it sizes a workload by what its pods
// use of CPU and memory.
package autoscaler

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/scale"
	"github.com/proa-run/proa/internal/controller/selection"
	"github.com/proa-run/proa/internal/loop"
	"github.com/proa-run/proa/internal/node/usage"
)

// period is the time between two looks at a target. Use is not an object, so it cannot be watched.
const period = 15 * time.Second

// Source knows the latest use of a pod, if its node reports any.
type Source interface {
	Pod(pod *corev1.Pod) (usage.PodSample, bool)
}

type controller struct {
	env         *loop.Env
	source      Source
	autoscalers client.Typed[*autoscaler]
	pods        client.Typed[*corev1.Pod]
	queue       *loop.Loop[client.Key]
	// selectors holds each autoscaler's target's selector, as last seen.
	selectors selection.Index

	mu        sync.Mutex
	histories map[client.Key]remembered
}

type remembered struct {
	uid types.UID
	*history
}

// New returns the controller.
func New(source Source) loop.Start {
	return func(ctx context.Context, env *loop.Env) error {
		c := &controller{
			env: env, source: source, autoscalers: client.For[*autoscaler](env.Client), pods: client.For[*corev1.Pod](env.Client),
			histories: map[client.Key]remembered{},
		}
		c.queue = loop.New(ctx, env, c.sync)
		if err := c.autoscalers.Watch(ctx, client.Query{}, c.changed); err != nil {
			return err
		}
		c.queue.Start(ctx, 4)
		return nil
	}
}

func (c *controller) changed(old, cur *autoscaler) {
	switch {
	case cur == nil:
		c.queue.Add(client.KeyOf(old))
	case old == nil || !equality.Semantic.DeepEqual(old.Spec, cur.Spec):
		c.queue.Add(client.KeyOf(cur))
	}
}

func (c *controller) sync(ctx context.Context, key client.Key) error {
	a, ok := c.autoscalers.Get(key)
	if !ok {
		c.forget(key)
		return nil
	}
	now := c.env.Clock.Now()
	c.queue.AddAt(key, now.Add(period))
	ref := a.Spec.ScaleTargetRef
	kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
	target, err := scale.Fetch(ctx, c.env.Client, kind, client.Key{Namespace: key.Namespace, Name: ref.Name})
	if err != nil {
		c.selectors.Set(key, nil)
		d := newDecision(a, now)
		d.fail(autoscalingv2.AbleToScale, trouble{"FailedGetScale", err})
		return c.report(ctx, a, d)
	}

	o := observed{replicas: target.Spec.Replicas, now: now}
	o.pods, o.unusable = c.measure(key, target.Status.Selector)
	h := c.historyOf(a, o)
	d := plan(a, o, h)
	if d.replicas == o.replicas {
		return c.report(ctx, a, d)
	}
	switch err := target.Resize(ctx, c.env.Client, d.replicas); {
	case apierrors.IsConflict(err):
		return err
	case err != nil:
		d.set(autoscalingv2.AbleToScale, corev1.ConditionFalse, "FailedUpdateScale", err.Error())
		d.warn(trouble{"FailedRescale", err})
	default:
		h.resized(d.replicas-o.replicas, now)
		message := fmt.Sprintf("Scaled from %d to %d: %s", o.replicas, d.replicas, d.why)
		d.status.LastScaleTime = new(metav1.NewTime(now))
		d.set(autoscalingv2.AbleToScale, corev1.ConditionTrue, "SucceededRescale", message)
		c.env.Record(ctx, a, loop.Event{Reason: "SuccessfulRescale", Message: message})
	}
	return c.report(ctx, a, d)
}

// measure samples the target's pods. It refuses pods that another autoscaler sizes too.
func (c *controller) measure(key client.Key, text string) ([]sampled, *trouble) {
	selector, err := labels.Parse(text)
	if err != nil || text == "" {
		c.selectors.Set(key, nil)
		return nil, &trouble{"InvalidSelector", errors.Join(fmt.Errorf("the target's scale has the selector %q, which names no pods", text), err)}
	}
	c.selectors.Set(key, selector)
	var pods []sampled
	for _, pod := range c.pods.List(client.Query{Namespace: key.Namespace, Labels: selector}) {
		if len(c.selectors.Selecting(pod)) > 1 {
			return nil, &trouble{"AmbiguousSelector", fmt.Errorf("pod %q also belongs to another autoscaler's target", pod.Name)}
		}
		one := sampled{Pod: pod}
		if sample, ok := c.source.Pod(pod); ok {
			one.sample = sample
		}
		pods = append(pods, one)
	}
	return pods, nil
}

// report tells of trouble only when the status changes, so that lasting trouble writes nothing.
// It outlasts a conflict, because planning again at once would scale twice in one period.
func (c *controller) report(ctx context.Context, a *autoscaler, d *decision) error {
	if equality.Semantic.DeepEqual(a.Status, d.status) {
		return nil
	}
	for _, warning := range d.warnings {
		c.env.Record(ctx, a, warning)
	}
	_, err := c.autoscalers.Edit(ctx, a, "status", func(a *autoscaler) { a.Status = *d.status.DeepCopy() })
	return err
}

func (c *controller) historyOf(a *autoscaler, o observed) *history {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := client.KeyOf(a)
	if c.histories[key].uid != a.UID {
		c.histories[key] = remembered{a.UID, &history{proposals: []mark{{o.now, o.replicas}}}}
	}
	return c.histories[key].history
}

func (c *controller) forget(key client.Key) {
	c.selectors.Set(key, nil)
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.histories, key)
}
