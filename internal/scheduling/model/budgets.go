package model

import (
	"cmp"
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Budget is a PodDisruptionBudget.
type Budget struct {
	Object   *policyv1.PodDisruptionBudget
	selector labels.Selector
}

// budgets is by namespace and name.
type budgets map[string]map[string]*Budget

func (b budgets) set(obj *policyv1.PodDisruptionBudget, exists bool) {
	if exists {
		putIn(b, obj.Namespace, obj.Name, &Budget{obj, Selector(obj.Spec.Selector)})
	} else {
		takeFrom(b, obj.Namespace, obj.Name)
	}
}

// Budgets returns the budgets that cover a pod, by name.
func (c *Cluster) Budgets(p *Pod) []*Budget {
	var found []*Budget
	for _, b := range c.budgets[p.Object.Namespace] {
		if b.selector.Matches(labels.Set(p.Object.Labels)) {
			found = append(found, b)
		}
	}
	slices.SortFunc(found, func(a, b *Budget) int { return cmp.Compare(a.Object.Name, b.Object.Name) })
	return found
}
