package explain

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/scheduling/engine"
	"github.com/proa-run/proa/internal/scheduling/model"
	"github.com/proa-run/proa/internal/scheduling/rules"
	"github.com/proa-run/proa/internal/screen"
)

// Why is the answer about one pod.
type Why struct {
	Pod string `json:"pod"`
	// Verdict is the answer in one sentence.
	Verdict string `json:"verdict"`
	// Node is where the pod is, if it has been placed.
	Node  string `json:"node,omitempty"`
	Nodes int    `json:"nodes"`
	Fit   int    `json:"fit"`
	// Groups holds the nodes that do not fit, those with the fewest obstacles first.
	Groups     []Group  `json:"groups,omitempty"`
	Preemption string   `json:"preemption,omitempty"`
	Remedies   []Remedy `json:"remedies,omitempty"`
	// Scores holds the best nodes that fit, and the pod's own.
	Scores []NodeScore `json:"scores,omitempty"`
	// ClusterSays is the cluster's own last word, and Disagreement how that differs from ours.
	ClusterSays  string   `json:"clusterSays,omitempty"`
	Disagreement string   `json:"disagreement,omitempty"`
	NotModelled  []string `json:"notModelled,omitempty"`
}

// Group is nodes that fail for the same causes.
type Group struct {
	Causes []string `json:"causes"`
	// Nodes has the one that is closest to fitting first.
	Nodes []Failure `json:"nodes"`
}

// Failure is every rule that one node fails, with the numbers.
type Failure struct {
	Node    string   `json:"node"`
	Reasons []string `json:"reasons"`

	node *model.Node
	why  rules.Reasons
}

// NodeScore is one node's scores, each multiplied by its plugin's weight.
type NodeScore struct {
	Node    string        `json:"node"`
	Rank    int           `json:"rank"`
	Total   int64         `json:"total"`
	Plugins []PluginScore `json:"plugins"`
}

// PluginScore is one plugin's share of a total.
type PluginScore struct {
	Plugin string `json:"plugin"`
	Weight int64  `json:"weight"`
	Score  int64  `json:"score"`
}

// runnersUp is how many other nodes a placed pod's is shown beside.
const runnersUp = 3

// Why explains where a pod is, or why it has no node.
func (s *Snapshot) Why(ctx context.Context, pod *corev1.Pod) (w *Why, err error) {
	w = &Why{Pod: client.KeyOf(pod).String(), Node: pod.Spec.NodeName, Nodes: len(s.cluster.Live())}
	if w.Node != "" {
		err = s.whyThere(ctx, w, pod)
	} else {
		err = s.whyPending(ctx, w, pod)
	}
	w.NotModelled = s.gaps
	return w, err
}

func (s *Snapshot) whyPending(ctx context.Context, w *Why, pod *corev1.Pod) error {
	a, err := s.try(ctx, pod)
	if err != nil {
		return err
	}
	w.Fit, w.Groups = len(a.Feasible), groupFailures(a)
	w.Verdict = fmt.Sprintf("is Pending: it fits %d of %s", w.Fit, rules.Plural(w.Nodes, "node"))
	switch {
	case pod.DeletionTimestamp != nil || model.Finished(pod):
		w.Verdict = "has no node, and will get none: it has ended, or is being deleted"
	case len(pod.Spec.SchedulingGates) > 0:
		var gates []string
		for _, gate := range pod.Spec.SchedulingGates {
			gates = append(gates, gate.Name)
		}
		w.Verdict = fmt.Sprintf("waits for its scheduling gates (%s) to be removed; it would then fit %d of %s", strings.Join(gates, ", "), w.Fit, rules.Plural(w.Nodes, "node"))
	default:
		s.quoteCluster(ctx, w, pod, a)
	}
	if w.Fit > 0 {
		w.Scores, err = bestScores(a, "")
		return err
	}
	if w.Nodes == 0 {
		return nil
	}
	way, whyNot, err := a.Preempt()
	switch clearing := a.Clearing(); {
	case clearing != nil:
		w.Preemption = "is under way: less important pods are leaving " + clearing.Name
	case way != nil:
		w.Preemption = fmt.Sprintf("would help: on %s it would evict %s", way.Node.Name, podNames(way.Victims))
	default:
		w.Preemption = "does not help: " + whyNot
	}
	if err == nil {
		w.Remedies, err = s.remedies(ctx, pod, w.Groups, way == nil)
	}
	return err
}

