package rules

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/scheduling/model"
)

// Score is a [Score]. It prefers the nodes whose domains hold the fewest of the pod's peers.
func (s *Spread) Score(c *model.Cluster, p *model.Pod, nodes, out []int32) bool {
	constraints := s.constraints(c, p, corev1.ScheduleAnyway)
	if len(constraints) == 0 {
		return false
	}
	rated, counted := nodes, c.Live()
	if len(p.Object.Spec.TopologySpreadConstraints) > 0 || !s.Lenient {
		rated, counted = labelled(constraints, slices.Clone(rated)), labelled(constraints, slices.Clone(counted))
	}
	crowding := make([]float64, len(rated))
	for _, con := range constraints {
		con.addCrowding(c, p, counted, rated, crowding)
	}
	least, most := int64(math.MaxInt64), int64(0)
	for i := range crowding {
		crowding[i] = math.Round(crowding[i])
		least, most = min(least, int64(crowding[i])), max(most, int64(crowding[i]))
	}
	// rated is in the order of nodes. The nodes that it leaves out get nothing.
	next := 0
	for i, node := range nodes {
		if out[i] = 0; next == len(rated) || rated[next] != node {
			continue
		}
		if out[i] = MaxScore; most > 0 {
			out[i] = int32(MaxScore * (most + least - int64(crowding[next])) / most)
		}
		next++
	}
	return true
}

// addCrowding adds each rated node's count. A pod weighs more in a topology of many domains, where
// counts are small, and a large maxSkew waters the differences down.
func (con *constraint) addCrowding(c *model.Cluster, p *model.Pod, counted, rated []int32, crowding []float64) {
	of, byHost := con.topology.Of, con.TopologyKey == corev1.LabelHostname
	var counts []int32
	domains := len(rated)
	if byHost {
		counts = make([]int32, len(of))
		for _, count := range con.tally.Counts {
			counts[count.Node] = count.Pods
		}
	} else {
		con.count(c, p, counted)
		counts, domains = con.counts, con.domainsAmong(rated)
	}
	weight, slack := math.Log(float64(domains+2)), float64(con.MaxSkew-1)
	for i, node := range rated {
		at := of[node]
		if at == model.NoDomain {
			continue
		}
		if byHost {
			at = node
		}
		crowding[i] += float64(counts[at])*weight + slack
	}
}

// domainsAmong counts the nodes without the label as one more domain.
func (con *constraint) domainsAmong(nodes []int32) (domains int) {
	seen := make([]bool, len(con.topology.Values)+1)
	for _, node := range nodes {
		if at := con.topology.Of[node] - model.NoDomain; !seen[at] {
			seen[at] = true
			domains++
		}
	}
	return domains
}
