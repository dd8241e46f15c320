// Package podgc deletes the pods that nothing else would: those that no node will ever end, and
// finished ones once there are too many.
package podgc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/podstate"
	"github.com/proa-run/proa/internal/controller/refusal"
	"github.com/proa-run/proa/internal/loop"
)

const (
	defaultKeep = 12500
	// sweepDelay lets one look at all finished pods serve for many that finish.
	sweepDelay = 20 * time.Second
)

// Config holds the controller's settings.
type Config struct {
	// KeepFinished is how many finished pods the cluster keeps. The default is 12,500.
	KeepFinished int
}

type controller struct {
	env   *loop.Env
	pods  client.Typed[*corev1.Pod]
	nodes client.Typed[*corev1.Node]

	keep     int
	finished atomic.Int64
	sweeps   *loop.Loop[struct{}]

	suspects *loop.Loop[client.Key]
	mu       sync.Mutex
	// homeless holds, for each pod whose node is missing, since when.
	homeless map[types.UID]time.Time
}

// Start starts the controller.
func (config Config) Start(ctx context.Context, env *loop.Env) error {
	c := &controller{
		env: env, pods: client.For[*corev1.Pod](env.Client), nodes: client.For[*corev1.Node](env.Client),
		keep: cmp.Or(config.KeepFinished, defaultKeep), homeless: map[types.UID]time.Time{},
	}
	c.sweeps, c.suspects = loop.New(ctx, env, c.sweep), loop.New(ctx, env, c.sync)
	if err := errors.Join(c.nodes.Watch(ctx, client.Query{}, c.nodeChanged), c.pods.Watch(ctx, client.Query{}, c.podChanged)); err != nil {
		return err
	}
	c.sweeps.Start(ctx, 1)
	c.suspects.Start(ctx, 4)
	return nil
}

func (c *controller) nodeChanged(old, cur *corev1.Node) {
	if old == nil || cur == nil || outOfService(cur) && !outOfService(old) {
		for _, pod := range c.pods.List(client.OnNode(cmp.Or(cur, old).Name)) {
			c.consider(pod)
		}
	}
}

func (c *controller) podChanged(old, cur *corev1.Pod) {
	switch was, is := old != nil && kept(old), cur != nil && kept(cur); {
	case was && !is:
		c.finished.Add(-1)
	case is && !was && c.finished.Add(1) > int64(c.keep):
		c.sweeps.AddAt(struct{}{}, c.env.Clock.Now().Add(sweepDelay))
	}
	if cur != nil {
		c.consider(cur)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.homeless, old.UID)
}

// kept reports whether a pod has finished and stays until somebody deletes it.
func kept(pod *corev1.Pod) bool { return podstate.Terminal(pod) && pod.DeletionTimestamp == nil }

func (c *controller) consider(pod *corev1.Pod) {
	if why, _ := c.judge(pod); why != none {
		c.suspects.Add(client.KeyOf(pod))
	}
}

// judge says why the pod is stranded, and from when it may be removed.
func (c *controller) judge(pod *corev1.Pod) (cause, time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	node, _ := c.nodes.Get(client.Key{Name: pod.Spec.NodeName})
	why := stranded(pod, node)
	if why != nodeMissing {
		delete(c.homeless, pod.UID)
		return why, time.Time{}
	}
	if _, noticed := c.homeless[pod.UID]; !noticed {
		c.homeless[pod.UID] = c.env.Clock.Now()
	}
	return why, c.homeless[pod.UID].Add(quarantine)
}

func (c *controller) sync(ctx context.Context, key client.Key) error {
	pod, ok := c.pods.Get(key)
	if !ok {
		return nil
	}
	why, from := c.judge(pod)
	now := c.env.Clock.Now()
	if why == none || now.Before(from) {
		c.suspects.AddAt(key, from)
		return nil
	}
	if why == nodeMissing {
		if _, err := c.nodes.Fetch(ctx, client.Key{Name: pod.Spec.NodeName}); !apierrors.IsNotFound(err) {
			return err
		}
	}
	if !podstate.Terminal(pod) {
		// Owners, such as a Job with its finalizer, wait for a final phase.
		failed := pod.DeepCopy()
		failed.Status.Phase = corev1.PodFailed
		if why == nodeMissing {
			podstate.SetCondition(failed, corev1.DisruptionTarget, corev1.ConditionTrue, "DeletionByPodGC",
				fmt.Sprintf("Node %s no longer exists", pod.Spec.NodeName), now)
		}
		if _, err := c.pods.UpdateStatus(ctx, failed); err != nil {
			return refusal.Explain(ctx, c.env, pod, refusal.FailedUpdate, "mark the stranded pod as failed", err)
		}
	}
	return c.remove(ctx, pod)
}

func (c *controller) sweep(ctx context.Context, _ struct{}) error {
	finished := slices.DeleteFunc(c.pods.List(client.Query{}), func(pod *corev1.Pod) bool { return !kept(pod) })
	var errs []error
	for _, pod := range surplus(finished, c.keep) {
		errs = append(errs, c.remove(ctx, pod))
	}
	return errors.Join(errs...)
}

func (c *controller) remove(ctx context.Context, pod *corev1.Pod) error {
	if ptr.Equal(pod.DeletionGracePeriodSeconds, new(int64(0))) {
		return nil // Only finalizers hold it.
	}
	err := c.pods.Delete(ctx, pod, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))})
	return refusal.Explain(ctx, c.env, pod, refusal.FailedDelete, "collect the pod", err)
}
