// Package engine makes one decision on a model of the cluster: which nodes fit a pod, which is
// best, and who would have to go if none fits. It changes nothing. The scheduler, `proa why` and
// `proa whatif` all decide with it.
package engine

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/scheduling/model"
	"github.com/proa-run/proa/internal/scheduling/profile"
	"github.com/proa-run/proa/internal/scheduling/rules"
	"github.com/proa-run/proa/scheduler/framework"
)

// Engine decides on one cluster. Its zero value with a Cluster is ready.
type Engine struct {
	Cluster *model.Cluster
	// Timed, while it is set, is told how long each plugin takes.
	Timed func(point, plugin string, took time.Duration)

	// Attempts share these, so each is valid only until the next.
	nodes, scores []int32
	totals        []int64
}

// Attempt is one pod held against the cluster. It is right until the cluster changes, or the
// engine makes another.
type Attempt struct {
	*Engine
	Profile *profile.Profile
	Pod     *model.Pod
	// Public is what users' plugins see.
	Public *framework.Attempt
	// Feasible holds the indexes of the nodes that fit, in rising order.
	Feasible []int32
	// Skipped holds the errors of extenders that the attempt went on without.
	Skipped []error

	ctx    context.Context
	checks []check
	// crowded is set if some node failed for want of room, which a pod's leaving may make.
	crowded bool
	// refusals holds the answers that are not asked for twice, by node index.
	refusals map[int32]rules.Reason

	mu      sync.Mutex
	failure error
}

type check struct {
	*rules.Check
	name string
	// theirs marks a user's plugin.
	theirs bool
}

// Try finds the nodes that fit a pod. An error is a plugin's or an extender's.
func (e *Engine) Try(ctx context.Context, p *profile.Profile, pod *model.Pod) (*Attempt, error) {
	a := &Attempt{Engine: e, Profile: p, Pod: pod, Public: &framework.Attempt{Pod: pod.Object}, ctx: ctx, refusals: map[int32]rules.Reason{}}
	for _, rule := range p.Filters {
		began := e.began()
		if c := rule.Plugin(e.Cluster, pod); c != nil {
			a.checks = append(a.checks, check{Check: c, name: rule.Name})
		}
		e.ended("PreFilter", rule.Name, began)
	}
	a.preparePlugins()
	// The node that was cleared for the pod comes first, even if another has become better.
	if held := e.Cluster.Node(e.Cluster.Nomination(pod.Key())); held != nil {
		a.filter(append(e.nodes[:0], held.Index))
	}
	if len(a.Feasible) == 0 && a.failure == nil {
		a.filter(append(e.nodes[:0], e.Cluster.Live()...))
	}
	return a, a.failure
}

func (a *Attempt) filter(nodes []int32) {
	a.nodes = nodes
	for _, c := range a.checks {
		nodes = c.Candidates(a.Cluster, nodes)
	}
	for _, c := range a.checks {
		began, before := a.began(), len(nodes)
		if c.theirs && c.Shape.Scope == model.Uncached {
			nodes = a.keepInParallel(c, nodes)
		} else {
			nodes = a.Cluster.Keep(c.Shape, nodes, c.Passes)
		}
		a.ended("Filter", c.name, began)
		a.crowded = a.crowded || len(nodes) < before && c.Shape.Scope == model.NodeAndPods
		if a.failure != nil {
			a.Cluster.Forget(c.Shape)
			return
		}
	}
	if a.Cluster.HasNominees() {
		nodes = slices.DeleteFunc(nodes, func(i int32) bool {
			n := a.Cluster.Nodes[i]
			taken := len(n.Nominees) > 0 && !a.passes(n.Holding(a.Pod))
			a.crowded = a.crowded || taken
			return taken
		})
	}
	a.Feasible = a.askExtenders(nodes)
}

func (a *Attempt) passes(n *model.Node) bool {
	for _, c := range a.checks {
		if !c.Test(n, nil) {
			return false
		}
	}
	return true
}

// Fits reports whether the pod passes every filter on a node, which may be a trial. It must do so
// both with the pods for which room is held there and without, as they may never come.
func (a *Attempt) Fits(n *model.Node) bool {
	held := n.Holding(a.Pod)
	return a.passes(held) && (held == n || a.passes(n))
}

func (a *Attempt) askExtenders(nodes []int32) []int32 {
	for _, e := range a.Profile.Extenders {
		if len(nodes) == 0 || e.FilterVerb == "" || !e.Interested(a.Pod.Object) {
			continue
		}
		refused, err := e.Filter(a.ctx, a.Pod.Object, a.objects(nodes))
		if err != nil && e.Ignorable {
			a.Skipped = append(a.Skipped, err)
		} else if err != nil {
			a.fail(err)
			return nil
		}
		nodes = slices.DeleteFunc(nodes, func(i int32) bool {
			refusal, out := refused[a.Cluster.Nodes[i].Name]
			if out {
				a.refusals[i] = rules.Reason{Plugin: e.Name, Cause: refusal.Reason, Firm: refusal.Firm, Detail: rules.Says("%s says: %s", e.Name, refusal.Reason)}
			}
			return out
		})
	}
	return nodes
}

func (a *Attempt) objects(nodes []int32) []*corev1.Node {
	objects := make([]*corev1.Node, len(nodes))
	for i, index := range nodes {
		objects[i] = a.Cluster.Nodes[index].Object
	}
	return objects
}

// fail keeps the attempt's first error. Several goroutines may call it.
func (a *Attempt) fail(err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.failure == nil {
		a.failure = err
	}
}

func (e *Engine) began() (now time.Time) {
	if e.Timed != nil {
		now = time.Now()
	}
	return now
}

func (e *Engine) ended(point, plugin string, began time.Time) {
	if e.Timed != nil {
		e.Timed(point, plugin, time.Since(began))
	}
}
