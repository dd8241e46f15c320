package node

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/node/fit"
	"github.com/proa-run/proa/internal/node/lifecycle"
	"github.com/proa-run/proa/internal/node/static"
)

// room is what the node has promised to pods. Those that an earlier agent took are known by their status.
type room struct {
	mu sync.Mutex
	// taken holds each pod with the resources that it has been given.
	taken map[types.UID]*corev1.Pod
	// deferred lists the pods whose resize waits for room.
	deferred []types.UID
}

// admit returns the pod with the resources that it is given, or says why the node does not take it.
// If it took the pod before and cannot give what it asks for now, it returns both.
func (s *session) admit(pod *corev1.Pod) (given *corev1.Pod, refusal *fit.Refusal) {
	s.room.mu.Lock()
	defer s.room.mu.Unlock()
	before := s.room.given(pod)
	if before != nil && sameResources(before, pod) {
		s.room.taken[pod.UID] = pod
		return pod, nil
	}
	var others []*corev1.Pod
	for _, other := range s.allPods() {
		if given := s.room.given(other); given != nil && other.UID != pod.UID && !lifecycle.Terminal(other) {
			others = append(others, given)
		}
	}
	switch node, registered := s.nodes.Get(client.Key{Name: s.Name}); {
	case !registered:
	case before == nil:
		refusal = fit.Check(node, pod, others)
	case fit.Resources(node, pod, nil) != nil:
		refusal = &fit.Refusal{Reason: corev1.PodReasonInfeasible, Message: fit.Resources(node, pod, nil).Message}
	default:
		if refusal = fit.Resources(node, pod, others); refusal != nil {
			refusal.Reason = corev1.PodReasonDeferred
			if !slices.Contains(s.room.deferred, pod.UID) {
				s.room.deferred = append(s.room.deferred, pod.UID)
			}
		}
	}
	if refusal != nil {
		return before, refusal
	}
	if s.room.taken[pod.UID] = pod; before != nil {
		s.wakeDeferred()
	}
	return pod, nil
}

// vacate frees the room of a pod that is over.
func (s *session) vacate(uid types.UID) {
	s.room.mu.Lock()
	defer s.room.mu.Unlock()
	delete(s.room.taken, uid)
	s.wakeDeferred()
}

func (s *session) wakeDeferred() {
	for _, uid := range s.room.deferred {
		s.podLoop.Add(uid)
	}
	s.room.deferred = nil
}

// given returns pod with the resources that it has been promised, or nil if it has not been taken.
func (r *room) given(pod *corev1.Pod) *corev1.Pod {
	taken := r.taken[pod.UID]
	if taken == nil && (pod.Status.StartTime == nil || len(pod.Status.ContainerStatuses) == 0) {
		return nil
	}
	given := *pod
	given.Spec.InitContainers, given.Spec.Containers = slices.Clone(pod.Spec.InitContainers), slices.Clone(pod.Spec.Containers)
	for i, c := range resizable(&given) {
		if taken != nil {
			c.Resources = resizable(taken)[i].Resources
		} else if status := lifecycle.StatusOf(&pod.Status, c.Name); status != nil && status.Resources != nil {
			c.Resources = *status.Resources
		}
	}
	return &given
}

func resizable(pod *corev1.Pod) (containers []*corev1.Container) {
	for m := range lifecycle.Members(pod) {
		if m.Role != lifecycle.Ephemeral {
			containers = append(containers, m.Container)
		}
	}
	return containers
}

func sameResources(a, b *corev1.Pod) bool {
	return slices.EqualFunc(resizable(a), resizable(b), func(a, b *corev1.Container) bool { return equality.Semantic.DeepEqual(a.Resources, b.Resources) })
}

// reject fails a pod that the node does not take.
func (w *worker) reject(ctx context.Context, pod *corev1.Pod, refusal *fit.Refusal) error {
	status := corev1.PodStatus{QOSClass: pod.Status.QOSClass}
	status.Phase, status.Reason, status.Message = corev1.PodFailed, refusal.Reason, "Pod was rejected: "+refusal.Message
	status.StartTime, status.ObservedGeneration = new(metav1.NewTime(w.env.Clock.Now()).Rfc3339Copy()), pod.Generation
	if static.Is(pod) { // nothing would make another, so it waits for its turn
		w.podLoop.AddAt(w.uid, w.env.Clock.Now().Add(surveyInterval))
		status.Phase, status.StartTime = corev1.PodPending, nil
	}
	w.complain(pod, "", refusal.Reason, "", status.Message)
	return w.storeStatus(ctx, pod, status)
}
