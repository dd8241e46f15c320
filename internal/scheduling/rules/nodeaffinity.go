package rules

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/proa-run/proa/internal/scheduling/model"
)

// NodeName keeps a pod that names a node to that node.
func NodeName(_ *model.Cluster, p *model.Pod) *Check {
	name := p.Object.Spec.NodeName
	if name == "" {
		return nil
	}
	return &Check{Only: []string{name}, Shape: model.Shape{Scope: model.NodeOnly, Rule: "name", Key: name}, Test: func(n *model.Node, why *Reasons) bool {
		return n.Name == name || why.Add(Reason{Cause: "node(s) didn't match the requested node name", Firm: true, Detail: Says("is not %s", name)})
	}}
}

// NodeAffinity holds pods to their node selector and their affinity to nodes.
type NodeAffinity struct {
	// Added applies to every pod of the profile.
	Added corev1.NodeAffinity
}

func affinityOf(p *model.Pod) corev1.NodeAffinity {
	if a := p.Object.Spec.Affinity; a != nil && a.NodeAffinity != nil {
		return *a.NodeAffinity
	}
	return corev1.NodeAffinity{}
}

func shapeOf(rule any, parts ...any) model.Shape {
	key, _ := json.Marshal(parts)
	return model.Shape{Scope: model.NodeOnly, Rule: rule, Key: string(key)}
}

// Filter is a [Filter].
func (a *NodeAffinity) Filter(_ *model.Cluster, p *model.Pod) *Check {
	own, added := ownNodeAffinity(p), a.Added.RequiredDuringSchedulingIgnoredDuringExecution
	if added == nil {
		return own
	}
	enforced := nodeaffinity.NewLazyErrorNodeSelector(added)
	check := &Check{Shape: model.Shape{Scope: model.NodeOnly, Rule: a}, Test: func(n *model.Node, why *Reasons) bool {
		fits, _ := enforced.Match(n.Object)
		if !fits {
			why.Add(Reason{Cause: "node(s) didn't match scheduler-enforced node affinity", Firm: true,
				Detail: func() string { return "the profile " + unmetTerms(added, n.Object) }})
		}
		return (own == nil || own.Test(n, why)) && fits
	}}
	if own != nil {
		check.Shape.Key, check.Only = own.Shape.Key, own.Only
	}
	return check
}

// Selected is the Subject of a reason about one label of the node selector.
type Selected struct{ Key, Value string }

func ownNodeAffinity(p *model.Pod) *Check {
	const cause = "node(s) didn't match Pod's node affinity/selector"
	selector, required := p.Object.Spec.NodeSelector, affinityOf(p).RequiredDuringSchedulingIgnoredDuringExecution
	if len(selector) == 0 && required == nil {
		return nil
	}
	keys := slices.Sorted(maps.Keys(selector))
	var terms *nodeaffinity.LazyErrorNodeSelector
	if required != nil {
		terms = nodeaffinity.NewLazyErrorNodeSelector(required)
	}
	return &Check{Shape: shapeOf("node affinity", selector, required), Only: namedNodes(required), Test: func(n *model.Node, why *Reasons) bool {
		fits, obj := true, n.Object
		for _, key := range keys {
			if value, has := obj.Labels[key]; has && value == selector[key] {
				continue
			}
			if why == nil {
				return false
			}
			fits = why.Add(Reason{Cause: cause, Firm: true, Subject: Selected{key, selector[key]},
				Detail: func() string { return fmt.Sprintf("needs %s=%s, %s", key, selector[key], hasLabel(obj, key)) }})
		}
		if terms == nil {
			return fits
		}
		// A term that does not parse matches no node.
		matches, _ := terms.Match(obj)
		if !matches && why != nil {
			why.Add(Reason{Cause: cause, Firm: true, Subject: required, Detail: func() string { return unmetTerms(required, obj) }})
		}
		return fits && matches
	}}
}

// namedNodes returns the nodes that a selector names, if each of its terms names some, as a DaemonSet's do.
func namedNodes(selector *corev1.NodeSelector) (names []string) {
	if selector == nil {
		return nil
	}
	for _, term := range selector.NodeSelectorTerms {
		i := slices.IndexFunc(term.MatchFields, func(r corev1.NodeSelectorRequirement) bool {
			return r.Key == metav1.ObjectNameField && r.Operator == corev1.NodeSelectorOpIn
		})
		if i < 0 {
			return nil
		}
		names = append(names, term.MatchFields[i].Values...)
	}
	return names
}

func hasLabel(node *corev1.Node, key string) string {
	if value, has := node.Labels[key]; has {
		return "has " + key + "=" + value
	}
	return "has no such label"
}

// unmetTerms words, for each term of a selector, the requirements that a node fails.
func unmetTerms(selector *corev1.NodeSelector, node *corev1.Node) string {
	fails := func(term corev1.NodeSelectorTerm) bool {
		matches, _ := nodeaffinity.NewLazyErrorNodeSelector(&corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}}).Match(node)
		return !matches
	}
	word := func(r corev1.NodeSelectorRequirement) string {
		if len(r.Values) == 0 {
			return r.Key + " " + string(r.Operator)
		}
		return fmt.Sprintf("%s %s (%s)", r.Key, r.Operator, strings.Join(r.Values, ", "))
	}
	var terms []string
	for _, term := range selector.NodeSelectorTerms {
		var unmet []string
		for i, r := range term.MatchExpressions {
			if fails(corev1.NodeSelectorTerm{MatchExpressions: term.MatchExpressions[i : i+1]}) {
				unmet = append(unmet, word(r)+", "+hasLabel(node, r.Key))
			}
		}
		for i, r := range term.MatchFields {
			if fails(corev1.NodeSelectorTerm{MatchFields: term.MatchFields[i : i+1]}) {
				unmet = append(unmet, word(r))
			}
		}
		if len(unmet) > 0 {
			terms = append(terms, strings.Join(unmet, " and "))
		}
	}
	if len(terms) == 0 {
		return "needs to match an empty term, which no node does"
	}
	return "needs " + strings.Join(terms, "; or ")
}

// Score is a [Score].
func (a *NodeAffinity) Score(c *model.Cluster, p *model.Pod, nodes, out []int32) bool {
	preferred := slices.Concat(a.Added.PreferredDuringSchedulingIgnoredDuringExecution, affinityOf(p).PreferredDuringSchedulingIgnoredDuringExecution)
	if len(preferred) == 0 {
		return false
	}
	var parsed []*nodeaffinity.PreferredSchedulingTerms
	for i := range preferred {
		if term, err := nodeaffinity.NewPreferredSchedulingTerms(preferred[i : i+1]); err == nil {
			parsed = append(parsed, term)
		}
	}
	c.Gather(shapeOf("preferred nodes", preferred), nodes, out, func(n *model.Node) (score int32) {
		for _, term := range parsed {
			score += int32(term.Score(n.Object))
		}
		return score
	})
	toPercent(out)
	return true
}
