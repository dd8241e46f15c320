package model

// maxTopologies bounds the label keys whose domains are kept.
const maxTopologies = 64

// NoDomain is the domain of a node that lacks the label.
const NoDomain = -1

// Topology divides the nodes into domains by the value of one label.
type Topology struct {
	Key string
	// Of is the domain of each node, by index.
	Of []int32
	// Values is the label's value in each domain.
	Values []string
}

// Topology returns the domains of a label. They are right until the next change.
func (c *Cluster) Topology(key string) *Topology {
	if t := c.topologies[key]; t != nil {
		return t
	}
	if len(c.topologies) >= maxTopologies {
		clear(c.topologies)
	}
	t := &Topology{Key: key, Of: make([]int32, len(c.Nodes))}
	domains := map[string]int32{}
	for i, n := range c.Nodes {
		t.Of[i] = NoDomain
		if n.Object == nil {
			continue
		}
		if value, has := n.Object.Labels[key]; has {
			domain, known := domains[value]
			if !known {
				domain, t.Values = int32(len(t.Values)), append(t.Values, value)
				domains[value] = domain
			}
			t.Of[i] = domain
		}
	}
	c.topologies[key] = t
	return t
}

// Sum adds up a tally by domain.
func (t *Topology) Sum(tally *Tally) []int32 {
	sums := make([]int32, len(t.Values))
	for _, count := range tally.Counts {
		if domain := t.Of[count.Node]; domain != NoDomain {
			sums[domain] += count.Pods
		}
	}
	return sums
}

// Name words a domain as a label.
func (t *Topology) Name(domain int32) string { return t.Key + "=" + t.Values[domain] }
