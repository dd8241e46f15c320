package scheduling

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/loop"
	"github.com/proa-run/proa/internal/scheduling/engine"
)

// evict deletes a preemption's victims, each with its grace period. The pod sleeps until they have left.
func (s *scheduler) evict(w *waiter, way *engine.Preemption) {
	s.metrics.victims.Observe(float64(len(way.Victims)))
	// Less important pods can no longer count on this node.
	for i := len(way.Node.Nominees) - 1; i >= 0; i-- {
		if nominee := way.Node.Nominees[i]; nominee.Priority < w.pod.Priority {
			s.cluster.Nominate(nominee, "")
			if other := s.waiters[nominee.Key()]; other != nil && other.state == asleep {
				s.move(other, active)
			}
		}
	}
	w.victims = nil
	preemptor, node, began := w.object, way.Node.Name, time.Now()
	for _, p := range way.Victims {
		if p.Terminating() {
			continue
		}
		victim := p.Object
		w.victims = append(w.victims, victim)
		s.env.Go(func() {
			err := s.write(s.ctx, func(ctx context.Context) error { return s.preempt(ctx, victim, preemptor, node) })
			if err == nil {
				return
			}
			s.inbox.post(func() {
				if w.victims = nil; s.waiters[client.KeyOf(preemptor)] == w && w.state != busy {
					s.move(w, busy)
					s.cluster.Nominate(w.pod, "")
					s.failed(w, fmt.Errorf("cannot preempt %s: %w", client.KeyOf(victim), err), began)
				}
			})
		})
	}
}

func (s *scheduler) preempt(ctx context.Context, victim, preemptor *corev1.Pod, node string) error {
	// The victim's owner may not be allowed to know of pods in other namespaces.
	message := fmt.Sprintf("Preempted by pod %s on node %s", preemptor.UID, node)
	if victim.Namespace == preemptor.Namespace {
		message = fmt.Sprintf("Preempted by pod %s on node %s", preemptor.Name, node)
	}
	_, err := s.pods.Edit(ctx, victim, "status", func(pod *corev1.Pod) {
		setCondition(pod, corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: corev1.PodReasonPreemptionByScheduler, Message: message}, s.env.Clock.Now())
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err == nil {
		err = s.pods.Delete(ctx, victim, metav1.DeleteOptions{})
	}
	if err == nil {
		s.env.Record(ctx, victim, loop.Event{Reason: "Preempted", Message: message})
	}
	return err
}
