package nodehealth

import "time"

// maxSecondChance bounds the last part of the grace period, which must pass in real time. When the
// clock leaps, because a test moved it or this machine slept, every node is overdue at once; the
// second chance lets the living ones speak before they are judged.
const maxSecondChance = 2 * time.Second

// pulse is what this controller has itself seen of a node's heartbeats. The times that a node
// writes are never compared with ours, so clocks need not agree, and a restart begins afresh.
type pulse struct {
	// seen is when the last heartbeat arrived, by the cluster's clock.
	seen time.Time
	// missed is when the node was first found overdue, in real time.
	missed time.Time
}

// verdict says whether a node is silent, and otherwise when to ask again.
type verdict struct {
	silent bool
	// at is a time of the cluster's clock, after a span of real time. Either may be zero.
	at    time.Time
	after time.Duration
}

func (p *pulse) check(grace time.Duration, now, realNow time.Time) verdict {
	secondChance := min(maxSecondChance, grace/4)
	deadline := p.seen.Add(grace)
	if overdue := deadline.Add(-secondChance); now.Before(overdue) {
		return verdict{at: overdue}
	}
	if p.missed.IsZero() {
		p.missed = realNow
	}
	if left := p.missed.Add(secondChance).Sub(realNow); left > 0 {
		return verdict{after: left}
	}
	if now.Before(deadline) {
		return verdict{at: deadline}
	}
	return verdict{silent: true}
}
