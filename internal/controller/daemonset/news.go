package daemonset

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// note names a node that must be planned again, and the pod there that has changed, if one has.
type note struct{ node, pod string }

// news maps each node that must be planned again to the pods there that have changed.
type news map[string][]string

func newsOf(notes sets.Set[note]) news {
	all := news{}
	for n := range notes {
		if all.add(n.node); n.pod != "" {
			all.add(n.node, n.pod)
		}
	}
	return all
}

func (n news) add(node string, pods ...string) {
	known := n[node]
	for _, pod := range pods {
		if !slices.Contains(known, pod) {
			known = append(known, pod)
		}
	}
	n[node] = known
}
