package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/proa-run/proa/internal/scheduling/model"
	"github.com/proa-run/proa/internal/scheduling/rules"
)

// namedCauses bounds a summary, since a taint or an extender can word each node's cause differently.
const namedCauses = 10

// Reasons returns every way in which a node fails.
func (a *Attempt) Reasons(n *model.Node) rules.Reasons { return a.reasons(n, nil, true) }

// firstReasons appends those of the first rule that a node fails.
func (a *Attempt) firstReasons(n *model.Node, why rules.Reasons) rules.Reasons {
	return a.reasons(n, why, false)
}

func (a *Attempt) reasons(n *model.Node, why rules.Reasons, all bool) rules.Reasons {
	if refusal, ok := a.refusals[n.Index]; ok {
		return append(why, refusal)
	}
	for _, state := range slices.Compact([]*model.Node{n.Holding(a.Pod), n}) {
		for _, c := range a.checks {
			before := len(why)
			c.Test(state, &why)
			for i := before; i < len(why); i++ {
				why[i].Plugin = c.name
			}
			if len(why) > 0 && !all {
				return why
			}
		}
		if len(why) > 0 {
			break
		}
	}
	return why
}

// Causes counts the nodes by the causes of the first rule that each fails.
func (a *Attempt) Causes() map[string]int {
	counts := map[string]int{}
	var why rules.Reasons
	for _, index := range a.Cluster.Live() {
		why = a.firstReasons(a.Cluster.Nodes[index], why[:0])
		for i, reason := range why {
			if !slices.ContainsFunc(why[:i], func(r rules.Reason) bool { return r.Cause == reason.Cause }) {
				counts[reason.Cause]++
			}
		}
	}
	return counts
}

// Summary words in one line, of upstream's form, why no node fits.
func (a *Attempt) Summary() string {
	nodes, counts := len(a.Cluster.Live()), a.Causes()
	if nodes == 0 {
		return "no nodes available to schedule pods"
	}
	causes := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	var parts []string
	for _, cause := range causes[:min(len(causes), namedCauses)] {
		parts = append(parts, fmt.Sprintf("%d %s", counts[cause], cause))
	}
	if slices.Sort(parts); len(causes) > namedCauses {
		parts = append(parts, "and "+rules.Plural(len(causes)-namedCauses, "other cause"))
	}
	return fmt.Sprintf("0/%d nodes are available: %s.", nodes, strings.Join(parts, ", "))
}
