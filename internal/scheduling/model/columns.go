package model

import "container/list"

const (
	// columnBudget bounds the bytes of all cached results. The least recently used go first.
	columnBudget = 16 << 20
	// columnOverhead is about what a column takes beside its key and its values.
	columnOverhead = 256
	// fewNodes: for under this share of the nodes, asking each is cheaper than keeping a column.
	fewNodes = 16
)

// Scope says what a result depends on.
type Scope int

// The scopes.
const (
	// Uncached results depend on more than one node.
	Uncached Scope = iota
	NodeOnly
	NodeAndPods
)

// Shape names what one rule reads of a pod. Pods of one shape get the same result on each node.
type Shape struct {
	Scope Scope
	// Rule is any comparable value that is the rule's own.
	Rule any
	Key  string
}

// column is a shape's result on every node, as of some point in its scope's journal.
type column struct {
	shape  Shape
	values []int32
	seen   int
	used   *list.Element
}

func (col *column) size() int { return columnOverhead + len(col.shape.Key) + 4*len(col.values) }

// journal lists the nodes that changed of late. The earlier `dropped` changes are forgotten.
type journal struct {
	nodes   []int32
	dropped int
}

type columns struct {
	byShape  map[Shape]*column
	recent   list.List
	bytes    int
	journals [NodeAndPods + 1]journal
}

func newColumns() columns { return columns{byShape: map[Shape]*column{}} }

// touch notes a change of a node that concerns a scope, and so every wider one.
func (s *columns) touch(n *Node, scope Scope, nodes int) {
	for ; scope <= NodeAndPods; scope++ {
		j := &s.journals[scope]
		// Whoever is more changes behind than there are nodes does better to start again.
		if len(j.nodes) > 2*nodes {
			j.dropped += nodes
			j.nodes = j.nodes[:copy(j.nodes, j.nodes[nodes:])]
		}
		j.nodes = append(j.nodes, n.Index)
	}
}

// Stale returns the results of a shape by node index, and the nodes whose results the caller must
// now work out and store there. If results is nil, the caller should just ask the wanted nodes.
func (c *Cluster) Stale(shape Shape, wanted int) (results, stale []int32) {
	if shape.Scope == Uncached || wanted*fewNodes < len(c.Live()) {
		return nil, nil
	}
	s := &c.columns
	j, col := &s.journals[shape.Scope], s.byShape[shape]
	if col == nil {
		col = &column{shape: shape, seen: -1}
		s.byShape[shape], col.used = col, s.recent.PushFront(col)
		s.bytes += col.size()
	}
	s.recent.MoveToFront(col.used)
	if missing := len(c.Nodes) - len(col.values); missing > 0 {
		col.values = append(col.values, make([]int32, missing)...)
		s.bytes += 4 * missing
	}
	end := j.dropped + len(j.nodes)
	if col.seen < j.dropped || end-col.seen > len(c.Nodes) {
		stale = c.Live()
	} else {
		for _, i := range j.nodes[col.seen-j.dropped:] {
			if c.Nodes[i].Object != nil {
				stale = append(stale, i)
			}
		}
	}
	col.seen = end
	for s.bytes > columnBudget && s.recent.Len() > 1 {
		c.Forget(s.recent.Back().Value.(*column).shape)
	}
	return col.values, stale
}

// Forget drops a shape's results.
func (c *Cluster) Forget(shape Shape) {
	s := &c.columns
	if col := s.byShape[shape]; col != nil {
		delete(s.byShape, shape)
		s.recent.Remove(col.used)
		s.bytes -= col.size()
	}
}

// CachedBytes returns how much memory the shapes' results take.
func (c *Cluster) CachedBytes() int { return c.columns.bytes }

// Gather sets out[i] to the result on the node nodes[i]. It asks only where no result is cached.
func (c *Cluster) Gather(shape Shape, nodes, out []int32, result func(*Node) int32) {
	results, stale := c.Stale(shape, len(nodes))
	if results == nil {
		for i, index := range nodes {
			out[i] = result(c.Nodes[index])
		}
		return
	}
	for _, index := range stale {
		results[index] = result(c.Nodes[index])
	}
	for i, index := range nodes {
		out[i] = results[index]
	}
}

// Keep narrows nodes, in place, to those that pass. It asks only where no result is cached.
func (c *Cluster) Keep(shape Shape, nodes []int32, passes func(*Node) bool) []int32 {
	kept := nodes[:0]
	results, stale := c.Stale(shape, len(nodes))
	for _, index := range stale {
		if results[index] = 0; passes(c.Nodes[index]) {
			results[index] = 1
		}
	}
	if results == nil {
		for _, index := range nodes {
			if passes(c.Nodes[index]) {
				kept = append(kept, index)
			}
		}
		return kept
	}
	n := int32(0)
	for _, index := range nodes {
		nodes[n] = index
		n += results[index]
	}
	return nodes[:n]
}
