package job

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// jobOf has 4 completions, a parallelism of 2 and a backoffLimit of 3, and began a minute ago.
func jobOf(edits ...func(*batchv1.Job)) *batchv1.Job {
	job := &batchv1.Job{
		Spec:   batchv1.JobSpec{Completions: ptr.To[int32](4), Parallelism: ptr.To[int32](2), BackoffLimit: ptr.To[int32](3)},
		Status: batchv1.JobStatus{StartTime: ptr.To(metav1.NewTime(now.Add(-time.Minute)))},
	}
	for _, edit := range edits {
		edit(job)
	}
	return job
}

func indexed(job *batchv1.Job)  { job.Spec.CompletionMode = ptr.To(batchv1.IndexedCompletion) }
func perIndex(job *batchv1.Job) { indexed(job); job.Spec.BackoffLimitPerIndex = ptr.To[int32](1) }
func suspend(job *batchv1.Job)  { job.Spec.Suspend = ptr.To(true) }
func patient(job *batchv1.Job)  { job.Spec.PodReplacementPolicy = ptr.To(batchv1.Failed) }
func overdue(job *batchv1.Job)  { job.Spec.ActiveDeadlineSeconds = ptr.To[int64](60) }
func endless(job *batchv1.Job)  { job.Spec.ActiveDeadlineSeconds = ptr.To[int64](1 << 62) }
func inPlace(job *batchv1.Job)  { job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyOnFailure }
func noneLost(job *batchv1.Job) { job.Spec.MaxFailedIndexes = ptr.To[int32](0) }
func twoOfOdd(job *batchv1.Job) {
	job.Spec.SuccessPolicy = &batchv1.SuccessPolicy{Rules: []batchv1.SuccessPolicyRule{{SucceededIndexes: ptr.To("1,3"), SucceededCount: ptr.To[int32](2)}}}
}

func onCode1(action batchv1.PodFailurePolicyAction) func(*batchv1.Job) {
	return func(job *batchv1.Job) {
		job.Spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
			Action: action, OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{Operator: batchv1.PodFailurePolicyOnExitCodesOpIn, Values: []int32{1}},
		}}}
	}
}

// podsOf reads a word for each pod. Its letters: S succeeded, F failed just now, R running,
// d being deleted, u untracked, r restarted, 2nd a second attempt. "@3" gives its index.
func podsOf(text string) []*corev1.Pod {
	var pods []*corev1.Pod
	for i, word := range strings.Fields(text) {
		letters, index, _ := strings.Cut(word, "@")
		has := func(letter string) bool { return strings.Contains(strings.TrimSuffix(letters, "2nd"), letter) }
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: types.UID(fmt.Sprint(i)), Annotations: map[string]string{batchv1.JobCompletionIndexAnnotation: index}}}
		pod.Status.Phase = map[byte]corev1.PodPhase{'S': corev1.PodSucceeded, 'F': corev1.PodFailed, 'R': corev1.PodRunning}[word[0]]
		container := corev1.ContainerStatus{RestartCount: int32(strings.Count(letters, "r"))}
		if has("F") {
			container.State.Terminated = &corev1.ContainerStateTerminated{ExitCode: 1, FinishedAt: metav1.NewTime(now)}
		}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{container}
		if has("d") {
			pod.DeletionTimestamp = &metav1.Time{Time: now}
		}
		if !has("u") {
			track(pod)
		}
		if strings.HasSuffix(letters, "2nd") {
			pod.Annotations[batchv1.JobIndexFailureCountAnnotation] = "1"
		}
		pods = append(pods, pod)
	}
	return pods
}

func describe(s step) string {
	var parts []string
	add := func(what string, n int) {
		if n > 0 {
			parts = append(parts, fmt.Sprint(what, " ", n))
		}
	}
	add("succeeded", len(s.status.UncountedTerminatedPods.Succeeded)+int(s.status.Succeeded))
	add("failed", len(s.status.UncountedTerminatedPods.Failed)+int(s.status.Failed))
	add("release", len(s.release))
	add("dismiss", len(s.dismiss))
	add("retrack", len(s.retrack))
	add("stop", len(s.stop))
	add("wait", int(s.retryAt.Sub(now)/time.Second))
	for _, pod := range s.create {
		parts = append(parts, "create"+pod.Annotations[batchv1.JobCompletionIndexAnnotation])
	}
	for _, c := range s.status.Conditions {
		parts = append(parts, c.Reason)
	}
	return strings.Join(parts, ", ")
}