// whyThere takes a placed pod off its node, and scores all nodes for it again.
func (s *Snapshot) whyThere(ctx context.Context, w *Why, pod *corev1.Pod) error {
	if placed := s.cluster.Pod(client.KeyOf(pod)); placed != nil {
		s.cluster.Remove(placed.Key())
		defer s.cluster.Place(placed, w.Node)
	}
	a, err := s.try(ctx, unplaced(pod))
	if err != nil {
		return err
	}
	w.Fit = len(a.Feasible)
	if w.Scores, err = bestScores(a, w.Node); err != nil {
		return err
	}
	w.Verdict = "is on " + w.Node
	n := s.cluster.Node(w.Node)
	switch i := slices.IndexFunc(w.Scores, func(score NodeScore) bool { return score.Node == w.Node }); {
	case n == nil:
		w.Verdict += ", which no longer exists"
	case i >= 0:
		w.Verdict += fmt.Sprintf(", which now ranks %d among the %d of %s that fit it", w.Scores[i].Rank, w.Fit, rules.Plural(w.Nodes, "node"))
	default:
		w.Verdict += fmt.Sprintf(", which it would not fit now; it fits %d of %s", w.Fit, rules.Plural(w.Nodes, "node"))
		failure, causes := failureOf(a, n)
		w.Groups = []Group{{causes, []Failure{failure}}}
	}
	return nil
}

// unplaced returns a pod as it was before it had a node.
func unplaced(pod *corev1.Pod) *corev1.Pod {
	pod = pod.DeepCopy()
	pod.Spec.NodeName, pod.DeletionTimestamp, pod.Status = "", nil, corev1.PodStatus{}
	return pod
}

func failureOf(a *engine.Attempt, n *model.Node) (f Failure, causes []string) {
	f = Failure{Node: n.Name, node: n, why: a.Reasons(n)}
	for _, reason := range f.why {
		f.Reasons, causes = append(f.Reasons, reason.Detail()), append(causes, reason.Cause)
	}
	return f, slices.Compact(causes)
}

func groupFailures(a *engine.Attempt) []Group {
	byCauses := map[string]Group{}
	for _, index := range a.Cluster.Live() {
		if f, causes := failureOf(a, a.Cluster.Nodes[index]); len(causes) > 0 {
			key := strings.Join(causes, "\n")
			byCauses[key] = Group{causes, append(byCauses[key].Nodes, f)}
		}
	}
	for _, group := range byCauses {
		slices.SortFunc(group.Nodes, func(a, b Failure) int {
			gaps := slices.CompareFunc(a.why, b.why, func(a, b rules.Reason) int { return cmp.Compare(a.Gap, b.Gap) })
			return cmp.Or(len(a.why)-len(b.why), gaps, cmp.Compare(a.Node, b.Node))
		})
	}
	return slices.SortedFunc(maps.Values(byCauses), func(a, b Group) int {
		return cmp.Or(len(a.Causes)-len(b.Causes), len(b.Nodes)-len(a.Nodes), slices.Compare(a.Causes, b.Causes))
	})
}

// bestScores returns the best nodes in order, with the one that is named if it fits.
func bestScores(a *engine.Attempt, own string) (scores []NodeScore, err error) {
	ranking, err := a.Rank(true)
	name := func(i int) string { return a.Cluster.Nodes[a.Feasible[i]].Name }
	order := make([]int, len(a.Feasible))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int {
		return cmp.Or(cmp.Compare(ranking.Totals[j], ranking.Totals[i]), cmp.Compare(name(i), name(j)))
	})
	rank, others := 0, 0
	for place, i := range order {
		if place == 0 || ranking.Totals[i] < ranking.Totals[order[place-1]] {
			rank = place + 1
		}
		if name(i) != own {
			if others++; others > runnersUp {
				continue
			}
		}
		score := NodeScore{Node: name(i), Rank: rank, Total: ranking.Totals[i]}
		for _, part := range ranking.Parts {
			score.Plugins = append(score.Plugins, PluginScore{part.Plugin, part.Weight, part.Weight * int64(part.Scores[i])})
		}
		scores = append(scores, score)
	}
	return scores, err
}

func podNames(pods []*model.Pod) string {
	var names []string
	for _, p := range pods {
		names = append(names, p.Key().String())
	}
	return screen.Some(names)
}
