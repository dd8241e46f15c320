// Package rules holds the built-in filters and scores, under the names and with the arithmetic of
// upstream's plugins. Each rule words its own refusals.
package rules

import (
	"fmt"
	"slices"

	"github.com/proa-run/proa/internal/scheduling/model"
)

// MaxScore is the best score.
const MaxScore = 100

// Filter makes a rule ready for one pod. It returns nil if the rule has nothing to say to it.
type Filter func(c *model.Cluster, p *model.Pod) *Check

// Score rates the nodes that fit, from 0 to MaxScore: out[i] is for nodes[i]. It returns false if
// it has nothing to say to the pod.
type Score func(c *model.Cluster, p *model.Pod, nodes, out []int32) bool

// Check is a filter that is ready for one pod.
type Check struct {
	// Test reports whether the pod may go to a node, which can be a trial. If why is not nil, it
	// gets every reason against. Test only reads, so several may run at once.
	Test func(n *model.Node, why *Reasons) bool
	// Shape is set if the answer depends on one node alone. Such a check stays right as the cluster
	// changes; any other is right only until the next change.
	Shape model.Shape
	// Only, if not nil, names the only nodes that can pass.
	Only []string
	// Wakes says, for a check without a shape, which changes can turn a refusal around.
	Wakes Wakes
}

// Wakes holds a test for each kind of change that can matter.
type Wakes map[model.Kind]func(model.Change) bool

func always(model.Change) bool { return true }

// Reason is one way in which a node fails a rule.
type Reason struct {
	// Plugin is the rule's name.
	Plugin string
	// Cause is the same for all nodes that fail alike. Its words are upstream's, which tools look for.
	Cause string
	// Detail words the reason with the node's numbers. It must be called before the cluster changes.
	Detail func() string
	// Gap is how far the node is from passing, among those of one cause.
	Gap int64
	// Firm is set if no eviction from the node can help.
	Firm bool
	// Subject is what stands in the way, for those who look for a remedy: a resource's name, a
	// taint, a host port, a term, a topology key or a claim's name.
	Subject any
}

// Reasons collects reasons.
type Reasons []Reason

// Add adds a reason, and returns false for the Test that calls it to return.
func (r *Reasons) Add(reason Reason) bool {
	if r != nil {
		*r = append(*r, reason)
	}
	return false
}

// Says returns a Detail that is formatted only if someone asks.
func Says(format string, args ...any) func() string {
	return func() string { return fmt.Sprintf(format, args...) }
}

// Refuse returns a check that no node passes, because of the pod itself.
func Refuse(wakes Wakes, reasons ...Reason) *Check {
	return &Check{Wakes: wakes, Test: func(_ *model.Node, why *Reasons) bool {
		for _, reason := range reasons {
			reason.Firm = true
			why.Add(reason)
		}
		return false
	}}
}

// Passes is Test without the reasons.
func (c *Check) Passes(n *model.Node) bool { return c.Test(n, nil) }

// Plural words a number of things.
func Plural[N int | int32 | int64](n N, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}

// toPercent scales scores so that the highest becomes MaxScore.
func toPercent(scores []int32) {
	var most int32
	for _, score := range scores {
		most = max(most, score)
	}
	if most == 0 {
		return
	}
	for i, score := range scores {
		scores[i] = int32(MaxScore * int64(score) / int64(most))
	}
}

func one(counts bool) int32 {
	if counts {
		return 1
	}
	return 0
}

// Candidates narrows nodes, in place, to those that Only allows.
func (c *Check) Candidates(cluster *model.Cluster, nodes []int32) []int32 {
	if c.Only == nil {
		return nodes
	}
	var named []int32
	for _, name := range c.Only {
		if n := cluster.Node(name); n != nil {
			if _, among := slices.BinarySearch(nodes, n.Index); among {
				named = append(named, n.Index)
			}
		}
	}
	slices.Sort(named)
	return append(nodes[:0], slices.Compact(named)...)
}
