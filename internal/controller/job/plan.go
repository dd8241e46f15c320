package job

import (
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/controller/podstate"
	"github.com/proa-run/proa/internal/loop"
)

// step is what to do next. The status is written first: the rest rests on it.
type step struct {
	status batchv1.JobStatus
	events []loop.Event
	// release are pods whose results the status now holds.
	release []*corev1.Pod
	// dismiss are pods that are not needed. They lose their finalizer and then go, uncounted.
	dismiss []*corev1.Pod
	// retrack are pods whose dismissal was interrupted, and which are needed after all.
	retrack []*corev1.Pod
	// stop are the pods of a Job whose outcome is decided.
	stop   []*corev1.Pod
	create []*corev1.Pod
	// retryAt is when a backoff ends, and deadline when the Job's time does.
	retryAt, deadline time.Time
}

// run is a Job with its pods and what they add up to.
type run struct {
	job          *batchv1.Job
	pods, active []*corev1.Pod
	now          time.Time
	results
}

// plan returns the next step of a Job that has not finished.
func plan(job *batchv1.Job, pods []*corev1.Pod, now time.Time) step {
	r := run{job: job, pods: pods, active: podstate.Filter(pods, podstate.Active), now: now}
	r.results = r.addUp()
	s := step{status: *job.Status.DeepCopy()}
	s.status.Active = int32(len(r.active))
	s.status.Ready = ptr.To(podstate.Count(r.active, podstate.Ready))
	s.status.Terminating = ptr.To(podstate.Count(pods, podstate.Terminating))
	outcome := r.outcome()
	r.account(&s, outcome)
	if outcome != nil {
		r.conclude(&s, *outcome)
		return s
	}
	r.keepTime(&s)
	r.staff(&s)
	return s
}

func (r run) suspended() bool { return ptr.Deref(r.job.Spec.Suspend, false) }

// keepTime starts the Job's clock, and resets it when the Job is suspended.
func (r run) keepTime(s *step) {
	was := holds(r.job, batchv1.JobSuspended) != nil
	switch {
	case r.suspended() && !was:
		s.status.StartTime = nil
		set(&s.status, *newCondition(batchv1.JobSuspended, "JobSuspended", "The Job is suspended."), r.now)
		s.events = append(s.events, loop.Event{Reason: "Suspended", Message: "The Job is suspended"})
	case !r.suspended() && was:
		set(&s.status, batchv1.JobCondition{Type: batchv1.JobSuspended, Status: corev1.ConditionFalse, Reason: "JobResumed", Message: "The Job has resumed."}, r.now)
		s.events = append(s.events, loop.Event{Reason: "Resumed", Message: "The Job has resumed"})
	}
	if !r.suspended() && s.status.StartTime == nil {
		s.status.StartTime = ptr.To(metav1.NewTime(r.now))
	}
	s.deadline = r.deadline(s.status.StartTime)
}

// conclude announces the outcome at once, and makes it final when no pod runs or is uncounted.
func (r run) conclude(s *step, outcome batchv1.JobCondition) {
	set(&s.status, outcome, r.now)
	if s.status.StartTime == nil {
		s.status.StartTime = ptr.To(metav1.NewTime(r.now))
	}
	s.stop = r.active
	uncounted := s.status.UncountedTerminatedPods
	if len(r.active)+int(*s.status.Terminating)+len(uncounted.Succeeded)+len(uncounted.Failed) > 0 {
		return
	}
	if outcome.Type == batchv1.JobFailureTarget {
		outcome.Type = batchv1.JobFailed
		s.events = append(s.events, loop.Event{Warning: true, Reason: outcome.Reason, Message: outcome.Message})
	} else {
		outcome.Type = batchv1.JobComplete
		s.status.CompletionTime = ptr.To(metav1.NewTime(later(r.now, s.status.StartTime.Time)))
		s.events = append(s.events, loop.Event{Reason: "Completed", Message: outcome.Message})
	}
	set(&s.status, outcome, r.now)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
