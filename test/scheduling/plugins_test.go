package scheduling

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/scheduler"
	"github.com/proa-run/proa/scheduler/framework"
)

var ours = by(scheduler.DefaultName)

func plugin(p framework.Plugin) scheduler.Option {
	return scheduler.Plugin("Mine", func(framework.Setup) (framework.Plugin, error) { return p, nil })
}

// brittle panics at the point that a pod is named for.
type brittle struct{ unreserved atomic.Int32 }

func at(point string, a *framework.Attempt) error {
	if a.Pod.Name == point {
		panic("at " + point)
	}
	return nil
}

func (*brittle) PreFilter(_ context.Context, a *framework.Attempt, _ iter.Seq[framework.Node]) error {
	return at("prefilter", a)
}

func (*brittle) Filter(_ context.Context, a *framework.Attempt, _ framework.Node) error {
	return at("filter", a)
}

func (*brittle) PostFilter(_ context.Context, a *framework.Attempt, _ map[string]string) (string, error) {
	return "", at("postfilter", a)
}

func (*brittle) Score(_ context.Context, a *framework.Attempt, _ framework.Node) (int64, error) {
	if a.Pod.Name == "overscore" {
		return 101, nil
	}
	return 0, at("score", a)
}
func (*brittle) Reserve(_ context.Context, a *framework.Attempt, _ string) error {
	return at("reserve", a)
}
func (b *brittle) Unreserve(context.Context, *framework.Attempt, string) { b.unreserved.Add(1) }
func (*brittle) Permit(_ context.Context, a *framework.Attempt, _ string) error {
	return at("permit", a)
}

func (*brittle) Bind(_ context.Context, a *framework.Attempt, _ string) (bool, error) {
	return a.Pod.Name == "liar", at("bind", a)
}

func TestAPluginThatPanicsFailsOnlyItsAttempt(t *testing.T) {
	s, p := start(t, "", node("a", "1"), node("b", "1")), &brittle{}
	s.beside(plugin(p), scheduler.ConfigFile(writeFile(t, configHead+patient)))
	s.create(pod("postfilter", "9", ours))
	s.waits("postfilter", "plugin Mine: panic: at postfilter")
	for _, point := range []string{"prefilter", "filter", "score", "reserve", "permit", "bind"} {
		s.create(pod(point, "1", ours))
		s.waits(point, "plugin Mine: panic: at "+point)
	}
	s.create(pod("overscore", "1", ours), pod("liar", "1", ours))
	s.waits("overscore", "outside 0 to 100")
	s.waits("liar", "the binder reported success, but")
	// All that was reserved is free again.
	s.create(pod("sound-1", "1", ours), pod("sound-2", "1", ours))
	s.lands("sound-1", "a", "b")
	s.lands("sound-2", "a", "b")
	if got := p.unreserved.Load(); got != 4 {
		t.Errorf("%d reservations were undone", got)
	}
}

// gang holds pods until three have room.
type gang struct {
	members atomic.Int32
	whole   chan struct{}
}

func (g *gang) Permit(ctx context.Context, _ *framework.Attempt, _ string) error {
	if g.members.Add(1) == 3 {
		close(g.whole)
	}
	select {
	case <-g.whole:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func TestPermitHoldsRoomWhileOtherPodsAreScheduled(t *testing.T) {
	s, g := start(t, "", node("a", "3"), pod("member-1", "1", ours), pod("member-2", "1", ours), pod("outsider", "2", ours)), &gang{whole: make(chan struct{})}
	s.beside(plugin(g))
	s.waits("outsider", "Insufficient cpu")
	if s.pod("member-1").Spec.NodeName != "" {
		t.Fatal("a member was bound before the gang was whole")
	}
	s.create(pod("member-3", "1", ours))
	for i := range 3 {
		s.lands(fmt.Sprint("member-", i+1), "a")
	}
}

// door lets pods pass once it is open, the last name first.
type door struct{ open atomic.Bool }

func (*door) Less(a, b *corev1.Pod) bool { return a.Name > b.Name }

func (d *door) Filter(context.Context, *framework.Attempt, framework.Node) error {
	if !d.open.Load() {
		return framework.Reject("the door is shut")
	}
	return nil
}

func TestAPluginSortsTheQueueAndHasItsRejectionsRetried(t *testing.T) {
	s, d, retry := start(t, "", node("a", "1"), pod("x", "1", ours), pod("z", "1", ours), pod("y", "1", ours)), &door{}, make(chan func(), 1)
	s.beside(scheduler.ConfigFile(writeFile(t, configHead+patient)), scheduler.Plugin("Door", func(setup framework.Setup) (framework.Plugin, error) {
		retry <- setup.Retry
		return d, nil
	}))
	s.waits("x", "1 the door is shut")
	d.open.Store(true)
	(<-retry)()
	s.lands("z", "a")
}

// counter counts how often it is asked.
type counter struct{ calls atomic.Int32 }

func (*counter) CacheKey(*corev1.Pod) string { return "" }

func (c *counter) Filter(context.Context, *framework.Attempt, framework.Node) error {
	c.calls.Add(1)
	return nil
}

func TestACacheablePluginIsAskedOnlyAboutNodesThatChanged(t *testing.T) {
	s, c := start(t, ""), &counter{}
	var names []string
	for i := range 20 {
		names = append(names, fmt.Sprint("n", i))
		s.create(node(names[i], "8"), pod(fmt.Sprint("p-", i), "1", ours))
	}
	s.beside(plugin(c))
	for i := range 20 {
		s.lands(fmt.Sprint("p-", i), names...)
	}
	if got := c.calls.Load(); got != 20+19 {
		t.Errorf("it was asked %d times about 20 pods on 20 nodes", got)
	}
}

func TestASchedulerWithAWrongPluginDoesNotStart(t *testing.T) {
	s := start(t, "")
	failing := scheduler.Plugin("Mine", func(framework.Setup) (framework.Plugin, error) { return nil, errors.New("no licence") })
	contains(t, fmt.Sprint(scheduler.Run(t.Context(), s.RESTConfig(), failing)), "Mine cannot start: no licence")
	contains(t, fmt.Sprint(scheduler.Run(t.Context(), s.RESTConfig(), plugin(struct{}{}))), "implements none of the framework's interfaces")
}

func TestASecondSchedulerTakesOverTheLease(t *testing.T) {
	s := start(t, "", node("a", "4"), pod("first", "1", ours))
	elected := scheduler.ConfigFile(writeFile(t, configHead+"leaderElection: {leaderElect: true, retryPeriod: 50ms}"))
	stop := s.beside(elected)
	s.lands("first", "a")
	c := &counter{}
	s.beside(elected, plugin(c))
	s.create(pod("second", "1", ours))
	if s.lands("second", "a"); c.calls.Load() > 0 {
		t.Error("the scheduler without the Lease worked")
	}
	stop()
	s.create(pod("third", "1", ours))
	s.lands("third", "a")
}
