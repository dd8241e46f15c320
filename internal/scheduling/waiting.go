package scheduling

import (
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/scheduling/engine"
	"github.com/proa-run/proa/internal/scheduling/model"
)

const (
	// opaqueRetry is how long a pod sleeps at most when a plugin or an extender has refused it.
	opaqueRetry = time.Minute
	// staleAfter is how long a pod's message may count nodes that have changed in no helpful way.
	staleAfter = 10 * time.Second
	// maxHints bounds the nodes that are remembered to have opened for one pod.
	maxHints = 8
)

// follow keeps a pod in the queue for as long as it is ours to place.
func (s *scheduler) follow(obj *corev1.Pod) {
	key, p := client.KeyOf(obj), s.set.Profiles[obj.Spec.SchedulerName]
	w := s.waiters[key]
	switch {
	case obj.Spec.NodeName != "" && w != nil && w.cancel != nil:
		// Our own binding, most likely, which must be left to finish.
		delete(s.waiters, key)
	case p == nil || obj.Spec.NodeName != "" || obj.DeletionTimestamp != nil || model.Finished(obj):
		s.dismiss(key)
	case w == nil:
		arrival, _ := strconv.ParseUint(obj.ResourceVersion, 10, 64)
		w = &waiter{object: obj, profile: p, arrival: arrival, since: time.Now()}
		s.waiters[key] = w
		s.renew(w, active)
		if node := obj.Status.NominatedNodeName; node != "" {
			s.cluster.Nominate(w.pod, node)
		}
	case w.state == busy || sameWishes(w.object, obj):
		w.object = obj
	default:
		s.move(w, busy)
		w.object = obj
		s.renew(w, active)
	}
}

func sameWishes(a, b *corev1.Pod) bool {
	return maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations) && equality.Semantic.DeepEqual(&a.Spec, &b.Spec)
}

// renew works a busy waiter out anew from its object, and queues it.
func (s *scheduler) renew(w *waiter, to state) {
	w.pod, w.hints = model.NewPod(w.object), nil
	if node := s.cluster.Nomination(w.pod.Key()); node != "" {
		s.cluster.Nominate(w.pod, node)
	}
	if w.profile.HonoursGates && len(w.object.Spec.SchedulingGates) > 0 {
		to = gated
	}
	if s.move(w, to); to == backingOff {
		s.wakeAt(w, w.rested)
	}
}

// dismiss forgets a pod that needs no node from us any more.
func (s *scheduler) dismiss(key model.Key) {
	w := s.waiters[key]
	if w == nil {
		return
	}
	delete(s.waiters, key)
	s.move(w, busy)
	s.cluster.Nominate(w.pod, "")
	if w.cancel != nil {
		w.cancel()
	}
}

func (s *scheduler) wakeAt(w *waiter, at time.Time) {
	w.stopTimer = s.env.At(at, func() {
		s.inbox.post(func() {
			if w.state == asleep || w.state == backingOff {
				w.hints = nil
				s.move(w, active)
			}
		})
	})
}

func (s *scheduler) sleep(w *waiter, hope *engine.Hope) {
	w.hope, w.hints = hope, nil
	if s.move(w, asleep); hope.Opaque {
		s.wakeAt(w, s.env.Clock.Now().Add(opaqueRetry))
	}
}

// next returns the pod to try. When one pod leaves, thousands may wake for its room: once the first
// has taken it, a look at that node sends each of the others back to sleep.
func (s *scheduler) next() *waiter {
	for {
		w := s.pop(s.env.Clock.Now)
		if w == nil || len(w.hints) == 0 || slices.ContainsFunc(w.hints, w.hope.Opens) {
			return w
		}
		s.sleep(w, w.hope)
	}
}

// spreadNews wakes the pods that the latest changes can help.
func (s *scheduler) spreadNews() {
	for _, change := range s.changes {
		if change.Kind == model.StorageChanged {
			s.checkVolumes()
		}
		if change.Kind == model.NodeChanged || change.Kind == model.PodLeft {
			s.addHint(change.Node)
		}
		for w := range s.sleepers[change.Kind] {
			s.tell(w, change)
		}
	}
	clear(s.changes)
	s.changes = s.changes[:0]
}

// addHint keeps pods that woke for other nodes from missing this one.
func (s *scheduler) addHint(n *model.Node) {
	for w := range s.hinted {
		if w.state != active || len(w.hints) == 0 || len(w.hints) == maxHints {
			w.hints = nil
			delete(s.hinted, w)
		} else if !slices.Contains(w.hints, n) {
			w.hints = append(w.hints, n)
		}
	}
}

func (s *scheduler) tell(w *waiter, change model.Change) {
	switch {
	case !w.hope.Helps(change):
		if w.stopTimer == nil && (change.Kind == model.NodeChanged || change.Kind == model.NodeGone) {
			s.wakeAt(w, s.env.Clock.Now().Add(staleAfter))
		}
	case w.hope.Local():
		w.hints, s.hinted[w] = []*model.Node{change.Node}, struct{}{}
		s.move(w, active)
	case w.hope.Opaque:
		// Pods that a plugin turns away after they were given room would wake one another for ever.
		s.move(w, backingOff)
		s.wakeAt(w, w.rested)
	default:
		s.move(w, resting)
	}
}

// retryRejected is what a plugin's Retry does.
func (s *scheduler) retryRejected() {
	for _, w := range s.waiters {
		if (w.state == asleep || w.state == backingOff) && w.hope != nil && w.hope.Opaque {
			s.move(w, resting)
		}
	}
}
