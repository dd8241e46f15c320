package explain

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/proa-run/proa/internal/scheduling/engine"
	"github.com/proa-run/proa/internal/scheduling/model"
	"github.com/proa-run/proa/internal/scheduling/rules"
)

func (sim *simulation) placeAll(arrivals []arrival) {
	slices.SortStableFunc(arrivals, func(a, b arrival) int {
		return cmp.Compare(corehelpers.PodPriority(b.pod), corehelpers.PodPriority(a.pod))
	})
	for _, next := range arrivals {
		sim.place(next)
	}
}

// place gives a pod a node if it can, by preemption if it must.
func (sim *simulation) place(next arrival) bool {
	var node *model.Node
	var a *engine.Attempt
	if sim.err = cmp.Or(sim.err, sim.ctx.Err()); sim.err == nil && next.refused == nil {
		if a, sim.err = sim.try(sim.ctx, next.pod); sim.err == nil {
			node, sim.err = sim.choose(a, next)
		}
	}
	if node == nil {
		sim.left = append(sim.left, next)
		return false
	}
	if a.Profile.BindsVolumes {
		sim.cluster.Promise(rules.Bindings(sim.cluster, a.Pod, node))
	}
	sim.cluster.Place(a.Pod, node.Name)
	fate := next.fate()
	fate.Node = node.Name
	sim.Placed = append(sim.Placed, fate)
	return true
}

func (sim *simulation) choose(a *engine.Attempt, next arrival) (*model.Node, error) {
	if len(a.Feasible) > 0 {
		ranking, err := a.Rank(false)
		if err != nil {
			return nil, err
		}
		return a.Best(ranking, sim.random), nil
	}
	way, _, err := a.Preempt()
	if way == nil {
		return nil, err
	}
	for _, victim := range way.Victims {
		sim.cluster.Remove(victim.Key())
		again := arrival{pod: unplaced(victim.Object), workload: ownerName(victim.Object), from: way.Node.Name}
		fate := again.fate()
		fate.Reason = "for " + next.workload
		// A pod that this question placed has not run yet: it only loses its place.
		i := slices.IndexFunc(sim.Placed, func(placed Fate) bool { return placed.Pod == fate.Pod })
		if i >= 0 {
			again.workload, again.from, sim.Placed = sim.Placed[i].Workload, sim.Placed[i].From, slices.Delete(sim.Placed, i, i+1)
		} else if !victim.Terminating() {
			sim.Preempted = append(sim.Preempted, fate)
		}
		if i >= 0 || !victim.Terminating() && metav1.GetControllerOfNoCopy(victim.Object) != nil {
			sim.left = append(sim.left, again)
		}
	}
	return way.Node, nil
}

// explainRest words why each pod that is left fits nowhere. The pods of one workload fail alike.
func (sim *simulation) explainRest() {
	known := map[string]Fate{}
	for _, next := range sim.left {
		fate, like := next.fate(), next.workload
		if p := model.NewPod(next.pod); len(p.Claims) > 0 || staysWithNode(p) {
			like = fate.Pod
		}
		if earlier, ok := known[like]; ok {
			fate.Reason, fate.Closest = earlier.Reason, earlier.Closest
		} else if next.refused != nil {
			fate.Reason = next.refused.Error()
		} else if a, err := sim.try(sim.ctx, next.pod); err == nil {
			fate.Reason, fate.Closest = a.Summary(), closest(a)
		}
		if known[like] = fate; next.waited {
			sim.StillPending = append(sim.StillPending, fate)
		} else {
			sim.Unplaced = append(sim.Unplaced, fate)
		}
	}
}

// closest words the numbers of the node with the fewest obstacles, of which as few as possible are firm.
func closest(a *engine.Attempt) string {
	groups := groupFailures(a)
	if len(groups) == 0 {
		return ""
	}
	soft := slices.IndexFunc(groups, func(g Group) bool {
		return !slices.ContainsFunc(g.Nodes[0].why, func(r rules.Reason) bool { return r.Firm })
	})
	f := groups[max(soft, 0)].Nodes[0]
	return f.Node + ": " + strings.Join(f.Reasons, "; ")
}
