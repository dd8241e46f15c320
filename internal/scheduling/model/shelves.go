package model

import (
	"iter"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

type label struct{ key, value string }

// anchors returns labels of which every pod that a selector matches has exactly one. For a
// selector that requires no label, that is the zero label.
func anchors(selector labels.Selector) []label {
	requirements, selects := selector.Requirements()
	if !selects {
		return nil
	}
	for _, r := range requirements {
		if op := r.Operator(); op == selection.In || op == selection.Equals || op == selection.DoubleEquals {
			var found []label
			for value := range r.Values() {
				found = append(found, label{r.Key(), value})
			}
			return found
		}
	}
	return []label{{}}
}

// shelves files things that have a selector by its anchors, so that finding those that select a
// pod does not take trying them all.
type shelves[T comparable] map[label]map[T]struct{}

func (s shelves[T]) put(item T, selector labels.Selector) {
	for _, l := range anchors(selector) {
		putIn(s, l, item, struct{}{})
	}
}

func (s shelves[T]) take(item T, selector labels.Selector) {
	for _, l := range anchors(selector) {
		takeFrom(s, l, item)
	}
}

// near yields, once each, the things that may select a pod with these labels.
func (s shelves[T]) near(podLabels map[string]string) iter.Seq[T] {
	return func(yield func(T) bool) {
		if len(s) == 0 {
			return
		}
		for item := range s[label{}] {
			if !yield(item) {
				return
			}
		}
		for key, value := range podLabels {
			for item := range s[label{key, value}] {
				if !yield(item) {
					return
				}
			}
		}
	}
}
