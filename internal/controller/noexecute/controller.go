// Package noexecute evicts a pod from a node with a NoExecute taint, once its toleration has run
// out. No toleration counts from before this controller started, so a restart cuts none short.
package noexecute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/podstate"
	"github.com/proa-run/proa/internal/loop"
)

type controller struct {
	env     *loop.Env
	nodes   client.Typed[*corev1.Node]
	pods    client.Typed[*corev1.Pod]
	queue   *loop.Loop[client.Key]
	started time.Time

	mu sync.Mutex
	// tainted has an entry for each node with NoExecute taints.
	tainted map[string][]timedTaint
	// arrived holds when pods came to a node that was already tainted.
	arrived map[types.UID]time.Time
}

// Start starts the controller.
func Start(ctx context.Context, env *loop.Env) error {
	c := &controller{
		env: env, nodes: client.For[*corev1.Node](env.Client), pods: client.For[*corev1.Pod](env.Client),
		started: env.Clock.Now(), tainted: map[string][]timedTaint{}, arrived: map[types.UID]time.Time{},
	}
	c.queue = loop.New(ctx, env, c.sync)
	if err := errors.Join(c.nodes.Watch(ctx, client.Query{}, c.nodeChanged), c.pods.Watch(ctx, client.Query{}, c.podChanged)); err != nil {
		return err
	}
	c.queue.Start(ctx, 8)
	return nil
}

func (c *controller) nodeChanged(old, cur *corev1.Node) {
	if old != nil && cur != nil && equality.Semantic.DeepEqual(old.Spec.Taints, cur.Spec.Taints) {
		return
	}
	name := cmp.Or(cur, old).Name
	c.mu.Lock()
	defer c.mu.Unlock()
	var taints []timedTaint
	if cur != nil {
		taints = retime(c.tainted[name], cur.Spec.Taints, c.started, c.env.Clock.Now())
	}
	if len(taints) == 0 {
		delete(c.tainted, name)
		return
	}
	c.tainted[name] = taints
	for _, pod := range c.pods.List(client.OnNode(name)) {
		c.queue.Add(client.KeyOf(pod))
	}
}

func (c *controller) podChanged(old, cur *corev1.Pod) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cur == nil {
		delete(c.arrived, old.UID)
		return
	}
	if c.tainted[cur.Spec.NodeName] == nil {
		return
	}
	if old == nil || old.Spec.NodeName == "" {
		c.arrived[cur.UID] = c.env.Clock.Now()
	}
	c.queue.Add(client.KeyOf(cur))
}

func (c *controller) sync(ctx context.Context, key client.Key) error {
	pod, ok := c.pods.Get(key)
	if !ok || pod.DeletionTimestamp != nil {
		return nil
	}
	node, ok := c.nodes.Get(client.Key{Name: pod.Spec.NodeName})
	if !ok {
		return nil
	}
	now := c.env.Clock.Now()
	c.mu.Lock()
	// The node may be newer than the watch has told: a taint that has just gone evicts nobody.
	at, taint := deadline(pod, retime(c.tainted[node.Name], node.Spec.Taints, c.started, now), c.arrived[pod.UID])
	c.mu.Unlock()
	if at.IsZero() || now.Before(at) {
		c.queue.AddAt(key, at)
		return nil
	}

	message := fmt.Sprintf("The pod must leave node %s, which has the taint %s", node.Name, taint.ToString())
	marked := pod.DeepCopy()
	podstate.SetCondition(marked, corev1.DisruptionTarget, corev1.ConditionTrue, "DeletionByTaintManager", message, now)
	if _, err := c.pods.UpdateStatus(ctx, marked); err != nil {
		return err
	}
	event := loop.Event{Reason: "TaintManagerEviction", Message: message}
	err := c.pods.Delete(ctx, pod, metav1.DeleteOptions{})
	if err != nil {
		event.Warning, event.Message = true, fmt.Sprintf("%s, but cannot be deleted: %v", message, err)
	}
	c.env.Record(ctx, pod, event)
	return err
}
