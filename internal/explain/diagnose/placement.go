package diagnose

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/controller/podstate"
	"github.com/proa-run/proa/internal/explain"
	"github.com/proa-run/proa/internal/scheduling/rules"
)

// unplaced explains a pod without a node.
func (e *exam) unplaced(pod *corev1.Pod) []*Cause {
	if gates := pod.Spec.SchedulingGates; len(gates) > 0 {
		return alone(podFault("SchedulingGate", pod, "", "waits for its scheduling gate %s", gates[0].Name).
			then("Look at the controller that should remove the gate, or remove it from spec.schedulingGates."))
	}
	if causes := e.claimsOf(pod); causes != nil {
		return causes
	}
	refusal := podstate.Condition(pod, corev1.PodScheduled)
	if refusal == nil {
		ours := pod.Spec.SchedulerName == corev1.DefaultSchedulerName
		return alone(podFault("NoScheduler", pod, "", "has not been looked at by its scheduler, %s", pod.Spec.SchedulerName).
			benign(ours && e.recent(pod.CreationTimestamp)).then("See that this scheduler runs, or leave schedulerName out."))
	}
	if causes := e.noNodeIsReady(); causes != nil {
		return causes
	}
	c := podFault("Unschedulable", pod, "", "fits no node").quoting(refusal.Message)
	c.Next = []string{fmt.Sprintf("`proa why %s` shows what each node lacks.", RefOf(pod).args())}
	c.deepen = func(c *Cause) {
		if why := e.placement(pod); why != nil {
			summarise(c, why)
		}
	}
	return alone(c)
}

// noNodeIsReady returns the nodes' causes, if their being unready is what keeps a pod off every one.
func (e *exam) noNodeIsReady() (causes []*Cause) {
	shut := func(t corev1.Taint) bool {
		return t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable
	}
	for _, obj := range e.index(resourceOf[*corev1.Node](), "").all {
		node := obj.(*corev1.Node)
		if !slices.ContainsFunc(node.Spec.Taints, shut) {
			return nil
		}
		causes = append(causes, alone(e.unready(node))...)
	}
	return causes
}

// summarise puts the scheduler's numbers, and the changes that it has tried, into a cause.
func summarise(c *Cause, why *explain.Why) {
	const shown = 3
	if why.Nodes == 0 {
		c.Says, c.Evidence, c.Next = "fits no node, as the cluster has none", nil, []string{"Add a node: `proa up` runs one, and `proa agent` joins a machine."}
	}
	if why.Fit > 0 || why.Nodes == 0 {
		return
	}
	c.Says, c.Evidence = "fits 0 of "+rules.Plural(why.Nodes, "node"), nil
	for _, group := range why.Groups[:min(len(why.Groups), shown)] {
		who := group.Nodes[0].Node
		if len(group.Nodes) > 1 {
			who += fmt.Sprintf(" (and %d more)", len(group.Nodes)-1)
		}
		c.quoting(who + ": " + strings.Join(group.Nodes[0].Reasons, "; "))
	}
	closer := c.Next
	c.Next = nil
	for _, r := range why.Remedies[:min(len(why.Remedies), shown)] {
		change := strings.Join(r.Changes, ", and ")
		c.then("%s%s (then on %s).", strings.ToUpper(change[:1]), change[1:], r.Node)
	}
	c.Next = append(c.Next, closer...)
}

// placement returns the scheduler's view of a pod, or nil if too little of the cluster can be read.
func (e *exam) placement(pod *corev1.Pod) *explain.Why {
	if why := e.placements[pod.UID]; why != nil {
		return why
	}
	snapshot, err := e.snapshot()
	if e.note(err, "list", "nodes", ""); err != nil {
		return nil
	}
	why, err := snapshot.Why(e.ctx, pod)
	if e.note(err, "try", "the scheduler's rules", pod.Namespace); err != nil {
		return nil
	}
	e.placements[pod.UID] = why
	return why
}
