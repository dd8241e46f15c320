package model

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Node is a node and the pods on it.
type Node struct {
	Allocatable, Requested, Weight Resources
	MaxPods                        int64
	Pods                           []*Pod
	// Index is the node's place in every slice that has an element for each node.
	Index int32
	Name  string
	// Object is nil while pods name a node that does not exist.
	Object *corev1.Node
	// Nominees are the waiting pods for which room is held here.
	Nominees []*Pod

	// added and removed say how a trial differs from the real node.
	added, removed []*Pod
	trial          bool
}

func (n *Node) count(p *Pod, sign int64) {
	n.Requested.shift(&p.Requests, sign)
	n.Weight.shift(&p.Weight, sign)
	if sign > 0 {
		n.Pods = append(n.Pods, p)
	} else {
		n.Pods, _ = without(n.Pods, p)
	}
}

// without takes p out of a list whose order does not matter.
func without(pods []*Pod, p *Pod) (rest []*Pod, found bool) {
	for i, last := len(pods)-1, len(pods)-1; i >= 0; i-- {
		if pods[i] == p {
			pods[i], pods[last] = pods[last], nil
			return pods[:last], true
		}
	}
	return pods, false
}

// Trial returns a copy of the node on which pods can come and go, and the cluster stay as it is.
func (n *Node) Trial() *Node {
	t := *n
	t.Requested, t.Weight, t.trial = n.Requested.clone(), n.Weight.clone(), true
	t.Pods, t.added, t.removed = slices.Clone(n.Pods), slices.Clone(n.added), slices.Clone(n.removed)
	return &t
}

// IsTrial reports whether the node came from Trial.
func (n *Node) IsTrial() bool { return n.trial }

// Add puts a pod on a trial.
func (n *Node) Add(p *Pod) {
	n.count(p, 1)
	var back bool
	if n.removed, back = without(n.removed, p); !back {
		n.added = append(n.added, p)
	}
}

// Remove takes a pod off a trial.
func (n *Node) Remove(p *Pod) {
	n.count(p, -1)
	var visitor bool
	if n.added, visitor = without(n.added, p); !visitor {
		n.removed = append(n.removed, p)
	}
}

// Shift returns by how much a trial changes a sum over the node's pods.
func (n *Node) Shift(worth func(*Pod) int32) (shift int32) {
	for _, p := range n.added {
		shift += worth(p)
	}
	for _, p := range n.removed {
		shift -= worth(p)
	}
	return shift
}

// Holding returns the node as p must see it: with the nominees that are at least as important.
// If there are none, that is n itself.
func (n *Node) Holding(p *Pod) *Node {
	held := n
	for _, nominee := range n.Nominees {
		if nominee.Priority >= p.Priority && nominee.Key() != p.Key() {
			if held == n {
				held = n.Trial()
			}
			held.Add(nominee)
		}
	}
	return held
}

// Below returns the node's pods of a lower priority.
func (n *Node) Below(priority int32) []*Pod {
	var lower []*Pod
	for _, p := range n.Pods {
		if p.Priority < priority {
			lower = append(lower, p)
		}
	}
	return lower
}

// Without returns a trial from which some pods are gone.
func (n *Node) Without(pods []*Pod) *Node {
	t := n.Trial()
	for _, p := range slices.Backward(pods) {
		t.Remove(p)
	}
	return t
}
