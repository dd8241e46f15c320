package probe

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"github.com/proa-run/proa/internal/node/lifecycle"
)

// firstRetry is the pause after a new container's first failed readiness probe. It doubles until
// it reaches the period, so a server that needs 50 ms to listen does not wait 10 s for traffic.
const firstRetry = 20 * time.Millisecond

// Verdict is what the probes have concluded about one run.
type Verdict struct {
	Started, Ready bool
	// Unhealthy says why the container must be stopped, and Grace, if set, how many seconds it has.
	Unhealthy string
	Grace     *int64
}

// Monitor probes one run of a container. Set its exported fields, then call Start.
type Monitor struct {
	Target    Target
	StartedAt time.Time
	Clock     clock.Clock
	// Changed is called after the verdict has changed, and Failed for each failure that counts.
	Changed func()
	Failed  func(message string)

	mu      sync.Mutex
	verdict Verdict
}

// Start probes, in goroutines started by spawn, until ctx ends. It carries on from known, the
// verdict that an earlier agent reached.
func (m *Monitor) Start(ctx context.Context, spawn func(func()), known Verdict) {
	c := m.Target.Container
	m.verdict = Verdict{Started: known.Started || c.StartupProbe == nil, Ready: known.Ready || c.ReadinessProbe == nil}
	follow := func() {
		if c.LivenessProbe != nil {
			spawn(func() { m.watchLiveness(ctx, c.LivenessProbe) })
		}
		if c.ReadinessProbe != nil {
			spawn(func() { m.watchReadiness(ctx, c.ReadinessProbe) })
		}
	}
	if m.verdict.Started {
		follow()
		return
	}
	spawn(func() {
		if m.awaitStartup(ctx, c.StartupProbe) {
			follow()
		}
	})
}

// Verdict returns the present verdict.
func (m *Monitor) Verdict() Verdict {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.verdict
}

func (m *Monitor) conclude(change func(*Verdict)) {
	m.mu.Lock()
	before := m.verdict
	change(&m.verdict)
	changed := m.verdict != before
	m.mu.Unlock()
	if changed {
		m.Changed()
	}
}

func (m *Monitor) condemn(kind string, p *corev1.Probe) {
	m.conclude(func(v *Verdict) {
		v.Unhealthy, v.Grace = "failed its "+kind+" probe", p.TerminationGracePeriodSeconds
	})
}

func (m *Monitor) awaitStartup(ctx context.Context, p *corev1.Probe) bool {
	for healthy := range m.conclusions(ctx, "Startup", p, 0) {
		if healthy {
			m.conclude(func(v *Verdict) { v.Started = true })
		} else {
			m.condemn("startup", p)
		}
		return healthy
	}
	return false
}

func (m *Monitor) watchLiveness(ctx context.Context, p *corev1.Probe) {
	for healthy := range m.conclusions(ctx, "Liveness", p, 0) {
		if !healthy {
			m.condemn("liveness", p)
			return
		}
	}
}

func (m *Monitor) watchReadiness(ctx context.Context, p *corev1.Probe) {
	retry := firstRetry
	if m.Verdict().Ready { // failures count from the first
		retry = 0
	}
	for healthy := range m.conclusions(ctx, "Readiness", p, retry) {
		m.conclude(func(v *Verdict) { v.Ready = healthy })
	}
}

// conclusions repeats a probe, and yields its result whenever enough in a row agree. If retry is
// not zero, the probe is repeated early until it first succeeds, and those failures do not count.
func (m *Monitor) conclusions(ctx context.Context, kind string, p *corev1.Probe, retry time.Duration) iter.Seq[bool] {
	return func(yield func(bool) bool) {
		period := lifecycle.Seconds(int64(max(p.PeriodSeconds, 1)))
		var successes, failures int32
		for next := m.StartedAt.Add(lifecycle.Seconds(int64(p.InitialDelaySeconds))); m.sleepUntil(ctx, next); {
			next = m.Clock.Now().Add(period)
			switch err := m.Target.check(ctx, p); {
			case ctx.Err() != nil || errors.Is(err, errNoVerdict):
				continue
			case err == nil:
				successes, failures, retry = successes+1, 0, 0
			case retry > 0 && retry < period:
				next, retry = m.Clock.Now().Add(retry), 2*retry
				continue
			default:
				successes, failures = 0, failures+1
				m.Failed(fmt.Sprintf("%s probe failed: %v", kind, err))
			}
			if (successes >= max(p.SuccessThreshold, 1) || failures >= max(p.FailureThreshold, 1)) && !yield(successes > 0) {
				return
			}
		}
	}
}

// sleepUntil reports whether the time came before ctx ended.
func (m *Monitor) sleepUntil(ctx context.Context, at time.Time) bool {
	if wait := at.Sub(m.Clock.Now()); wait > 0 {
		timer := m.Clock.NewTimer(wait)
		defer timer.Stop()
		select {
		case <-timer.C():
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
