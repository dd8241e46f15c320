package model

import (
	"iter"

	corev1 "k8s.io/api/core/v1"
)

// Place puts a pod on a node, in place of any pod of its name, and ends its nomination.
func (c *Cluster) Place(p *Pod, node string) {
	key := p.Key()
	c.Remove(key)
	c.Nominate(p, "")
	p.node, c.pods[key] = c.slot(node), p
	c.count(p, 1)
	c.announce(Change{Kind: PodCame, Node: p.node, Pod: p})
}

// Remove takes a pod off its node, if it is on one.
func (c *Cluster) Remove(key Key) {
	p := c.pods[key]
	if p == nil {
		return
	}
	n := p.node
	delete(c.pods, key)
	c.count(p, -1)
	p.node = nil
	c.vacate(n)
	c.announce(Change{Kind: PodLeft, Node: n, Pod: p})
}

func (c *Cluster) count(p *Pod, sign int32) {
	p.node.count(p, int64(sign))
	c.columns.touch(p.node, NodeAndPods, len(c.Nodes))
	c.countInCensus(p, sign)
	c.Storage.count(p, sign)
	if c.priorities[p.Priority] += int(sign); c.priorities[p.Priority] == 0 {
		delete(c.priorities, p.Priority)
	}
}

// HasBelow reports whether some pod on a node has a lower priority.
func (c *Cluster) HasBelow(priority int32) bool {
	for other := range c.priorities {
		if other < priority {
			return true
		}
	}
	return false
}

// setPod follows a pod that is bound.
func (c *Cluster) setPod(obj *corev1.Pod) {
	key := Key{Namespace: obj.Namespace, Name: obj.Name}
	switch known := c.pods[key]; {
	case Finished(obj):
		c.Remove(key)
	case known != nil && known.node.Name == obj.Spec.NodeName && known.countsLike(obj):
		known.Object = obj
	default:
		c.Place(NewPod(obj), obj.Spec.NodeName)
	}
}

// Nominate holds room for a waiting pod on a node, against pods that are not more important. The
// empty name ends the nomination.
func (c *Cluster) Nominate(p *Pod, node string) {
	key := p.Key()
	if was, ok := c.nominated[key]; ok {
		delete(c.nominated, key)
		was.node.Nominees, _ = without(was.node.Nominees, was.pod)
		c.vacate(was.node)
		if was.node.Name != node {
			c.announce(Change{Kind: PodLeft, Node: was.node, Pod: was.pod})
		}
	}
	if node != "" {
		n := c.slot(node)
		n.Nominees = append(n.Nominees, p)
		c.nominated[key] = nomination{p, n}
	}
}

// Nomination returns the name of the node that is held for a pod, or "".
func (c *Cluster) Nomination(key Key) string {
	if held, ok := c.nominated[key]; ok {
		return held.node.Name
	}
	return ""
}

// HasNominees reports whether any node is held for a pod.
func (c *Cluster) HasNominees() bool { return len(c.nominated) > 0 }

// Nominees yields the pods for which a node is held.
func (c *Cluster) Nominees() iter.Seq[*Pod] {
	return func(yield func(*Pod) bool) {
		for _, held := range c.nominated {
			if !yield(held.pod) {
				return
			}
		}
	}
}
