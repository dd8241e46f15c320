package store

import (
	"maps"
	"slices"

	"github.com/google/btree"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/selection"
)

// term is one fact about an object that a query can ask for.
type term struct {
	of          termKind
	name, value string
}

type termKind uint8

const (
	labelValue termKind = iota
	labelExists
	fieldValue
	ownerUID
)

type paths = btree.BTreeG[string]

// index finds the paths of the objects that a term holds for. It keeps paths, not entries, so the
// usual change, to an object's status, does not touch it.
type index struct {
	terms map[term]*paths
	// fields are those that some query has asked for. The others cost nothing.
	fields map[string]func(Object) string
	nodes  *btree.FreeListG[string]
}

func newIndex() index {
	return index{terms: map[term]*paths{}, fields: map[string]func(Object) string{}, nodes: btree.NewFreeListG[string](4)}
}

func (x *index) update(path string, old, cur *Entry) {
	if old != nil && cur != nil && x.sameTerms(old.Object, cur.Object) {
		return
	}
	if old != nil {
		x.eachTerm(old.Object, func(t term) { x.remove(t, path) })
	}
	if cur != nil {
		x.eachTerm(cur.Object, func(t term) { x.add(t, path) })
	}
}

func (x *index) sameTerms(a, b Object) bool {
	for _, value := range x.fields {
		if value(a) != value(b) {
			return false
		}
	}
	sameOwner := func(a, b metav1.OwnerReference) bool { return a.UID == b.UID }
	return maps.Equal(a.GetLabels(), b.GetLabels()) && slices.EqualFunc(a.GetOwnerReferences(), b.GetOwnerReferences(), sameOwner)
}

func (x *index) eachTerm(obj Object, visit func(term)) {
	for name, value := range obj.GetLabels() {
		visit(term{labelValue, name, value})
		visit(term{labelExists, name, ""})
	}
	for _, ref := range obj.GetOwnerReferences() {
		visit(term{ownerUID, "", string(ref.UID)})
	}
	for name, value := range x.fields {
		visit(term{fieldValue, name, value(obj)})
	}
}

func (x *index) add(t term, path string) {
	set := x.terms[t]
	if set == nil {
		set = btree.NewWithFreeListG(treeDegree, btree.Less[string](), x.nodes)
		x.terms[t] = set
	}
	set.ReplaceOrInsert(path)
}

func (x *index) remove(t term, path string) {
	if set := x.terms[t]; set != nil {
		if set.Delete(path); set.Len() == 0 {
			delete(x.terms, t)
		}
	}
}

// narrowest returns copies of the smallest sets that together hold all that s selects, no path
// twice. It returns false if s has no term that an index serves.
func (x *index) narrowest(s *selector, entries *btree.BTreeG[item]) ([]*paths, bool) {
	var best []*paths
	bestSize := -1
	for _, alternatives := range x.termsOf(s, entries) {
		var sets []*paths
		size := 0
		for _, t := range alternatives {
			if set := x.terms[t]; set != nil {
				sets, size = append(sets, set), size+set.Len()
			}
		}
		if bestSize < 0 || size < bestSize {
			best, bestSize = sets, size
		}
	}
	for i, set := range best {
		best[i] = set.Clone()
	}
	return best, bestSize >= 0
}

// termsOf returns the selector's demands, each as the terms of which one must hold.
func (x *index) termsOf(s *selector, entries *btree.BTreeG[item]) (demands [][]term) {
	if s.Owner != "" {
		demands = append(demands, []term{{ownerUID, "", string(s.Owner)}})
	}
	for _, r := range s.fields {
		if value, known := s.values[r.Field]; known && r.Operator != selection.NotEquals && r.Field != NamespaceField {
			x.cover(r.Field, value, entries)
			demands = append(demands, []term{{fieldValue, r.Field, r.Value}})
		}
	}
	if s.Labels == nil {
		return demands
	}
	requirements, selectsAny := s.Labels.Requirements()
	if !selectsAny {
		return [][]term{nil}
	}
	for _, r := range requirements {
		switch r.Operator() {
		case selection.Equals, selection.DoubleEquals, selection.In:
			var alternatives []term
			for value := range r.Values() {
				alternatives = append(alternatives, term{labelValue, r.Key(), value})
			}
			demands = append(demands, alternatives)
		case selection.Exists, selection.GreaterThan, selection.LessThan:
			demands = append(demands, []term{{labelExists, r.Key(), ""}})
		}
	}
	return demands
}

// cover starts to index a field.
func (x *index) cover(field string, value func(Object) string, entries *btree.BTreeG[item]) {
	if x.fields[field] != nil {
		return
	}
	x.fields[field] = value
	entries.Ascend(func(held item) bool {
		x.add(term{fieldValue, field, value(held.entry.Object)}, held.path)
		return true
	})
}
