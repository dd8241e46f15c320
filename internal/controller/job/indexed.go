package job

import (
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/controller/podcontrol"
	"github.com/proa-run/proa/internal/controller/podstate"
	"github.com/proa-run/proa/internal/controller/revision"
)

const (
	indexVariable = "JOB_COMPLETION_INDEX"
	// maxNamePrefix is as much of a generateName as the server keeps.
	maxNamePrefix = 58
)

func (r run) indexed() bool {
	return ptr.Deref(r.job.Spec.CompletionMode, "") == batchv1.IndexedCompletion
}

// limitsIndexes reports whether each index has a backoff and a limit of its own.
func (r run) limitsIndexes() bool { return r.job.Spec.BackoffLimitPerIndex != nil }

func (r run) completions() int { return int(ptr.Deref(r.job.Spec.Completions, 0)) }

// belongs is false for a pod of an indexed Job that has no index, or one that was scaled away.
func (r run) belongs(pod *corev1.Pod) bool {
	return !r.indexed() || 0 <= indexOf(pod) && indexOf(pod) < r.completions()
}

func (r run) settled(index int) bool { return r.done.has(index) || r.lost.has(index) }

// onePerIndex splits the active pods into the best one of each open index, and the rest.
func (r run) onePerIndex() (useful, useless []*corev1.Pod) {
	taken := sets.New[int]()
	for _, pod := range slices.Backward(podcontrol.Order{Now: r.now}.Cheapest(r.active, len(r.active))) {
		if index := indexOf(pod); r.belongs(pod) && !r.settled(index) && !taken.Has(index) {
			taken.Insert(index)
			useful = append(useful, pod)
		} else {
			useless = append(useless, pod)
		}
	}
	return useful, useless
}

// startIndexes creates pods for the n lowest indexes that need one and may have it now.
func (r run) startIndexes(s *step, n int) {
	var busy []int
	for _, pod := range r.pods {
		if podstate.Active(pod) || podstate.Terminating(pod) && r.awaitsTerminating() {
			busy = append(busy, indexOf(pod))
		}
	}
	attempts := r.lastAttempts()
	for index := range merged(slices.Concat(r.done, r.lost)).with(busy).absent(r.completions()) {
		if len(s.create) == n {
			return
		}
		var record failures
		if last := attempts[index]; last != nil {
			record = r.failuresAfter(last)
			if until := endOf(last).Add(delay(record.total())); until.After(r.now) && last.DeletionTimestamp == nil {
				if s.retryAt.IsZero() || until.Before(s.retryAt) {
					s.retryAt = until
				}
				continue
			}
		}
		s.create = append(s.create, r.newIndexedPod(index, record))
	}
}

func (r run) newIndexedPod(index int, record failures) *corev1.Pod {
	pod, text := r.newPod(), strconv.Itoa(index)
	pod.GenerateName = revision.Name(r.job.Name, text+"-", maxNamePrefix)
	pod.Spec.Hostname = r.job.Name + "-" + text
	metav1.SetMetaDataLabel(&pod.ObjectMeta, batchv1.JobCompletionIndexAnnotation, text)
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, batchv1.JobCompletionIndexAnnotation, text)
	if r.limitsIndexes() {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, batchv1.JobIndexFailureCountAnnotation, strconv.Itoa(record.counted))
	}
	if record.excused > 0 {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, batchv1.JobIndexIgnoredFailureCountAnnotation, strconv.Itoa(record.excused))
	}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i, container := range containers {
			if !slices.ContainsFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == indexVariable }) {
				containers[i].Env = append(container.Env, corev1.EnvVar{Name: indexVariable, ValueFrom: &corev1.EnvVarSource{
					FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + batchv1.JobCompletionIndexAnnotation + "']"},
				}})
			}
		}
	}
	return pod
}

// failures is the record of one index, which each of its pods hands to the next in annotations.
type failures struct{ counted, excused int }

func (f failures) total() int { return f.counted + f.excused }

func failuresBefore(pod *corev1.Pod) failures {
	return failures{
		counted: max(0, annotated(pod, batchv1.JobIndexFailureCountAnnotation)),
		excused: max(0, annotated(pod, batchv1.JobIndexIgnoredFailureCountAnnotation)),
	}
}

func (r run) failuresAfter(pod *corev1.Pod) failures {
	record := failuresBefore(pod)
	if r.excused(pod) {
		record.excused++
	} else {
		record.counted++
	}
	return record
}

// exhaustsIndex reports whether the failure of pod is the last that its index is allowed.
func (r run) exhaustsIndex(pod *corev1.Pod) bool {
	action, _ := r.ruling(pod)
	return r.limitsIndexes() &&
		(action == batchv1.PodFailurePolicyActionFailIndex || failuresBefore(pod).counted >= int(*r.job.Spec.BackoffLimitPerIndex))
}

// lastAttempts returns the last failed pod of each index that waits for another try. That pod is
// the only record of the index's failures, so it keeps its finalizer until its successor exists.
func (r run) lastAttempts() map[int]*corev1.Pod {
	if !r.limitsIndexes() {
		return nil
	}
	last := map[int]*corev1.Pod{}
	for _, pod := range r.pods {
		dismissed := pod.DeletionTimestamp != nil && !tracked(pod)
		if index := indexOf(pod); r.hasFailed(pod) && !dismissed && r.belongs(pod) && !r.settled(index) &&
			(last[index] == nil || failuresBefore(pod).total() > failuresBefore(last[index]).total()) {
			last[index] = pod
		}
	}
	for _, pod := range r.active {
		delete(last, indexOf(pod))
	}
	return last
}

// indexOf is negative for a pod without an index.
func indexOf(pod *corev1.Pod) int { return annotated(pod, batchv1.JobCompletionIndexAnnotation) }

func annotated(pod *corev1.Pod, annotation string) int {
	n, err := strconv.ParseUint(pod.Annotations[annotation], 10, 31)
	if err != nil {
		return -1
	}
	return int(n)
}
