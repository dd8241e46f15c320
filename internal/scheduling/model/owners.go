package model

import (
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

type owner struct {
	apiVersion, kind string
	key              Key
}

// owners holds the selectors of Services and workloads, which say what pods belong together.
type owners struct {
	selectors map[owner]*metav1.LabelSelector
	services  map[Key]labels.Set
	shelves   shelves[Key]
}

func newOwners() owners {
	return owners{selectors: map[owner]*metav1.LabelSelector{}, services: map[Key]labels.Set{}, shelves: shelves[Key]{}}
}

func (o *owners) setService(key Key, selector labels.Set, exists bool) {
	if old, known := o.services[key]; known {
		o.shelves.take(key, labels.SelectorFromValidatedSet(old))
	}
	exists = exists && len(selector) > 0
	if keep(o.services, key, selector, exists); exists {
		o.shelves.put(key, labels.SelectorFromValidatedSet(selector))
	}
}

// Siblings selects the pods that share p's Services and its controller. It is empty if p has neither.
func (c *Cluster) Siblings(p *Pod) labels.Selector {
	obj, shared := p.Object, labels.Set{}
	for key := range c.owners.shelves.near(obj.Labels) {
		if key.Namespace != obj.Namespace {
			continue
		}
		if wanted := c.owners.services[key]; labels.ValidatedSetSelector(wanted).Matches(labels.Set(obj.Labels)) {
			maps.Copy(shared, wanted)
		}
	}
	selector := labels.SelectorFromValidatedSet(shared)
	if ref := metav1.GetControllerOfNoCopy(obj); ref != nil {
		own := c.owners.selectors[owner{ref.APIVersion, ref.Kind, Key{Namespace: obj.Namespace, Name: ref.Name}}]
		if requirements, selects := Selector(own).Requirements(); selects {
			selector = selector.Add(requirements...)
		}
	}
	return selector
}
