package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/scheduling/model"
)

const (
	// triedGroups is for how many groups of nodes a remedy is looked for.
	triedGroups = 8
	maxRemedies = 4
)

// Remedy is changes that, made together, let a pod fit. It has been tried on the copy.
type Remedy struct {
	Changes []string `json:"changes"`
	// Node is one where the pod then fits.
	Node string `json:"node"`

	size int
}

// remedies looks for the smallest changes, of the pod or of the cluster.
func (s *Snapshot) remedies(ctx context.Context, pod *corev1.Pod, groups []Group, raisePriority bool) (found []Remedy, err error) {
	keep := func(r *Remedy, failed error) {
		if err = cmp.Or(err, failed); r != nil && !slices.ContainsFunc(found, func(other Remedy) bool { return slices.Equal(other.Changes, r.Changes) }) {
			found = append(found, *r)
		}
	}
	groups = groups[:min(len(groups), triedGroups)]
	for _, group := range groups {
		keep(s.mend(ctx, pod, group.Nodes[0], false))
	}
	if raisePriority {
		keep(s.outrank(ctx, pod))
	}
	for _, group := range groups {
		keep(s.mend(ctx, pod, group.Nodes[0], true))
	}
	for _, group := range groups {
		before := len(found)
		if keep(s.addLike(ctx, pod, group.Nodes[0].node)); len(found) > before {
			break
		}
	}
	slices.SortStableFunc(found, func(a, b Remedy) int { return a.size - b.size })
	return found[:min(len(found), maxRemedies)], err
}

// mend removes each obstacle on one node. With move, other pods give way where that can help, and
// the pod stays as it is in those respects.
func (s *Snapshot) mend(ctx context.Context, pod *corev1.Pod, f Failure, move bool) (*Remedy, error) {
	r, node := &Remedy{Node: f.Node}, f.node.Object
	edited := edit{pod: pod.DeepCopy(), node: node.DeepCopy()}
	for _, reason := range f.why {
		if move && !reason.Firm {
			continue
		}
		if change := edited.remove(reason, f.node); change != "" && !slices.Contains(r.Changes, change) {
			r.Changes = append(r.Changes, change)
		}
	}
	s.cluster.Set(edited.node)
	defer s.cluster.Set(node)
	a, err := s.try(ctx, edited.pod)
	if err != nil {
		return nil, err
	}
	if r.size = len(r.Changes); a.Fits(f.node) {
		return r, nil
	}
	if !move {
		return nil, nil
	}
	way := a.Clear(f.node, slices.DeleteFunc(slices.Clone(f.node.Pods), staysWithNode))
	if way == nil {
		return nil, nil
	}
	r.Changes, r.size = append(r.Changes, fmt.Sprintf("move %s off %s", podNames(way.Victims), f.Node)), r.size+len(way.Victims)
	return r, nil
}

// outrank finds the least PriorityClass with which the pod could preempt.
func (s *Snapshot) outrank(ctx context.Context, pod *corev1.Pod) (*Remedy, error) {
	const highestForUsers = 1_000_000_000
	classes := slices.SortedFunc(slices.Values(s.objects[classesResource]), func(a, b client.Object) int {
		return cmp.Compare(a.(*schedulingv1.PriorityClass).Value, b.(*schedulingv1.PriorityClass).Value)
	})
	for _, obj := range classes {
		class, raised := obj.(*schedulingv1.PriorityClass), pod.DeepCopy()
		if class.Value > highestForUsers || !s.cluster.HasBelow(class.Value) {
			continue
		}
		raised.Spec.Priority, raised.Spec.PreemptionPolicy = &class.Value, class.PreemptionPolicy
		a, err := s.try(ctx, raised)
		if err != nil {
			return nil, err
		}
		if way, _, err := a.Preempt(); err != nil {
			return nil, err
		} else if way != nil {
			change := fmt.Sprintf("set priorityClassName: %s, which preempts %s", class.Name, podNames(way.Victims))
			return &Remedy{Changes: []string{change}, Node: way.Node.Name, size: len(way.Victims)}, nil
		}
	}
	return nil, nil
}

// addLike tries one more node of a kind, with the pods that DaemonSets would give it.
func (s *Snapshot) addLike(ctx context.Context, pod *corev1.Pod, like *model.Node) (*Remedy, error) {
	node := s.newNode(like.Object)
	s.cluster.Set(node)
	defer s.cluster.Delete(node)
	for _, daemon := range s.daemonsFor(node) {
		s.cluster.Place(model.NewPod(daemon.pod), node.Name)
		defer s.cluster.Remove(client.KeyOf(daemon.pod))
	}
	a, err := s.try(ctx, pod)
	if err != nil || !a.Fits(s.cluster.Node(node.Name)) {
		return nil, err
	}
	return &Remedy{Changes: []string{"add a node like " + like.Name}, Node: "the new node", size: 1}, nil
}
