package engine

import (
	"math/rand/v2"
	"slices"

	"github.com/proa-run/proa/internal/scheduling/model"
)

// Ranking is the scores of the feasible nodes, in their order.
type Ranking struct {
	Totals []int64
	// Parts holds the plugins that had something to say, if they were asked for.
	Parts []Part
}

// Part is one plugin's scores, from 0 to 100.
type Part struct {
	Plugin string
	Weight int64
	Scores []int32
}

// Rank scores every feasible node. With parts, it keeps each plugin's scores too.
func (a *Attempt) Rank(parts bool) (Ranking, error) {
	n := len(a.Feasible)
	a.scores, a.totals = slices.Grow(a.scores[:0], n)[:n], slices.Grow(a.totals[:0], n)[:n]
	clear(a.totals)
	ranking, scores := Ranking{Totals: a.totals}, a.scores
	if n == 0 {
		return ranking, nil
	}
	add := func(plugin string, weight int64) {
		totals := ranking.Totals[:len(scores)]
		for i, score := range scores {
			totals[i] += weight * int64(score)
		}
		if parts {
			ranking.Parts = append(ranking.Parts, Part{plugin, weight, slices.Clone(scores)})
		}
	}
	for _, rule := range a.Profile.Scores {
		began := a.began()
		if rule.Plugin(a.Cluster, a.Pod, a.Feasible, scores) {
			add(rule.Name, rule.Weight)
		}
		a.ended("Score", rule.Name, began)
	}
	for _, p := range a.Profile.Scorers {
		began := a.began()
		if a.scoreWith(p, scores); a.failure != nil {
			return ranking, a.failure
		}
		add(p.Name, p.Weight)
		a.ended("Score", p.Name, began)
	}
	for _, e := range a.Profile.Extenders {
		if e.PrioritizeVerb == "" || !e.Interested(a.Pod.Object) {
			continue
		}
		// As upstream, go on without: every node that is left will do.
		byName, err := e.Prioritize(a.ctx, a.Pod.Object, a.objects(a.Feasible))
		if err != nil {
			a.Skipped = append(a.Skipped, err)
			continue
		}
		for i, index := range a.Feasible {
			scores[i] = byName[a.Cluster.Nodes[index].Name]
		}
		add(e.Name, e.Weight)
	}
	return ranking, nil
}

// Best returns a feasible node with the highest total, each of them as likely as the others.
func (a *Attempt) Best(r Ranking, random *rand.Rand) *model.Node {
	best, ties := slices.Max(r.Totals), 0
	for _, total := range r.Totals {
		if total == best {
			ties++
		}
	}
	i := 0
	for skip := random.IntN(ties); ; i++ {
		if r.Totals[i] == best {
			if skip--; skip < 0 {
				return a.Cluster.Nodes[a.Feasible[i]]
			}
		}
	}
}
