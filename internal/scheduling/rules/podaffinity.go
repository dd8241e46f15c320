package rules

import (
	"fmt"
	"math"
	"slices"

	"github.com/proa-run/proa/internal/scheduling/model"
)

// PodAffinity draws pods to one another, and keeps them apart.
type PodAffinity struct {
	// HardWeight is what another pod's required affinity to this one adds to a score.
	HardWeight int32
	// IgnoreOthers skips the score for pods that prefer nothing themselves.
	IgnoreOthers bool
}

// presence counts, in each domain of a topology, the pods that matter to one term.
type presence struct {
	term     *model.Term
	topology *model.Topology
	counts   []int32
	// worth is what one pod adds to the count.
	worth func(*model.Pod) int32
}

// around returns a node's domain, and the count there.
func (p *presence) around(n *model.Node) (domain, count int32) {
	if domain = p.topology.Of[n.Index]; domain == model.NoDomain {
		return domain, 0
	}
	if n.IsTrial() {
		return domain, p.counts[domain] + n.Shift(p.worth)
	}
	return domain, p.counts[domain]
}

func presenceOf(c *model.Cluster, term *model.Term, matchers ...*model.Matcher) presence {
	topology := c.Topology(term.TopologyKey)
	return presence{term, topology, topology.Sum(c.Tally(matchers...)), func(p *model.Pod) int32 { return one(c.MatchesAll(matchers, p)) }}
}

// affinityCheck is the required terms that bear on one pod.
type affinityCheck struct {
	// wanted counts the pods that match all affinity terms at once.
	wanted []presence
	// founder is set if the pod matches its own terms, so that it can be the first of its kind.
	founder bool
	// company is the sum of all counts in wanted.
	company int32
	// shunned counts pods that this one avoids, and shunning those that avoid it, by topology key.
	shunned, shunning []presence
}

// Filter is a [Filter].
func (*PodAffinity) Filter(c *model.Cluster, p *model.Pod) *Check {
	var check affinityCheck
	var friends, foes []*model.Matcher
	for _, term := range p.Terms {
		switch term.Kind {
		case model.RequiredAffinity:
			friends = append(friends, term.Matcher)
		case model.RequiredAntiAffinity:
			foes = append(foes, term.Matcher)
			check.shunned = append(check.shunned, presenceOf(c, term, term.Matcher))
		}
	}
	for _, term := range p.Terms {
		if term.Kind == model.RequiredAffinity {
			wanted := presenceOf(c, term, friends...)
			for _, count := range wanted.counts {
				check.company += count
			}
			check.wanted, check.founder = append(check.wanted, wanted), c.MatchesAll(friends, p)
		}
	}
	check.findShunning(c, p)
	if len(check.wanted)+len(check.shunned)+len(check.shunning) == 0 {
		return nil
	}
	wakes := Wakes{model.NodeChanged: always, model.NodeGone: always, model.NamespaceChanged: always, model.PodLeft: func(change model.Change) bool {
		return len(friends) > 0 && c.MatchesAll(friends, change.Pod) ||
			slices.ContainsFunc(foes, func(m *model.Matcher) bool { return c.Matches(m, change.Pod) }) ||
			slices.ContainsFunc(change.Pod.Terms, func(t *model.Term) bool { return shuns(c, t, p) })
	}}
	if len(friends) > 0 {
		wakes[model.PodCame] = func(change model.Change) bool { return c.MatchesAll(friends, change.Pod) }
	}
	return &Check{Test: check.test, Wakes: wakes}
}

func shuns(c *model.Cluster, term *model.Term, p *model.Pod) bool {
	return term.Kind == model.RequiredAntiAffinity && c.Matches(term.Matcher, p)
}

func (a *affinityCheck) findShunning(c *model.Cluster, p *model.Pod) {
	byKey := func(term *model.Term) *presence {
		for i := range a.shunning {
			if a.shunning[i].term.TopologyKey == term.TopologyKey {
				return &a.shunning[i]
			}
		}
		topology := c.Topology(term.TopologyKey)
		a.shunning = append(a.shunning, presence{term, topology, make([]int32, len(topology.Values)), func(other *model.Pod) (n int32) {
			for _, t := range other.Terms {
				n += one(t.TopologyKey == term.TopologyKey && shuns(c, t, p))
			}
			return n
		}})
		return &a.shunning[len(a.shunning)-1]
	}
	for _, held := range c.HeldAgainst(p) {
		if held.Kind != model.RequiredAntiAffinity {
			continue
		}
		into := byKey(held.Term)
		for _, count := range held.Counts {
			if domain := into.topology.Of[count.Node]; domain != model.NoDomain {
				into.counts[domain] += count.Pods
			}
		}
	}
	// Nominees are in no count, but a trial may hold them.
	for nominee := range c.Nominees() {
		for _, term := range nominee.Terms {
			if shuns(c, term, p) {
				byKey(term)
			}
		}
	}
}

