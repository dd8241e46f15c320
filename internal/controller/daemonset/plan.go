package daemonset

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/controller/podstate"
)

// site is one node, which is nil if it does not exist, with the DaemonSet's pods that are meant for it.
type site struct {
	node *corev1.Node
	pods []*corev1.Pod
}

// step is what to do next.
type step struct {
	// create names the nodes that get a pod.
	create []string
	remove []*corev1.Pod
	// ended are pods to remove as well, but no faster than a backoff allows.
	ended []*corev1.Pod
}

// tally counts nodes.
type tally struct {
	desired, scheduled, misscheduled, ready, available, updated int32
	// updating counts against maxSurge, if that is set, and else against maxUnavailable.
	updating int32
}

// verdict is the plan for one node.
type verdict struct {
	step
	tally tally
	// outdated asks for a turn in the rolling update. Such a verdict has no step.
	outdated bool
	// due is when the verdict changes by the clock alone, if it does.
	due time.Time
}

// judge plans one node. itsTurn lets a rolling update replace a pod that is available.
func (d *daemon) judge(s site, itsTurn bool, now time.Time) verdict {
	// A pod that has ended and been deleted is only waiting for a finalizer.
	pods := podstate.Filter(s.pods, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil || !podstate.Terminal(pod) })
	slices.SortFunc(pods, seniority)
	standing := podstate.Filter(pods, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil })
	if s.node == nil {
		// Pods that were bound to the node are left to the collector of pods.
		return verdict{step: step{remove: podstate.Filter(standing, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" })}}
	}
	wanted, tolerated := d.suits(s.node)
	v := verdict{tally: d.count(pods, wanted, now), due: podstate.NextAvailable(pods, d.set.Spec.MinReadySeconds, now)}
	if !tolerated {
		v.remove = standing
		return v
	}
	v.ended = podstate.Filter(standing, podstate.Terminal)
	running := podstate.Filter(standing, podstate.Active)
	// Without a surge two pods must never share a node, so the last one has to be gone.
	if wanted && (len(pods) == 0 || d.surges() && len(running) == 0 && len(v.ended) == 0) {
		v.create = []string{s.node.Name}
	}
	if d.surges() {
		d.surge(&v, s.node.Name, running, wanted, itsTurn, now)
	} else {
		d.replace(&v, running, wanted, itsTurn, now)
	}
	v.outdated = v.outdated && len(v.remove)+len(v.ended) == 0
	return v
}

// replace keeps one pod, and updates it by deleting it.
func (d *daemon) replace(v *verdict, running []*corev1.Pod, wanted, itsTurn bool, now time.Time) {
	serving := len(running) > 0 && d.available(running[0], now)
	if len(running) > 0 {
		v.remove = running[1:]
		if d.rolls() && !d.updated(running[0]) {
			if v.outdated = serving && !itsTurn; !v.outdated {
				v.remove, serving = running, false
			}
		}
	}
	if wanted && !serving {
		v.tally.updating = 1
	}
}

// surge keeps one pod, and updates it by starting its successor beside it.
func (d *daemon) surge(v *verdict, node string, running []*corev1.Pod, wanted, itsTurn bool, now time.Time) {
	var old, fresh *corev1.Pod
	for _, pod := range running {
		switch {
		case d.updated(pod) && fresh == nil:
			fresh = pod
		case !d.updated(pod) && old == nil:
			old = pod
		default:
			v.remove = append(v.remove, pod)
		}
	}
	switch {
	case old == nil:
	case fresh != nil && (d.available(fresh, now) || !podstate.Ready(old)):
		v.remove = append(v.remove, old)
	case fresh != nil || len(v.ended) > 0:
		v.tally.updating = 1
	case !wanted:
	case itsTurn || !d.available(old, now):
		v.create, v.tally.updating = []string{node}, 1
	default:
		v.outdated = true
	}
}

// count judges a node by its senior pod.
func (d *daemon) count(pods []*corev1.Pod, wanted bool, now time.Time) tally {
	switch {
	case len(pods) == 0:
		return tally{desired: oneIf(wanted)}
	case !wanted:
		return tally{misscheduled: 1}
	}
	return tally{desired: 1, scheduled: 1, ready: oneIf(podstate.Ready(pods[0])), available: oneIf(d.available(pods[0], now)), updated: oneIf(d.updated(pods[0]))}
}

// seniority puts bound pods first, and then older ones. Of two that were created in one second,
// the one that is ready is the older.
func seniority(a, b *corev1.Pod) int {
	return cmp.Or(
		cmp.Compare(oneIf(a.Spec.NodeName == ""), oneIf(b.Spec.NodeName == "")),
		a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
		cmp.Compare(oneIf(podstate.Ready(b)), oneIf(podstate.Ready(a))),
		cmp.Compare(a.Name, b.Name))
}

func oneIf(b bool) int32 {
	if b {
		return 1
	}
	return 0
}
