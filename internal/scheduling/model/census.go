package model

import (
	"cmp"
	"container/list"
	"iter"
	"maps"
	"slices"
)

const (
	// maxGroups bounds the selectors whose counts are kept. One that was dropped is counted anew.
	maxGroups = 512
	// maxIndexedLabels bounds the label keys by which pods are indexed for that.
	maxIndexedLabels = 16
)

// Tally counts some pods by node.
type Tally struct {
	// Counts has an element for each node with such a pod, in no order.
	Counts []Count
	place  map[int32]int
}

// Count is a number of pods on the node of an index.
type Count struct{ Node, Pods int32 }

// On returns the count on one node.
func (t *Tally) On(node int32) int32 {
	if i, ok := t.place[node]; ok {
		return t.Counts[i].Pods
	}
	return 0
}

func (t *Tally) add(node, pods int32) {
	i, ok := t.place[node]
	if !ok {
		if t.place == nil {
			t.place = map[int32]int{}
		}
		i, t.Counts = len(t.Counts), append(t.Counts, Count{Node: node})
		t.place[node] = i
	}
	if t.Counts[i].Pods += pods; t.Counts[i].Pods == 0 {
		last := t.Counts[len(t.Counts)-1]
		t.Counts[i], t.place[last.Node] = last, i
		t.Counts = t.Counts[:len(t.Counts)-1]
		delete(t.place, node)
	}
}

// group is the pods that match all of some matchers.
type group struct {
	Tally
	key      string
	matchers []*Matcher
	used     *list.Element
}

// Held is a term, and the pods on nodes that have it.
type Held struct {
	*Term
	Tally
}

// census keeps the tallies.
type census struct {
	groups       map[string]*group
	groupShelves shelves[*group]
	recent       list.List
	held         map[string]*Held
	heldShelves  shelves[*Held]
	// byLabel holds the pods by the labels whose keys are indexed.
	byLabel map[label]map[*Pod]struct{}
	indexed []string
}

func newCensus() census {
	return census{
		groups: map[string]*group{}, groupShelves: shelves[*group]{},
		held: map[string]*Held{}, heldShelves: shelves[*Held]{}, byLabel: map[label]map[*Pod]struct{}{},
	}
}

// Tally returns the count of the pods that match all matchers. It is right until the next change.
func (c *Cluster) Tally(matchers ...*Matcher) *Tally {
	s, key := &c.census, matchers[0].key
	for _, m := range matchers[1:] {
		key += "&" + m.key
	}
	if g := s.groups[key]; g != nil {
		s.recent.MoveToFront(g.used)
		return &g.Tally
	}
	if len(s.groups) >= maxGroups {
		s.drop(s.recent.Back().Value.(*group))
	}
	g := &group{key: key, matchers: matchers}
	for _, anchor := range anchors(matchers[0].Selector) {
		for p := range c.podsWith(anchor) {
			if c.MatchesAll(matchers, p) {
				g.add(p.node.Index, 1)
			}
		}
	}
	s.groups[key], g.used = g, s.recent.PushFront(g)
	s.groupShelves.put(g, matchers[0].Selector)
	return &g.Tally
}

// podsWith yields the pods that have a label, or all for the zero label.
func (c *Cluster) podsWith(l label) iter.Seq[*Pod] {
	s := &c.census
	if l.key == "" {
		return maps.Values(c.pods)
	}
	if !slices.Contains(s.indexed, l.key) {
		if len(s.indexed) == maxIndexedLabels {
			maps.DeleteFunc(s.byLabel, func(known label, _ map[*Pod]struct{}) bool { return known.key == s.indexed[0] })
			s.indexed = s.indexed[1:]
		}
		s.indexed = append(s.indexed, l.key)
		for _, p := range c.pods {
			s.index(p, l.key, 1)
		}
	}
	return maps.Keys(s.byLabel[l])
}

func (s *census) index(p *Pod, key string, sign int32) {
	if value, has := p.Object.Labels[key]; has && sign > 0 {
		putIn(s.byLabel, label{key, value}, p, struct{}{})
	} else if has {
		takeFrom(s.byLabel, label{key, value}, p)
	}
}

func (s *census) drop(g *group) {
	delete(s.groups, g.key)
	s.recent.Remove(g.used)
	s.groupShelves.take(g, g.matchers[0].Selector)
}

// forgetNamespaceLabels drops the groups that depend on them.
func (s *census) forgetNamespaceLabels() {
	for _, g := range s.groups {
		if slices.ContainsFunc(g.matchers, func(m *Matcher) bool { return m.namespaceSelector != nil && !m.namespaceSelector.Empty() }) {
			s.drop(g)
		}
	}
}

// HeldAgainst returns the terms of the pods on nodes that select p.
func (c *Cluster) HeldAgainst(p *Pod) []*Held {
	var found []*Held
	for h := range c.census.heldShelves.near(p.Object.Labels) {
		if c.Matches(h.Matcher, p) {
			found = append(found, h)
		}
	}
	slices.SortFunc(found, func(a, b *Held) int { return cmp.Compare(a.key, b.key) })
	return found
}

func (c *Cluster) countInCensus(p *Pod, sign int32) {
	s := &c.census
	for _, key := range s.indexed {
		s.index(p, key, sign)
	}
	for g := range s.groupShelves.near(p.Object.Labels) {
		if c.MatchesAll(g.matchers, p) {
			g.add(p.node.Index, sign)
		}
	}
	for i, term := range p.Terms {
		h := s.held[term.key]
		if h == nil {
			h = &Held{Term: term}
			s.held[term.key] = h
			s.heldShelves.put(h, term.Matcher.Selector)
		}
		// The pods of one workload share one copy of each term.
		p.Terms[i] = h.Term
		if h.add(p.node.Index, sign); len(h.Counts) == 0 {
			delete(s.held, term.key)
			s.heldShelves.take(h, term.Matcher.Selector)
		}
	}
}
