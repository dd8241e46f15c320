// Package nodehealth watches over nodes: it marks one that falls silent as Unknown, turns
// conditions and cordons into taints, and takes an ailing node's pods out of service. The package
// noexecute then evicts them.
package nodehealth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/podstate"
	"github.com/proa-run/proa/internal/controller/refusal"
	"github.com/proa-run/proa/internal/loop"
	"github.com/proa-run/proa/internal/nodestate"
)

// DefaultGracePeriod is how long a node may be silent, unless the Config says otherwise.
const DefaultGracePeriod = 40 * time.Second

const reasonNotReady = "NodeNotReady"

// Config holds the controller's settings.
type Config struct {
	// GracePeriod is how long a node may send no heartbeat before it is Unknown.
	GracePeriod time.Duration
}

type controller struct {
	env   *loop.Env
	grace time.Duration
	nodes client.Typed[*corev1.Node]
	pods  client.Typed[*corev1.Pod]
	queue *loop.Loop[string]

	mu     sync.Mutex
	pulses map[string]*pulse
	// lastHeard is the time of the last heartbeat of any node.
	lastHeard time.Time
	pacer     *pacer
	outages   map[string]*outage
}

// outage is the progress made with a node since it began to ail.
type outage struct{ podsMarked, hadTurn bool }

// Start starts the controller.
func (config Config) Start(ctx context.Context, env *loop.Env) error {
	if config.GracePeriod < 0 {
		return fmt.Errorf("the nodes' grace period is %s: it must be positive", config.GracePeriod)
	}
	grace := cmp.Or(config.GracePeriod, DefaultGracePeriod)
	c := &controller{
		env: env, grace: grace, nodes: client.For[*corev1.Node](env.Client), pods: client.For[*corev1.Pod](env.Client),
		pulses: map[string]*pulse{}, pacer: newPacer(grace), outages: map[string]*outage{},
	}
	c.queue = loop.New(ctx, env, c.sync)
	err := errors.Join(
		c.nodes.Watch(ctx, client.Query{}, c.nodeChanged),
		client.For[*coordinationv1.Lease](env.Client).Watch(ctx, client.Query{Namespace: corev1.NamespaceNodeLease}, c.leaseChanged),
	)
	if err != nil {
		return err
	}
	c.queue.Start(ctx, 8)
	return nil
}

func (c *controller) nodeChanged(old, cur *corev1.Node) {
	name := cmp.Or(cur, old).Name
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case cur == nil:
		delete(c.pulses, name)
	case old == nil || reported(old, cur):
		c.heard(name)
	}
	if cur == nil || !ailing(cur) {
		delete(c.outages, name)
	} else if c.outages[name] == nil {
		c.outages[name] = &outage{}
	}
	if c.pacer.observe(old, cur, c.env.Clock.Now()) {
		for other := range c.outages {
			c.queue.Add(other)
		}
	}
	c.queue.Add(name)
}

// reported tells a status that the node's agent wrote from one that this controller wrote.
func reported(old, cur *corev1.Node) bool {
	before, after := nodestate.Condition(old, corev1.NodeReady), nodestate.Condition(cur, corev1.NodeReady)
	return after.Status != corev1.ConditionUnknown && (before.Status != after.Status || !before.LastHeartbeatTime.Equal(&after.LastHeartbeatTime))
}

func (c *controller) leaseChanged(old, cur *coordinationv1.Lease) {
	if cur == nil || old != nil && old.Spec.RenewTime.Equal(cur.Spec.RenewTime) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pulses[cur.Name] != nil {
		c.heard(cur.Name)
	}
}

// heard queues nothing: the node's timer finds the newer pulse when it fires.
func (c *controller) heard(name string) {
	c.lastHeard = c.env.Clock.Now()
	c.pulses[name] = &pulse{seen: c.lastHeard}
}

func (c *controller) sync(ctx context.Context, name string) error {
	node, ok := c.nodes.Get(client.Key{Name: name})
	if !ok {
		return nil
	}
	now := c.env.Clock.Now()
	if readiness(node) != corev1.ConditionUnknown && c.silent(node, now) {
		// The write brings the node back here, to be tainted.
		_, err := c.nodes.UpdateStatus(ctx, markSilent(node, c.grace, now))
		return refusal.Explain(ctx, c.env, node, refusal.FailedUpdate, "mark the node as silent", err)
	}
	var err error
	if evict := c.mayEvict(node, now); !equality.Semantic.DeepEqual(planTaints(node, evict, now), node.Spec.Taints) {
		tainted := node.DeepCopy()
		tainted.Spec.Taints = planTaints(tainted, evict, now)
		_, err = c.nodes.Update(ctx, tainted)
	}
	return errors.Join(refusal.Explain(ctx, c.env, node, refusal.FailedUpdate, "set the node's taints", err), c.markPods(ctx, node, now))
}

// silent reports whether the node's grace has run out, and otherwise arranges the next check.
func (c *controller) silent(node *corev1.Node, now time.Time) bool {
	grace := c.grace
	if readiness(node) == "" {
		grace += grace / 2 // Its agent may still be starting.
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	p, ok := c.pulses[node.Name]
	if !ok {
		return false // The watch has yet to report the node, and then queues it.
	}
	v := p.check(grace, now, time.Now())
	c.queue.AddAt(node.Name, v.at)
	if v.after > 0 {
		time.AfterFunc(v.after, func() { c.queue.Add(node.Name) })
	}
	return v.silent
}

// mayEvict reports whether the node should have a NoExecute taint.
func (c *controller) mayEvict(node *corev1.Node, now time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	o, tainted := c.outages[node.Name], slices.ContainsFunc(node.Spec.Taints, evicts)
	switch {
	case o == nil:
		return tainted
	case c.pacer.cluster.dark():
		o.hadTurn = false
	case tainted || o.hadTurn:
		return true
	case now.Sub(c.lastHeard) > c.grace/2:
		// No node has spoken lately: this may be only the first of all to run out of grace.
		c.queue.AddAt(node.Name, now.Add(c.grace/8))
	default:
		var next time.Time
		o.hadTurn, next = c.pacer.turn(node, now)
		c.queue.AddAt(node.Name, next)
	}
	return o.hadTurn
}

// markPods takes an ailing node's pods out of their Services, once in an outage. Only the node's
// agent can know that they are ready again, and it says so when it returns.
func (c *controller) markPods(ctx context.Context, node *corev1.Node, now time.Time) error {
	c.mu.Lock()
	o := c.outages[node.Name]
	c.mu.Unlock()
	if o == nil || o.podsMarked || !ailing(node) {
		return nil
	}
	var errs []error
	message := fmt.Sprintf("Node %s is not ready", node.Name)
	for _, pod := range c.pods.List(client.OnNode(node.Name)) {
		if !podstate.Ready(pod) {
			continue
		}
		unready := pod.DeepCopy()
		podstate.SetCondition(unready, corev1.PodReady, corev1.ConditionFalse, reasonNotReady, message, now)
		if _, err := c.pods.UpdateStatus(ctx, unready); err == nil {
			c.env.Record(ctx, pod, loop.Event{Warning: true, Reason: reasonNotReady, Message: message})
		} else if !apierrors.IsNotFound(err) {
			errs = append(errs, err)
		}
	}
	if o.podsMarked = len(errs) == 0; o.podsMarked {
		c.env.Record(ctx, node, loop.Event{Reason: reasonNotReady, Message: message})
	}
	return errors.Join(errs...)
}
