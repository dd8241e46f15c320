package job

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/controller/podcontrol"
)

// results is all that a Job's pods have achieved, whether its status shows it yet or not.
type results struct {
	succeeded, failed int32
	// done and lost are the indexes that have succeeded, and that have failed for good.
	done, lost indexes
	// unrecorded are the tracked pods that the status does not name.
	unrecorded []*corev1.Pod
}

func (r run) addUp() results {
	status := r.job.Status
	uncounted := ptr.Deref(status.UncountedTerminatedPods, batchv1.UncountedTerminatedPods{})
	recorded := sets.New(uncounted.Succeeded...).Insert(uncounted.Failed...)
	sum := results{succeeded: status.Succeeded + int32(len(uncounted.Succeeded)), failed: status.Failed + int32(len(uncounted.Failed))}
	var done, lost []int
	for _, pod := range r.pods {
		if !tracked(pod) || recorded.Has(pod.UID) {
			continue
		}
		sum.unrecorded = append(sum.unrecorded, pod)
		switch {
		case !r.belongs(pod):
		case pod.Status.Phase == corev1.PodSucceeded:
			sum.succeeded++
			done = append(done, indexOf(pod))
		case r.hasFailed(pod) && !r.excused(pod):
			sum.failed++
			if r.exhaustsIndex(pod) {
				lost = append(lost, indexOf(pod))
			}
		}
	}
	if r.indexed() {
		// An index keeps its first result.
		sum.lost = parseIndexes(ptr.Deref(status.FailedIndexes, ""), r.completions())
		sum.done = parseIndexes(status.CompletedIndexes, r.completions()).with(slices.DeleteFunc(done, sum.lost.has))
		sum.lost = sum.lost.with(slices.DeleteFunc(lost, sum.done.has))
		sum.succeeded = int32(sum.done.count())
	}
	return sum
}

// account moves each pod that has ended one write further towards being counted. Once the outcome
// is decided, that is every pod: one that still runs has failed if the Job has.
func (r run) account(s *step, outcome *batchv1.JobCondition) {
	uncounted := r.countReleased(s)
	if r.indexed() {
		s.status.Succeeded, s.status.CompletedIndexes = r.succeeded, r.done.String()
	}
	if r.limitsIndexes() {
		s.status.FailedIndexes = ptr.To(r.lost.String())
	}
	awaited := r.lastAttempts()
	for _, pod := range r.unrecorded {
		// The limit keeps the status small. The other pods wait for the next pass.
		if len(uncounted.Succeeded)+len(uncounted.Failed) >= podcontrol.Burst {
			return
		}
		succeeded, failed := pod.Status.Phase == corev1.PodSucceeded, r.hasFailed(pod)
		if outcome == nil && (!succeeded && !failed || awaited[indexOf(pod)] == pod) {
			continue
		}
		s.release = append(s.release, pod)
		switch {
		case succeeded && !r.indexed():
			uncounted.Succeeded = append(uncounted.Succeeded, pod.UID)
		case succeeded || !r.belongs(pod) || r.excused(pod):
		case failed || outcome.Type == batchv1.JobFailureTarget:
			uncounted.Failed = append(uncounted.Failed, pod.UID)
		}
	}
}

// countReleased exchanges the UIDs of the pods that have lost their finalizer for counts, and
// has the others released. It returns what remains uncounted.
func (r run) countReleased(s *step) *batchv1.UncountedTerminatedPods {
	held := map[types.UID]*corev1.Pod{}
	for _, pod := range r.pods {
		if tracked(pod) {
			held[pod.UID] = pod
		}
	}
	exchange := func(uids []types.UID, count *int32) (left []types.UID) {
		for _, uid := range uids {
			if pod, ok := held[uid]; ok {
				left, s.release = append(left, uid), append(s.release, pod)
			} else {
				*count++
			}
		}
		return left
	}
	was := ptr.Deref(s.status.UncountedTerminatedPods, batchv1.UncountedTerminatedPods{})
	s.status.UncountedTerminatedPods = &batchv1.UncountedTerminatedPods{
		Succeeded: exchange(was.Succeeded, &s.status.Succeeded),
		Failed:    exchange(was.Failed, &s.status.Failed),
	}
	return s.status.UncountedTerminatedPods
}

// hasFailed takes a pod that is being deleted for failed, unless the Job waits to see how it ends.
func (r run) hasFailed(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed ||
		pod.DeletionTimestamp != nil && pod.Status.Phase != corev1.PodSucceeded && !r.awaitsTerminating()
}

func (r run) awaitsTerminating() bool {
	return r.job.Spec.PodFailurePolicy != nil || ptr.Deref(r.job.Spec.PodReplacementPolicy, "") == batchv1.Failed
}

func tracked(pod *corev1.Pod) bool {
	return slices.Contains(pod.Finalizers, batchv1.JobTrackingFinalizer)
}

func track(pod *corev1.Pod) {
	if !tracked(pod) {
		pod.Finalizers = append(pod.Finalizers, batchv1.JobTrackingFinalizer)
	}
}

func untrack(pod *corev1.Pod) {
	pod.Finalizers = slices.DeleteFunc(pod.Finalizers, func(f string) bool { return f == batchv1.JobTrackingFinalizer })
}
