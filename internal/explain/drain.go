package explain

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/controller/podstate"
	"github.com/proa-run/proa/internal/scheduling/model"
)

func (sim *simulation) cordon(targets []string) (nodes []*model.Node, err error) {
	seen := map[*model.Node]bool{}
	for _, target := range targets {
		named, err := sim.nodesNamed(target)
		if err != nil {
			return nil, err
		}
		for _, n := range named {
			if !seen[n] {
				cordoned := n.Object.DeepCopy()
				cordoned.Spec.Unschedulable, seen[n] = true, true
				sim.cluster.Set(cordoned)
				nodes, sim.Drained = append(nodes, n), append(sim.Drained, n.Name)
			}
		}
	}
	return nodes, nil
}

// drain evicts one pod at a time. A replacement that finds a node is taken to become ready, and
// gives its budget back what the eviction took. One that finds none leaves the budget spent.
func (sim *simulation) drain(nodes []*model.Node) {
	spent := map[*model.Budget]int32{}
	for _, n := range nodes {
		for _, p := range slices.SortedFunc(slices.Values(n.Pods), func(a, b *model.Pod) int { return cmp.Compare(a.Key().String(), b.Key().String()) }) {
			if staysWithNode(p) || p.Node() != n {
				continue
			}
			next := arrival{pod: unplaced(p.Object), workload: ownerName(p.Object), from: n.Name}
			fate, budgets := next.fate(), sim.cluster.Budgets(p)
			if fate.Reason = forbids(budgets, spent, p); fate.Reason != "" {
				sim.Blocked = append(sim.Blocked, fate)
				continue
			}
			if sim.cluster.Remove(p.Key()); p.Terminating() {
				continue
			}
			replaced := metav1.GetControllerOfNoCopy(p.Object) != nil
			if replaced {
				sim.addEphemeralClaims(next.pod)
				replaced = sim.place(next)
			} else {
				sim.Lost = append(sim.Lost, fate)
			}
			if !replaced && len(budgets) == 1 && podstate.Ready(p.Object) {
				spent[budgets[0]]++
			}
		}
	}
}

// forbids says why the eviction API would refuse, or "".
func forbids(budgets []*model.Budget, spent map[*model.Budget]int32, p *model.Pod) string {
	if len(budgets) == 0 || p.Terminating() || p.Object.Status.Phase == corev1.PodPending {
		return ""
	}
	budget := budgets[0].Object
	if len(budgets) > 1 {
		return fmt.Sprintf("both %s and %s cover it, and the API evicts no pod with two budgets", budget.Name, budgets[1].Object.Name)
	}
	healthy, desired := budget.Status.CurrentHealthy-spent[budgets[0]], budget.Status.DesiredHealthy
	if !podstate.Ready(p.Object) && (ptr.Deref(budget.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow || healthy >= desired && desired > 0) {
		return ""
	}
	if budget.Status.DisruptionsAllowed > spent[budgets[0]] {
		return ""
	}
	return fmt.Sprintf("the budget %s needs %d healthy pods, and has %d", budget.Name, desired, healthy)
}
