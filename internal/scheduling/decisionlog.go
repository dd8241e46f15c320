package scheduling

import (
	"log/slog"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/proa-run/proa/internal/scheduling/engine"
	"github.com/proa-run/proa/internal/scheduling/model"
)

// loggedNodes bounds the lines of one decision.
const loggedNodes = 100

func logs(a *engine.Attempt) bool {
	return a.Profile.LoggedPods != nil && a.Profile.LoggedPods.Matches(labels.Set(a.Pod.Object.Labels))
}

// logDecision logs how each node that the profile selects fared, if it selects the pod. chosen may be nil.
func (s *scheduler) logDecision(a *engine.Attempt, ranking engine.Ranking, chosen *model.Node) {
	if !logs(a) {
		return
	}
	log, lines := s.env.Log.With("profile", a.Profile.Name, "pod", a.Pod.Key().String()), 0
	for _, index := range s.cluster.Live() {
		n := s.cluster.Nodes[index]
		if !a.Profile.LoggedNodes.Matches(labels.Set(n.Object.Labels)) {
			continue
		}
		if lines++; lines > loggedNodes && n != chosen {
			continue
		}
		if i, fits := slices.BinarySearch(a.Feasible, index); fits {
			var scores []any
			for _, part := range ranking.Parts {
				scores = append(scores, part.Plugin, part.Weight*int64(part.Scores[i]))
			}
			log.Info("node fits", "node", n.Name, "total", ranking.Totals[i], slog.Group("score", scores...))
			continue
		}
		var details []string
		for _, reason := range a.Reasons(n) {
			details = append(details, reason.Plugin+": "+reason.Detail())
		}
		if len(details) > 0 {
			log.Info("node does not fit", "node", n.Name, "reasons", details)
		}
	}
	name := ""
	if chosen != nil {
		name = chosen.Name
	}
	log.Info("decision", "node", name, "feasible", len(a.Feasible), "nodes", len(s.cluster.Live()), "notLogged", max(lines-loggedNodes, 0))
}
