package engine

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	protocol "k8s.io/kube-scheduler/extender/v1"

	"github.com/proa-run/proa/internal/scheduling/extender"
	"github.com/proa-run/proa/internal/scheduling/model"
	"github.com/proa-run/proa/internal/scheduling/rules"
)

// thoroughUpTo is how many nodes are weighed in full. After them, a node is skipped if it could
// win only by the age of its victims.
const thoroughUpTo = 100

// Preemption is a way to make room on one node.
type Preemption struct {
	Node *model.Node
	// Victims has the most important first.
	Victims []*model.Pod
	// Violations is how many of them a disruption budget would have kept.
	Violations int
}

// Clearing returns the node that is held for the pod, if less important pods are still leaving it.
func (a *Attempt) Clearing() *model.Node {
	n := a.Cluster.Node(a.Cluster.Nomination(a.Pod.Key()))
	if n == nil || a.firm(n) || !slices.ContainsFunc(n.Below(a.Pod.Priority), (*model.Pod).Terminating) {
		return nil
	}
	return n
}

func (a *Attempt) firm(n *model.Node) bool {
	return slices.ContainsFunc(a.firstReasons(n, nil), func(r rules.Reason) bool { return r.Firm })
}

// Preempt returns the least harmful way to make room, or says why there is none.
func (a *Attempt) Preempt() (best *Preemption, whyNot string, err error) {
	switch priority := a.Pod.Priority; {
	case !a.Profile.Preempts:
		return nil, "it is switched off", nil
	case !a.Pod.MayPreempt():
		return nil, "the pod's preemptionPolicy is Never", nil
	case !a.Cluster.HasBelow(priority):
		return nil, fmt.Sprintf("no pod has a priority below %d", priority), nil
	}
	judges := slices.DeleteFunc(slices.Clone(a.Profile.Extenders), func(e *extender.Extender) bool {
		return e.PreemptVerb == "" || !e.Interested(a.Pod.Object)
	})
	var ways []*Preemption
	for _, index := range a.Cluster.Live() {
		n := a.Cluster.Nodes[index]
		lower := n.Below(a.Pod.Priority)
		if len(lower) == 0 || len(judges) == 0 && len(ways) >= thoroughUpTo && best.beatsAnyOf(lower) || a.firm(n) {
			continue
		}
		if way := a.Clear(n, lower); way != nil {
			if ways = append(ways, way); best == nil || harm(way, best) < 0 {
				best = way
			}
		}
	}
	if len(ways) == 0 || a.failure != nil {
		return nil, fmt.Sprintf("no node would fit even without its pods of a priority below %d", a.Pod.Priority), a.failure
	}
	for _, judge := range judges {
		judged, err := a.offer(judge, ways)
		switch {
		case err != nil && judge.Ignorable:
			a.Skipped = append(a.Skipped, err)
		case err != nil:
			return nil, "", err
		case len(judged) == 0:
			return nil, judge.Name + " accepts no victims", nil
		default:
			ways = judged
		}
	}
	return slices.MinFunc(ways, harm), "", nil
}

// beatsAnyOf reports whether no choice among some pods can do less harm, their age aside.
func (p *Preemption) beatsAnyOf(pods []*model.Pod) bool {
	least := slices.MinFunc(pods, func(a, b *model.Pod) int { return cmp.Compare(a.Priority, b.Priority) }).Priority
	top := p.Victims[0].Priority
	return p.Violations == 0 && (top < least || top == least && len(p.Victims) == 1)
}

// Clear returns those of some pods, which it sorts, that must leave a node for this one to fit, or
// nil if that does not help. It takes them all off, and lets as many as possible come back: first
// those that a budget protects, and then the most important.
func (a *Attempt) Clear(n *model.Node, pods []*model.Pod) *Preemption {
	trial := n.Without(pods)
	if !a.Fits(trial) {
		return nil
	}
	slices.SortFunc(pods, byImportance)
	protected, others := a.splitByBudget(pods)
	way := &Preemption{Node: n}
	for i, p := range slices.Concat(protected, others) {
		if trial.Add(p); a.Fits(trial) {
			continue
		}
		trial.Remove(p)
		if way.Victims = append(way.Victims, p); i < len(protected) {
			way.Violations++
		}
	}
	if len(way.Victims) == 0 {
		return nil
	}
	slices.SortFunc(way.Victims, byImportance)
	return way
}

