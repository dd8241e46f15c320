package workloads_test

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/podstate"
)

// nodeFor returns the node of a pod: the one that a daemon asks for, or else any.
func nodeFor(pod *corev1.Pod) string {
	if pod.Spec.Affinity == nil {
		return "node"
	}
	return pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchFields[0].Values[0]
}

// report binds pod and sets its status, as a node would. It returns nil if a controller got there first.
func (w *world) report(pod *corev1.Pod, phase corev1.PodPhase, ready corev1.ConditionStatus) *corev1.Pod {
	w.Helper()
	if pod.Spec.NodeName == "" && !w.won(w.pods.Post(w.Context(), "binding", &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Target:     corev1.ObjectReference{Name: nodeFor(pod)},
	})) {
		return nil
	}
	bound := latest(w, pod).DeepCopy()
	if bound == nil || bound.UID != pod.UID || bound.DeletionTimestamp != nil && pod.DeletionTimestamp == nil {
		return nil
	}
	bound.Status.Phase = phase
	bound.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: ready, LastTransitionTime: metav1.NewTime(w.clock.Now())}}
	reported, err := w.pods.UpdateStatus(w.Context(), bound)
	if !w.won(err) {
		return nil
	}
	return reported
}

func (w *world) makeReady(pod *corev1.Pod) { w.report(pod, corev1.PodRunning, corev1.ConditionTrue) }

func (w *world) remove(pod *corev1.Pod) {
	w.must(w.pods.Delete(w.Context(), pod, metav1.DeleteOptions{GracePeriodSeconds: ptr.To[int64](0)}))
}

// harm makes a pod unready, fails it or deletes it.
func (w *world) harm(pod *corev1.Pod) {
	switch w.random.IntN(3) {
	case 0:
		w.report(pod, corev1.PodRunning, corev1.ConditionFalse)
	case 1:
		w.report(pod, corev1.PodFailed, corev1.ConditionFalse)
	default:
		w.must(w.pods.Delete(w.Context(), pod, metav1.DeleteOptions{}))
	}
}

func serving(pod *corev1.Pod) bool { return podstate.Active(pod) && podstate.Ready(pod) }
func waiting(pod *corev1.Pod) bool { return podstate.Active(pod) && !podstate.Ready(pod) }
func deleted(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }

func (w *world) list(test func(*corev1.Pod) bool) []*corev1.Pod {
	return podstate.Filter(w.pods.List(client.Query{}), test)
}

// some acts on a random pod that passes test, if there is one.
func (w *world) some(test func(*corev1.Pod) bool, act func(*corev1.Pod)) {
	if pods := w.list(test); len(pods) > 0 {
		act(pods[w.random.IntN(len(pods))])
	}
}

// tend is a healthy node.
func (w *world) tend() {
	for _, pod := range w.list(deleted) {
		w.remove(pod)
	}
	for _, pod := range w.list(waiting) {
		w.makeReady(pod)
	}
}

// witness sees every write to a pod, in order.
type witness struct {
	w    *world
	mu   sync.Mutex
	pods map[string]*corev1.Pod
	// marked receives when the marker appears.
	marked chan struct{}
}

// marker names a pod that only shows how far the witness has got.
const marker = "marker"

// witness calls check with each change and with all pods as they are after it.
func (w *world) witness(check func(old, cur *corev1.Pod, all []*corev1.Pod)) *witness {
	s := &witness{w: w, pods: map[string]*corev1.Pod{}, marked: make(chan struct{}, 1)}
	w.must(w.pods.Watch(w.Context(), client.Query{}, func(old, cur *corev1.Pod) {
		s.mu.Lock()
		defer s.mu.Unlock()
		switch name := cmp.Or(cur, old).Name; {
		case name == marker:
			if old == nil {
				s.marked <- struct{}{}
			}
			return
		case cur == nil:
			delete(s.pods, name)
		default:
			s.pods[name] = cur
		}
		check(old, cur, slices.Collect(maps.Values(s.pods)))
	}))
	return s
}

// inStep waits until every write so far has been checked, and then calls do, which may change what
// check reads.
func (s *witness) inStep(do func()) {
	s.w.remove(create(s.w, &corev1.Pod{ObjectMeta: named(marker), Spec: templateOf(marker).Spec}))
	<-s.marked
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// givenUp reports whether a change is the deletion of a pod that was serving.
func givenUp(old, cur *corev1.Pod) bool {
	return old != nil && serving(old) && (cur == nil || deleted(cur))
}
