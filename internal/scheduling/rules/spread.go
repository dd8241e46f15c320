package rules

import (
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/scheduling/model"
)

// Spread keeps the pods of one group evenly spread over the domains of a topology.
type Spread struct {
	// Defaults apply to a pod without constraints of its own, among the pods that share its
	// Services and its controller.
	Defaults []corev1.TopologySpreadConstraint
	// Lenient lets nodes that lack one of the default topologies take part in the others.
	Lenient bool
}

// constraint is a spread constraint with its counts.
type constraint struct {
	*corev1.TopologySpreadConstraint
	topology *model.Topology
	// peers is nil for an empty selector, which counts no pod.
	peers *model.Matcher
	tally *model.Tally
	// self is 1 if the pod would count too.
	self int32
	// eligible marks the nodes whose pods count, by index, and present the domains that have such a node.
	eligible, present []bool
	counts            []int32
}

// constraints returns those of one strictness, not yet counted.
func (s *Spread) constraints(c *model.Cluster, p *model.Pod, when corev1.UnsatisfiableConstraintAction) (found []*constraint) {
	obj := p.Object
	specs, own := obj.Spec.TopologySpreadConstraints, len(obj.Spec.TopologySpreadConstraints) > 0
	if !own {
		specs = s.Defaults
	}
	var selector labels.Selector
	for i := range specs {
		spec := &specs[i]
		if spec.WhenUnsatisfiable != when {
			continue
		}
		if own {
			selector = model.Selector(spec.LabelSelector)
			for _, key := range spec.MatchLabelKeys {
				if value, has := obj.Labels[key]; has {
					same, _ := labels.SelectorFromValidatedSet(labels.Set{key: value}).Requirements()
					selector = selector.Add(same...)
				}
			}
		} else if selector == nil {
			if selector = c.Siblings(p); selector.Empty() {
				return nil
			}
		}
		con := &constraint{TopologySpreadConstraint: spec, topology: c.Topology(spec.TopologyKey), tally: &model.Tally{},
			self: one(selector.Matches(labels.Set(obj.Labels)))}
		if !selector.Empty() {
			con.peers = model.Peers(obj.Namespace, selector)
			con.tally = c.Tally(con.peers)
		}
		found = append(found, con)
	}
	return found
}

// labelled narrows nodes, in place, to those that are in a domain of every constraint.
func labelled(constraints []*constraint, nodes []int32) []int32 {
	for _, con := range constraints {
		kept := nodes[:0]
		for _, node := range nodes {
			if con.topology.Of[node] != model.NoDomain {
				kept = append(kept, node)
			}
		}
		nodes = kept
	}
	return nodes
}

// count adds up the pods on those of the nodes that the constraint's policies let take part.
func (con *constraint) count(c *model.Cluster, p *model.Pod, nodes []int32) {
	var policies []*Check
	if ptr.Deref(con.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor) == corev1.NodeInclusionPolicyHonor {
		policies = append(policies, ownNodeAffinity(p))
	}
	if ptr.Deref(con.NodeTaintsPolicy, "") == corev1.NodeInclusionPolicyHonor {
		policies = append(policies, Taints(c, p))
	}
	for _, policy := range policies {
		if policy != nil {
			nodes = c.Keep(policy.Shape, policy.Candidates(c, slices.Clone(nodes)), policy.Passes)
		}
	}
	of := con.topology.Of
	con.eligible, con.present, con.counts = make([]bool, len(of)), make([]bool, len(con.topology.Values)), make([]int32, len(con.topology.Values))
	for _, node := range nodes {
		if domain := of[node]; domain != model.NoDomain {
			con.eligible[node], con.present[domain] = true, true
		}
	}
	for _, count := range con.tally.Counts {
		if con.eligible[count.Node] {
			con.counts[of[count.Node]] += count.Pods
		}
	}
}

// limit is a constraint that must hold.
type limit struct {
	*constraint
	// least is the count of the domain emptiest, and next the least of all others.
	emptiest, least, next int32
	// domains is how many there are. With fewer than minDomains, an empty one is imagined.
	domains, minDomains int32
	worth               func(*model.Pod) int32
}

func newLimit(c *model.Cluster, con *constraint) *limit {
	peers := con.peers
	l := &limit{constraint: con, least: math.MaxInt32, next: math.MaxInt32, minDomains: ptr.Deref(con.MinDomains, 1),
		worth: func(p *model.Pod) int32 { return one(peers != nil && c.Matches(peers, p)) }}
	for domain, count := range con.counts {
		if !con.present[domain] {
			continue
		}
		if l.domains++; count < l.least {
			l.emptiest, l.least, l.next = int32(domain), count, l.least
		} else {
			l.next = min(l.next, count)
		}
	}
	return l
}

// Filter is a [Filter].
func (s *Spread) Filter(c *model.Cluster, p *model.Pod) *Check {
	constraints := s.constraints(c, p, corev1.DoNotSchedule)
	if len(constraints) == 0 {
		return nil
	}
	nodes := labelled(constraints, slices.Clone(c.Live()))
	var limits []*limit
	var peers []*model.Matcher
	for _, con := range constraints {
		con.count(c, p, nodes)
		if limits = append(limits, newLimit(c, con)); con.peers != nil {
			peers = append(peers, con.peers)
		}
	}
	counted := func(change model.Change) bool {
		return slices.ContainsFunc(peers, func(m *model.Matcher) bool { return c.Matches(m, change.Pod) })
	}
	return &Check{
		Wakes: Wakes{model.NodeChanged: always, model.NodeGone: always, model.PodCame: counted, model.PodLeft: counted},
		Test: func(n *model.Node, why *Reasons) bool {
			fits := true
			for _, l := range limits {
				fits = l.test(n, why) && fits
			}
			return fits
		},
	}
}

func (l *limit) test(n *model.Node, why *Reasons) bool {
	const cause = "node(s) didn't match pod topology spread constraints"
	domain := l.topology.Of[n.Index]
	if domain == model.NoDomain {
		return why != nil && why.Add(Reason{Cause: cause + " (missing required label)", Firm: true, Subject: l.TopologySpreadConstraint,
			Detail: Says("has no label %s to spread by", l.TopologyKey)})
	}
	count, least := l.counts[domain], l.least
	if n.IsTrial() && l.eligible[n.Index] {
		if count += n.Shift(l.worth); domain == l.emptiest {
			least = l.next
		}
		least = min(least, count)
	}
	if l.domains < l.minDomains {
		least = 0
	}
	skew := count + l.self - least
	return skew <= l.MaxSkew || why != nil && why.Add(l.exceeded(cause, domain, skew, least))
}

func (l *limit) exceeded(cause string, domain, skew, least int32) Reason {
	return Reason{Cause: cause, Gap: int64(skew - l.MaxSkew), Subject: l.TopologySpreadConstraint, Detail: func() string {
		against := fmt.Sprintf("%s has %d", l.topology.Name(l.emptiest), least)
		if l.domains < l.minDomains {
			against = fmt.Sprintf("only %d of at least %d domains exist", l.domains, l.minDomains)
		}
		return fmt.Sprintf("%s would have %s while %s: skew %d, at most %d", l.topology.Name(domain), Plural(skew+least, "pod"), against, skew, l.MaxSkew)
	}}
}