// splitByBudget spends what budgets can spare on the least important pods, which go first.
func (a *Attempt) splitByBudget(pods []*model.Pod) (protected, others []*model.Pod) {
	spent := map[*model.Budget]int32{}
	for _, p := range slices.Backward(pods) {
		violates := false
		for _, budget := range a.Cluster.Budgets(p) {
			if _, counted := budget.Object.Status.DisruptedPods[p.Object.Name]; !counted && !p.Terminating() {
				spent[budget]++
				violates = violates || spent[budget] > budget.Object.Status.DisruptionsAllowed
			}
		}
		if violates {
			protected = append(protected, p)
		} else {
			others = append(others, p)
		}
	}
	slices.Reverse(protected)
	slices.Reverse(others)
	return protected, others
}

// started takes a pod that has not started for the youngest.
func started(p *model.Pod) time.Time {
	if at := p.Object.Status.StartTime; at != nil {
		return at.Time
	}
	return time.Unix(math.MaxInt32<<8, 0)
}

// byImportance puts the higher priority first, and then the pod that has run longer.
func byImportance(a, b *model.Pod) int {
	leaving := func(p *model.Pod) int {
		if p.Terminating() {
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), leaving(a)-leaving(b), started(a).Compare(started(b)), cmp.Compare(a.Object.Name, b.Object.Name))
}

// harm orders ways by budgets broken, the most important victim, the victims' priorities together,
// their number, and at last how long the most important has run.
func harm(a, b *Preemption) int {
	// Each victim adds to the sum, also one with a negative priority.
	sum := func(p *Preemption) (total int64) {
		for _, victim := range p.Victims {
			total += int64(victim.Priority) - math.MinInt32
		}
		return total
	}
	return cmp.Or(a.Violations-b.Violations, cmp.Compare(a.Victims[0].Priority, b.Victims[0].Priority), cmp.Compare(sum(a), sum(b)),
		len(a.Victims)-len(b.Victims), started(b.Victims[0]).Compare(started(a.Victims[0])))
}

// offer lets an extender strike out ways, and change their victims.
func (a *Attempt) offer(judge *extender.Extender, ways []*Preemption) (judged []*Preemption, err error) {
	offered := map[string]*protocol.Victims{}
	for _, way := range ways {
		victims := &protocol.Victims{NumPDBViolations: int64(way.Violations)}
		for _, p := range way.Victims {
			victims.Pods = append(victims.Pods, p.Object)
		}
		offered[way.Node.Name] = victims
	}
	wanted, err := judge.Preempt(a.ctx, a.Pod.Object, offered)
	for _, way := range ways {
		victims := wanted[way.Node.Name]
		if victims == nil || len(victims.Pods) == 0 {
			continue
		}
		next, lower := &Preemption{Node: way.Node, Violations: int(victims.NumPDBViolations)}, way.Node.Below(a.Pod.Priority)
		for _, named := range victims.Pods {
			i := slices.IndexFunc(lower, func(p *model.Pod) bool { return string(p.Object.UID) == named.UID })
			if i < 0 {
				return nil, fmt.Errorf("%s wants the victim %q, which is no less important pod on %s", judge.Name, named.UID, way.Node.Name)
			}
			next.Victims, lower = append(next.Victims, lower[i]), slices.Delete(lower, i, i+1)
		}
		// Nobody is evicted for nothing.
		if a.Fits(way.Node.Without(next.Victims)) {
			slices.SortFunc(next.Victims, byImportance)
			judged = append(judged, next)
		}
	}
	return judged, err
}
