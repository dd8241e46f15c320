// Package model is the cluster as the scheduler counts it: the nodes and their pods, the tallies
// that affinity and spreading read, storage, and results that pods of one shape share. All of it
// is kept up to date change by change. It does no I/O, and one goroutine owns it.
package model

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Kind is a kind of change that may let a waiting pod fit.
type Kind int

// The kinds of change. A pod whose labels or requests change leaves, and comes again.
const (
	// NodeChanged is a new node, or new labels, taints or capacity.
	NodeChanged Kind = iota
	// NodeNoted is a change of a node that no built-in rule reads, such as of its annotations.
	NodeNoted
	NodeGone
	PodCame
	// PodLeft is also the end of a nomination.
	PodLeft
	StorageChanged
	NamespaceChanged
	Kinds
)

// Change is something that happened to the cluster.
type Change struct {
	Kind Kind
	Node *Node
	Pod  *Pod
	// Claim is set if the storage that changed is a claim.
	Claim Key
}

// Cluster is the model. Use New.
type Cluster struct {
	// Nodes is by index. An element without an Object is not a place for pods.
	Nodes   []*Node
	Storage Storage
	// Changed, if set, is told of each change. It must not use the cluster.
	Changed func(Change)

	byName     map[string]*Node
	vacant     []int32
	live       []int32
	pods       map[Key]*Pod
	nominated  map[Key]nomination
	priorities map[int32]int
	namespaces map[string]map[string]string
	images     map[string]map[*Node]int64
	topologies map[string]*Topology
	census     census
	owners     owners
	budgets    budgets
	columns    columns
}

type nomination struct {
	pod  *Pod
	node *Node
}

// New returns an empty cluster.
func New() *Cluster {
	return &Cluster{
		byName: map[string]*Node{}, pods: map[Key]*Pod{}, nominated: map[Key]nomination{}, priorities: map[int32]int{},
		namespaces: map[string]map[string]string{}, images: map[string]map[*Node]int64{}, topologies: map[string]*Topology{},
		Storage: newStorage(), census: newCensus(), owners: newOwners(), budgets: budgets{}, columns: newColumns(),
	}
}

func (c *Cluster) announce(change Change) {
	if c.Changed != nil {
		c.Changed(change)
	}
}

// Live returns the indexes of the nodes that exist, in rising order. The slice is shared.
func (c *Cluster) Live() []int32 {
	if c.live == nil {
		c.live = make([]int32, 0, len(c.Nodes))
		for _, n := range c.Nodes {
			if n.Object != nil {
				c.live = append(c.live, n.Index)
			}
		}
	}
	return c.live
}

// Node returns the node of a name if it exists, or nil.
func (c *Cluster) Node(name string) *Node {
	if n := c.byName[name]; n != nil && n.Object != nil {
		return n
	}
	return nil
}

// Pod returns the pod of a name if it is on a node, or nil.
func (c *Cluster) Pod(key Key) *Pod { return c.pods[key] }

// Image returns the nodes that have an image, with its size on each.
func (c *Cluster) Image(name string) map[*Node]int64 { return c.images[name] }

// slot returns the node of a name, whether it exists or not.
func (c *Cluster) slot(name string) *Node {
	n := c.byName[name]
	if n != nil {
		return n
	}
	n = &Node{Name: name, Index: int32(len(c.Nodes))}
	if last := len(c.vacant) - 1; last >= 0 {
		n.Index, c.vacant = c.vacant[last], c.vacant[:last]
		c.Nodes[n.Index] = n
	} else {
		c.Nodes = append(c.Nodes, n)
		clear(c.topologies)
	}
	c.byName[name] = n
	return n
}

// vacate frees the index of a node that nothing refers to any more.
func (c *Cluster) vacate(n *Node) {
	if n.Object == nil && len(n.Pods)+len(n.Nominees) == 0 {
		delete(c.byName, n.Name)
		c.vacant = append(c.vacant, n.Index)
	}
}

// setNode gives a node its new object, or none.
func (c *Cluster) setNode(name string, obj *corev1.Node) {
	n := c.slot(name)
	old, had := n.Object, n.Allocatable
	if old == nil || obj == nil || !slices.EqualFunc(old.Status.Images, obj.Status.Images, sameImage) {
		c.replaceImages(n, obj)
	}
	n.Object = obj
	c.columns.touch(n, NodeOnly, len(c.Nodes))
	moved := old == nil || obj == nil || !maps.Equal(old.Labels, obj.Labels)
	if moved {
		c.live = nil
		clear(c.topologies)
	}
	if obj == nil {
		c.vacate(n)
		c.announce(Change{Kind: NodeGone, Node: n})
		return
	}
	n.Allocatable = resourcesOf(obj.Status.Allocatable, MaxAmount)
	n.MaxPods = n.Allocatable.Get(corev1.ResourcePods)
	sameTaint := func(a, b corev1.Taint) bool { return a.MatchTaint(&b) && a.Value == b.Value }
	switch {
	case moved, !had.equal(&n.Allocatable), old.Spec.Unschedulable != obj.Spec.Unschedulable, !slices.EqualFunc(old.Spec.Taints, obj.Spec.Taints, sameTaint):
		c.announce(Change{Kind: NodeChanged, Node: n})
	case !maps.Equal(old.Annotations, obj.Annotations):
		c.announce(Change{Kind: NodeNoted, Node: n})
	}
}

func sameImage(a, b corev1.ContainerImage) bool {
	return a.SizeBytes == b.SizeBytes && slices.Equal(a.Names, b.Names)
}

func (c *Cluster) replaceImages(n *Node, obj *corev1.Node) {
	if n.Object != nil {
		for _, image := range n.Object.Status.Images {
			for _, name := range image.Names {
				takeFrom(c.images, name, n)
			}
		}
	}
	if obj != nil {
		for _, image := range obj.Status.Images {
			for _, name := range image.Names {
				putIn(c.images, name, n, min(max(image.SizeBytes, 0), 1<<40))
			}
		}
	}
}

// putIn and takeFrom keep a map of maps that holds no empty one.
func putIn[A, B comparable, V any](m map[A]map[B]V, a A, b B, value V) {
	if m[a] == nil {
		m[a] = map[B]V{}
	}
	m[a][b] = value
}

func takeFrom[A, B comparable, V any](m map[A]map[B]V, a A, b B) {
	if delete(m[a], b); len(m[a]) == 0 {
		delete(m, a)
	}
}