func TestPlan(t *testing.T) {
	for _, c := range []struct {
		name       string
		job        *batchv1.Job
		pods, want string
	}{
		{"the start", jobOf(), "", "create, create"},
		{"no more than is needed", jobOf(), "S S S", "succeeded 3, release 3, create"},
		{"an untracked result was counted before", jobOf(), "Su R", "create"},
		{"too many", jobOf(), "R R R", "dismiss 1"},
		{"a dismissal that was cut short", jobOf(), "R Ru", "retrack 1"},
		{"suspended", jobOf(suspend, overdue), "R R", "dismiss 2, JobSuspended"},
		{"a failure delays", jobOf(), "F R", "failed 1, release 1, wait 10"},
		{"each one doubles the delay", jobOf(), "Fu Fu Fu", "wait 40"},
		{"up to ten minutes", jobOf(), strings.Repeat("Fu ", 99), "wait 600"},
		{"a deleted pod has failed", jobOf(), "Rd R", "failed 1, release 1, create"},
		{"unless the Job waits for its end", jobOf(patient), "Rd R", ""},
		{"running pods fail with the Job", jobOf(), "F F F F R", "failed 5, release 5, stop 1, BackoffLimitExceeded"},
		{"restarts in place count", jobOf(inPlace), "Rrr Rr", "failed 2, release 2, stop 2, BackoffLimitExceeded"},
		{"the deadline beats a success", jobOf(overdue), "S S S S", "succeeded 4, release 4, DeadlineExceeded"},
		{"a deadline beyond any clock", jobOf(endless), "R R", ""},
		{"an excused failure", jobOf(onCode1("Ignore")), "F R", "release 1, wait 10"},
		{"a fatal one", jobOf(onCode1("FailJob")), "F", "failed 1, release 1, PodFailurePolicy"},
		{"the lowest open indexes", jobOf(indexed), "S@0 S@2", "succeeded 2, release 2, create1, create3"},
		{"an index succeeds once", jobOf(indexed), "S@0 S@0 R@1 R@2", "succeeded 1, release 2"},
		{"duplicate, missing and excess indexes", jobOf(indexed), "R@0 R@0 R R@4", "dismiss 3"},
		{"a waiting index keeps its record, and lets others pass", jobOf(perIndex), "F@0", "wait 10, create1, create2"},
		{"its successor frees the record", jobOf(perIndex), "F@0 R2nd@0 R@1", "failed 1, release 1"},
		{"a lost index is not retried", jobOf(perIndex), "F2nd@0 R@1", "failed 1, release 1, create2"},
		{"too many lost indexes", jobOf(perIndex, noneLost), "F2nd@0", "failed 1, release 1, MaxFailedIndexesExceeded"},
		{"successes outside a rule", jobOf(indexed, twoOfOdd), "S@0 S@1 R@2 R@3", "succeeded 2, release 2"},
		{"successes within it", jobOf(indexed, twoOfOdd), "S@1 S@3 R@0", "succeeded 2, release 3, stop 1, SuccessPolicy"},
	} {
		if got := describe(plan(c.job, podsOf(c.pods), now)); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestManyResultsAreCountedExactlyInBatches(t *testing.T) {
	job, pods := jobOf(), podsOf(strings.Repeat("S ", 1200))
	job.Spec.Completions = ptr.To[int32](1200)
	for pass := 0; Ending(job) == nil; pass++ {
		s := plan(job, pods, now)
		if n := len(s.status.UncountedTerminatedPods.Succeeded); n > 500 || pass > 10 {
			t.Fatalf("pass %d names %d pods", pass, n)
		}
		job.Status = s.status
		// Every other pass is cut short after its status is written.
		if pass%2 == 1 {
			pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return slices.Contains(s.release, pod) })
		}
	}
	if job.Status.Succeeded != 1200 || len(pods) > 0 {
		t.Errorf("counts %d, with %d pods left", job.Status.Succeeded, len(pods))
	}
}

func TestAnIndexedJobThatShrinksForgetsItsHighIndexes(t *testing.T) {
	job := jobOf(indexed)
	job.Status.CompletedIndexes, job.Status.Succeeded = "0,3-7", 6
	if status := plan(job, nil, now).status; status.CompletedIndexes != "0,3" || status.Succeeded != 2 {
		t.Errorf("got %q and %d", status.CompletedIndexes, status.Succeeded)
	}
}
