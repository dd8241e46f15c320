package engine

import (
	"slices"

	"github.com/proa-run/proa/internal/scheduling/model"
	"github.com/proa-run/proa/internal/scheduling/rules"
)

// Hope is what a failed attempt leaves behind: the means to tell, at little cost, whether a change
// of the cluster could turn it around.
type Hope struct {
	// Opaque is set if a plugin or an extender refused a node, for reasons that the model lacks.
	Opaque bool

	cluster           *model.Cluster
	pod               *model.Pod
	crowded, preempts bool
	// local are the checks that read one node, and wide the wishes of those that read more.
	local []*rules.Check
	wide  []rules.Wakes
}

// Hope returns what outlives the attempt.
func (a *Attempt) Hope() *Hope {
	h := &Hope{cluster: a.Cluster, pod: a.Pod, crowded: a.crowded, preempts: a.Profile.Preempts && a.Pod.MayPreempt(), Opaque: len(a.refusals) > 0}
	for _, c := range a.checks {
		switch {
		case c.theirs:
			h.Opaque = true
		case c.Shape.Scope == model.Uncached:
			h.wide = append(h.wide, c.Wakes)
		default:
			h.local = append(h.local, c.Check)
		}
	}
	return h
}

// Minds reports whether any change of a kind could matter.
func (h *Hope) Minds(kind model.Kind) bool {
	return kind == model.NodeChanged || kind == model.NodeGone || kind == model.PodLeft && (h.crowded || h.Opaque) || kind == model.NodeNoted && h.Opaque ||
		slices.ContainsFunc(h.wide, func(w rules.Wakes) bool { return w[kind] != nil })
}

// Local reports whether Opens is all that there is to ask about a node.
func (h *Hope) Local() bool { return len(h.wide) == 0 && !h.Opaque }

// Helps reports whether a change could let the pod fit.
func (h *Hope) Helps(change model.Change) bool {
	if slices.ContainsFunc(h.wide, func(w rules.Wakes) bool { return w[change.Kind] != nil && w[change.Kind](change) }) {
		return true
	}
	switch change.Kind {
	case model.NodeChanged:
		return h.Opens(change.Node)
	case model.PodLeft:
		return (h.crowded || h.Opaque) && h.Opens(change.Node)
	}
	return h.Opaque && (change.Kind == model.NodeNoted || change.Kind == model.NodeGone)
}

// Opens reports whether a node now passes the checks that read only it, or would after a preemption.
func (h *Hope) Opens(n *model.Node) bool {
	if n.Object == nil {
		return false
	}
	passes := func(n *model.Node) bool {
		held := n.Holding(h.pod)
		return !slices.ContainsFunc(h.local, func(c *rules.Check) bool { return !c.Test(held, nil) })
	}
	return passes(n) || h.preempts && h.cluster.HasBelow(h.pod.Priority) && passes(n.Without(n.Below(h.pod.Priority)))
}
