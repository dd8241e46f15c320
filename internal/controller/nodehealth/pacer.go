package nodehealth

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/node/topology"
)

// When much of a zone fails at once, the network is a likelier cause than the nodes, and moving
// pods does harm. So the pace of eviction drops, or in a small zone stops.
const (
	normalPace      = 10 * time.Second
	cautiousPace    = 100 * time.Second
	never           = time.Duration(0)
	troubledShare   = 0.55
	troubledAtLeast = 3
	smallZone       = 50

	// excludeLabel keeps a node out of the counts.
	excludeLabel = "node.kubernetes.io/exclude-disruption"
)

// tally counts nodes.
type tally struct{ ready, unready int }

// dark reports whether there are nodes, and none is ready.
func (t tally) dark() bool { return t.ready == 0 && t.unready > 0 }

// pace returns the time between the evictions of two nodes of a zone. A dark zone in a cluster that
// has ready nodes is an outage of that zone, whose pods should move.
func (t tally) pace() time.Duration {
	all := t.ready + t.unready
	switch {
	case t.dark() || t.unready < troubledAtLeast || float64(t.unready) < troubledShare*float64(all):
		return normalPace
	case all > smallZone:
		return cautiousPace
	default:
		return never
	}
}

// pacer decides when an ailing node's pods may start to be evicted.
type pacer struct {
	grace   time.Duration
	cluster tally
	zones   map[string]tally
	// lastTurn holds when each zone last had a node tainted.
	lastTurn map[string]time.Time
	// resume gives the other nodes time to return after the first has, when all were silent.
	resume time.Time
}

func newPacer(grace time.Duration) *pacer {
	return &pacer{grace: grace, zones: map[string]tally{}, lastTurn: map[string]time.Time{}}
}

// observe counts a change of a node, and reports whether it alters the rules for others.
func (p *pacer) observe(old, cur *corev1.Node, now time.Time) bool {
	type rules struct {
		dark             bool
		oldPace, curPace time.Duration
	}
	current := func() rules { return rules{p.cluster.dark(), p.zones[zoneOf(old)].pace(), p.zones[zoneOf(cur)].pace()} }
	before := current()
	p.count(old, -1)
	p.count(cur, +1)
	if before.dark && !p.cluster.dark() && old != nil && readiness(old) == corev1.ConditionUnknown {
		p.resume = now.Add(p.grace)
	}
	return before != current()
}

func (p *pacer) count(node *corev1.Node, n int) {
	if node == nil {
		return
	}
	if _, excluded := node.Labels[excludeLabel]; excluded {
		return
	}
	zone := p.zones[zoneOf(node)]
	for _, t := range []*tally{&p.cluster, &zone} {
		if readiness(node) == corev1.ConditionTrue {
			t.ready += n
		} else {
			t.unready += n
		}
	}
	p.zones[zoneOf(node)] = zone
}

// turn takes the zone's turn for node if it is free. Otherwise it says when it will be, or returns
// the zero time if only a change of other nodes can free it.
func (p *pacer) turn(node *corev1.Node, now time.Time) (taken bool, next time.Time) {
	zone := zoneOf(node)
	pace := p.zones[zone].pace()
	if p.cluster.dark() || pace == never {
		return false, time.Time{}
	}
	if next = p.lastTurn[zone].Add(pace); next.Before(p.resume) {
		next = p.resume
	}
	if now.Before(next) {
		return false, next
	}
	p.lastTurn[zone] = now
	return true, time.Time{}
}

func zoneOf(node *corev1.Node) string {
	if node == nil {
		return ""
	}
	return topology.GetZoneKey(node)
}
