// Package selection answers the reverse of a label query: which objects, such as Services or
// disruption budgets, select a given pod.
package selection

import (
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	operator "k8s.io/apimachinery/pkg/selection"

	"github.com/proa-run/proa/internal/client"
)

// Index files each selector under one label that it requires, so that a look-up tries only the
// selectors filed under the labels at hand. The zero Index is empty and safe for concurrent use.
type Index struct {
	mu      sync.RWMutex
	shelves map[shelf]map[string]labels.Selector
	filed   map[client.Key][]shelf
}

// shelf is a label in a namespace. The one without a label holds the selectors that require none.
type shelf struct{ namespace, label, value string }

// Set records the selector of an object. A nil selector removes the object.
func (x *Index) Set(key client.Key, selector labels.Selector) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, s := range x.filed[key] {
		if delete(x.shelves[s], key.Name); len(x.shelves[s]) == 0 {
			delete(x.shelves, s)
		}
	}
	delete(x.filed, key)
	if selector == nil {
		return
	}
	if x.filed == nil {
		x.shelves, x.filed = map[shelf]map[string]labels.Selector{}, map[client.Key][]shelf{}
	}
	x.filed[key] = x.emptiest(key.Namespace, selector)
	for _, s := range x.filed[key] {
		if x.shelves[s] == nil {
			x.shelves[s] = map[string]labels.Selector{}
		}
		x.shelves[s][key.Name] = selector
	}
}

// emptiest returns the shelves of the requirement that fewest other selectors are filed under.
func (x *Index) emptiest(namespace string, selector labels.Selector) []shelf {
	best, least := []shelf{{namespace: namespace}}, -1
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		if op := r.Operator(); op != operator.Equals && op != operator.DoubleEquals && op != operator.In {
			continue
		}
		var shelves []shelf
		load := 0
		for value := range r.Values() {
			s := shelf{namespace, r.Key(), value}
			shelves, load = append(shelves, s), load+len(x.shelves[s])
		}
		if least < 0 || load < least {
			best, least = shelves, load
		}
	}
	return best
}

// Selecting returns, in no order, the objects of obj's namespace whose selectors match it.
func (x *Index) Selecting(obj metav1.Object) []client.Key {
	x.mu.RLock()
	defer x.mu.RUnlock()
	var keys []client.Key
	try := func(s shelf) {
		for name, selector := range x.shelves[s] {
			if selector.Matches(labels.Set(obj.GetLabels())) {
				keys = append(keys, client.Key{Namespace: s.namespace, Name: name})
			}
		}
	}
	try(shelf{namespace: obj.GetNamespace()})
	for label, value := range obj.GetLabels() {
		try(shelf{obj.GetNamespace(), label, value})
	}
	return keys
}
