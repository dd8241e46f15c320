// Package replicaset keeps the number of pods that a ReplicaSet or a ReplicationController asks for.
package replicaset

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/desk"
	"github.com/proa-run/proa/internal/controller/ownership"
	"github.com/proa-run/proa/internal/controller/podcontrol"
	"github.com/proa-run/proa/internal/controller/podstate"
	"github.com/proa-run/proa/internal/controller/refusal"
	"github.com/proa-run/proa/internal/loop"
)

// Start starts the controller of ReplicaSets.
func Start(ctx context.Context, env *loop.Env) error {
	return start(ctx, env, dialect[*appsv1.ReplicaSet]{
		kind:      appsv1.SchemeGroupVersion.WithKind("ReplicaSet"),
		view:      func(rs *appsv1.ReplicaSet) *appsv1.ReplicaSet { return rs },
		setStatus: func(rs *appsv1.ReplicaSet, status appsv1.ReplicaSetStatus) { rs.Status = status },
	})
}

// dialect lets the controller treat a T as a ReplicaSet.
type dialect[T client.Object] struct {
	kind      schema.GroupVersionKind
	view      func(T) *appsv1.ReplicaSet
	setStatus func(T, appsv1.ReplicaSetStatus)
}

type controller[T client.Object] struct {
	dialect[T]
	env    *loop.Env
	queue  *loop.Loop[client.Key]
	sets   client.Typed[T]
	pods   client.Typed[*corev1.Pod]
	family *ownership.Family[T, *corev1.Pod]
	desk   desk.Desk[census, string]
}

func start[T client.Object](ctx context.Context, env *loop.Env, d dialect[T]) error {
	c := &controller[T]{dialect: d, env: env, sets: client.For[T](env.Client), pods: client.For[*corev1.Pod](env.Client)}
	c.family = ownership.New[T, *corev1.Pod](env, d.kind, func(set T) *metav1.LabelSelector { return d.view(set).Spec.Selector })
	c.queue = loop.New(ctx, env, c.sync)
	if err := c.family.WatchEach(ctx, c.queue.Add, c.podChanged); err != nil {
		return err
	}
	c.queue.Start(ctx, podcontrol.Workers)
	return nil
}

func (c *controller[T]) podChanged(set client.Key, pod *corev1.Pod) {
	c.desk.Note(set, pod.Name)
	c.queue.Add(set)
}

func (c *controller[T]) sync(ctx context.Context, key client.Key) error {
	count, changed := c.desk.Take(key)
	set, ok := c.family.Owner(key)
	if !ok {
		return nil
	}
	if err := c.family.Adopt(ctx, set); err != nil {
		return err
	}
	get := func(name string) *corev1.Pod {
		pod, _ := c.pods.Get(client.Key{Namespace: key.Namespace, Name: name})
		return pod
	}
	if count == nil || !count.amend(c.view(set), changed, get, c.env.Clock.Now()) {
		return c.resize(ctx, key, set)
	}
	c.desk.Put(key, count)
	c.queue.AddAt(key, count.due)
	return c.report(ctx, set, count.status)
}

// resize looks at all the pods of a set, and creates or deletes some.
func (c *controller[T]) resize(ctx context.Context, key client.Key, set T) error {
	pods, err := c.family.Keep(ctx, set, c.family.Children(set))
	if err != nil {
		return err
	}
	rs, now := c.view(set), c.env.Clock.Now()
	step := plan(rs, pods, func() map[string]int { return c.crowding(set) }, now)
	trouble, err := c.carryOut(ctx, set, step)
	// The status counts the pods as they are after the step. A Deployment relies on that: once a
	// set has observed its generation, no pod of it is still to appear or go uncounted.
	acted := step.create > 0 || len(step.remove) > 0
	if acted {
		pods = c.family.Children(set)
	}
	next, due := status(rs, pods, trouble, now), podstate.NextAvailable(pods, rs.Spec.MinReadySeconds, now)
	c.queue.AddAt(key, step.heldUntil)
	c.queue.AddAt(key, due)
	if !acted && next.Replicas == *rs.Spec.Replicas && len(pods) > 0 {
		c.desk.Put(key, newCensus(rs, pods, next, due))
	}
	return errors.Join(err, c.report(ctx, set, next))
}

func (c *controller[T]) carryOut(ctx context.Context, set T, step step) (trouble, error) {
	if !step.heldUntil.IsZero() {
		return trouble{reasonPodsKeepFailing, step.heldBecause}, nil
	}
	if err := podcontrol.Delete(ctx, c.env, set, step.remove); err != nil {
		return trouble{refusal.FailedDelete, err.Error()}, err
	}
	fresh := make([]*corev1.Pod, step.create)
	for i := range fresh {
		fresh[i] = podcontrol.New(set, c.kind, &c.view(set).Spec.Template)
	}
	if _, err := podcontrol.Create(ctx, c.env, set, fresh); err != nil {
		return trouble{refusal.FailedCreate, err.Error()}, err
	}
	return trouble{}, nil
}

func (c *controller[T]) report(ctx context.Context, set T, status appsv1.ReplicaSetStatus) error {
	updated := set.DeepCopyObject().(T)
	c.setStatus(updated, *status.DeepCopy())
	if equality.Semantic.DeepEqual(c.view(updated).Status, c.view(set).Status) {
		return nil
	}
	_, err := c.sets.UpdateStatus(ctx, updated)
	return err
}

// crowding counts, by node, the pods of set and of the other sets of its Deployment.
func (c *controller[T]) crowding(set T) map[string]int {
	parent := metav1.GetControllerOfNoCopy(set)
	if parent == nil {
		return nil
	}
	counts := map[string]int{}
	for _, sibling := range c.sets.List(client.Query{Namespace: set.GetNamespace(), Owner: parent.UID}) {
		for _, pod := range podstate.Filter(c.family.Children(sibling), podstate.Active) {
			counts[pod.Spec.NodeName]++
		}
	}
	return counts
}
