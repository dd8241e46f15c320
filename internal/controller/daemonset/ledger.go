package daemonset

import (
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// ledger holds the last verdict on each node for one version of one DaemonSet, and their sums.
type ledger struct {
	daemon  *daemon
	entries map[string]entry
	total   tally
	// inUse counts pods by the hash of their revision.
	inUse map[string]int32
	// outdated holds the nodes that wait for their turn in a rolling update.
	outdated map[string]bool
	// due holds the nodes whose verdict the clock will change.
	due map[string]time.Time
}

type entry struct {
	pods  []*corev1.Pod
	tally tally
}

func newLedger(d *daemon) *ledger {
	return &ledger{daemon: d, entries: map[string]entry{}, inUse: map[string]int32{}, outdated: map[string]bool{}, due: map[string]time.Time{}}
}

// plan judges the nodes that have changed, and then gives as many outdated nodes their turn as
// the update's limit allows. look reads one node and the named pods.
func (l *ledger) plan(changed news, look func(node string, pods []string) (site, error), now time.Time) (step, error) {
	for node, at := range l.due {
		if !at.After(now) {
			changed.add(node)
		}
	}
	var all step
	visit := func(node string, itsTurn bool) error {
		for _, pod := range l.entries[node].pods {
			changed.add(node, pod.Name)
		}
		s, err := look(node, changed[node])
		if err != nil {
			return err
		}
		v := l.daemon.judge(s, itsTurn, now)
		l.enter(node, s.pods, v)
		all = step{append(all.create, v.create...), append(all.remove, v.remove...), append(all.ended, v.ended...)}
		return nil
	}
	for _, node := range slices.Sorted(maps.Keys(changed)) {
		if err := visit(node, false); err != nil {
			return step{}, err
		}
	}
	for node := range l.outdated {
		if l.total.updating >= l.daemon.limit(l.total.desired) {
			break
		}
		if err := visit(node, true); err != nil {
			return step{}, err
		}
	}
	return all, nil
}

// enter replaces the verdict on one node.
func (l *ledger) enter(node string, pods []*corev1.Pod, v verdict) {
	l.sum(l.entries[node], -1)
	delete(l.entries, node)
	delete(l.outdated, node)
	delete(l.due, node)
	if len(pods) == 0 && v.tally == (tally{}) {
		return
	}
	l.entries[node] = entry{pods, v.tally}
	l.sum(l.entries[node], +1)
	if v.outdated {
		l.outdated[node] = true
	}
	if !v.due.IsZero() {
		l.due[node] = v.due
	}
}

func (l *ledger) sum(e entry, sign int32) {
	l.total.desired += sign * e.tally.desired
	l.total.scheduled += sign * e.tally.scheduled
	l.total.misscheduled += sign * e.tally.misscheduled
	l.total.ready += sign * e.tally.ready
	l.total.available += sign * e.tally.available
	l.total.updated += sign * e.tally.updated
	l.total.updating += sign * e.tally.updating
	for _, pod := range e.pods {
		l.inUse[pod.Labels[hashLabel]] += sign
	}
}

func (l *ledger) nextDue() time.Time {
	if len(l.due) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(slices.Collect(maps.Values(l.due)), time.Time.Compare)
}

func (l *ledger) status(collisions int32) appsv1.DaemonSetStatus {
	status := appsv1.DaemonSetStatus{
		ObservedGeneration:     l.daemon.set.Generation,
		DesiredNumberScheduled: l.total.desired,
		CurrentNumberScheduled: l.total.scheduled,
		NumberMisscheduled:     l.total.misscheduled,
		UpdatedNumberScheduled: l.total.updated,
		NumberReady:            l.total.ready,
		NumberAvailable:        l.total.available,
		NumberUnavailable:      l.total.desired - l.total.available,
	}
	if collisions > 0 {
		status.CollisionCount = &collisions
	}
	return status
}