func (a *affinityCheck) test(n *model.Node, why *Reasons) bool {
	fits := len(a.wanted) == 0 || a.testWanted(n, why)
	for i := range a.shunned {
		if domain, count := a.shunned[i].around(n); count > 0 {
			if why == nil {
				return false
			}
			p := &a.shunned[i]
			fits = why.Add(Reason{Cause: "node(s) didn't match pod anti-affinity rules", Gap: int64(count), Subject: p.term, Detail: func() string {
				return fmt.Sprintf("must avoid pods with %s, and %s has %d", model.SelectorText(p.term.Matcher.Selector), p.topology.Name(domain), count)
			}})
		}
	}
	for i := range a.shunning {
		if domain, count := a.shunning[i].around(n); count > 0 {
			if why == nil {
				return false
			}
			p := &a.shunning[i]
			fits = why.Add(Reason{Cause: "node(s) didn't satisfy existing pods anti-affinity rules", Gap: int64(count), Detail: func() string {
				return fmt.Sprintf("%s has %s with an anti-affinity to this one", p.topology.Name(domain), Plural(count, "pod"))
			}})
		}
	}
	return fits
}

func (a *affinityCheck) testWanted(n *model.Node, why *Reasons) bool {
	const cause = "node(s) didn't match pod affinity rules"
	company := a.company
	for i := range a.wanted {
		if domain, count := a.wanted[i].around(n); domain != model.NoDomain {
			company += count - a.wanted[i].counts[domain]
		}
	}
	fits := true
	for i := range a.wanted {
		p := &a.wanted[i]
		domain, count := p.around(n)
		if count > 0 || domain != model.NoDomain && a.founder && company == 0 {
			continue
		}
		if why == nil {
			return false
		}
		fits = why.Add(Reason{Cause: cause, Firm: true, Subject: p.term, Detail: func() string {
			needs := "needs a pod with " + model.SelectorText(p.term.Matcher.Selector)
			if len(a.wanted) > 1 {
				needs += " that matches its other terms too"
			}
			if domain == model.NoDomain {
				return needs + ", and the node has no label " + p.topology.Key
			}
			return needs + ", and " + p.topology.Name(domain) + " has none"
		}})
	}
	return fits
}

// Score is a [Score].
func (a *PodAffinity) Score(c *model.Cluster, p *model.Pod, nodes, out []int32) bool {
	pulls := map[*model.Topology][]int64{}
	add := func(term *model.Term, weight int32, tally *model.Tally) {
		topology := c.Topology(term.TopologyKey)
		for _, count := range tally.Counts {
			if domain := topology.Of[count.Node]; domain != model.NoDomain {
				if pulls[topology] == nil {
					pulls[topology] = make([]int64, len(topology.Values))
				}
				pulls[topology][domain] += int64(weight) * int64(count.Pods)
			}
		}
	}
	prefers := false
	for _, term := range p.Terms {
		if term.Kind == model.Preferred {
			prefers = true
			add(term, term.Weight, c.Tally(term.Matcher))
		}
	}
	if a.IgnoreOthers && !prefers {
		return false
	}
	for _, held := range c.HeldAgainst(p) {
		if held.Kind == model.Preferred {
			add(held.Term, held.Weight, &held.Tally)
		} else if held.Kind == model.RequiredAffinity && a.HardWeight > 0 {
			add(held.Term, a.HardWeight, &held.Tally)
		}
	}
	if len(pulls) == 0 {
		return false
	}
	sums := make([]int64, len(nodes))
	for topology, pull := range pulls {
		for i, node := range nodes {
			if domain := topology.Of[node]; domain != model.NoDomain {
				sums[i] += pull[domain]
			}
		}
	}
	least, most := int64(math.MaxInt64), int64(math.MinInt64)
	for _, sum := range sums {
		least, most = min(least, sum), max(most, sum)
	}
	for i, sum := range sums {
		out[i] = int32(MaxScore * (float64(sum-least) / float64(max(most-least, 1))))
	}
	return true
}
