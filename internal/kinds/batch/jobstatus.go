package batch

import (
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds/check"
)

// jobConditions are those of a job's conditions that are true. A job is failing or succeeding
// once its outcome is certain, and failed or complete once its last pod has ended too.
type jobConditions struct {
	failing, failed, succeeding, complete bool
	// resumed is the one for a condition that is false.
	suspended, resumed bool
}

func conditionsOf(job *batchv1.Job) jobConditions {
	var s jobConditions
	for _, c := range job.Status.Conditions {
		is := func(t batchv1.JobConditionType) bool { return c.Type == t && c.Status == corev1.ConditionTrue }
		s.failing = s.failing || is(batchv1.JobFailureTarget)
		s.failed = s.failed || is(batchv1.JobFailed)
		s.succeeding = s.succeeding || is(batchv1.JobSuccessCriteriaMet)
		s.complete = s.complete || is(batchv1.JobComplete)
		s.suspended = s.suspended || is(batchv1.JobSuspended)
		s.resumed = s.resumed || c.Type == batchv1.JobSuspended && c.Status == corev1.ConditionFalse
	}
	return s
}

func (s jobConditions) finished() bool { return s.failed || s.complete }

// validateJobStatus holds every controller, also one named in spec.managedBy, to what the API
// promises of a job's status.
func validateJobStatus(root check.Field, job, old *batchv1.Job) {
	at, now, was := root.Child("status"), conditionsOf(job), conditionsOf(old)
	validateJobConditions(at.Child("conditions"), now, was)
	validateJobCounts(at, job, &old.Status)
	validateJobTimes(at, job, &old.Status, now, was)
	validateJobIndexes(at, job, &old.Status)
	uncounted := validateUncounted(at.Child("uncountedTerminatedPods"), job.Status.UncountedTerminatedPods)
	if now.finished() {
		none := func(name string, pods int32) {
			if pods > 0 {
				at.Child(name).Invalid(pods, "a finished job has no such pods")
			}
		}
		none("active", job.Status.Active)
		none("terminating", ptr.Deref(job.Status.Terminating, 0))
		none("uncountedTerminatedPods", uncounted)
	}
}

func validateJobConditions(at check.Field, now, was jobConditions) {
	refuse := func(broken bool, conditions, reason string) {
		if broken {
			at.Invalid(conditions, "%s", reason)
		}
	}
	refuse((now.succeeding || now.complete) && (now.failing || now.failed), "SuccessCriteriaMet, FailureTarget", "a job cannot both succeed and fail")
	refuse(now.failed && !now.failing, "Failed", "needs FailureTarget to be true as well")
	refuse(now.complete && !now.succeeding, "Complete", "needs SuccessCriteriaMet to be true as well")
	refuse(was.failing && !now.failing || was.failed && !now.failed, "FailureTarget, Failed", "cannot be taken back")
	refuse(was.succeeding && !now.succeeding || was.complete && !now.complete, "SuccessCriteriaMet, Complete", "cannot be taken back")
}

func validateJobCounts(at check.Field, job *batchv1.Job, old *batchv1.JobStatus) {
	s := &job.Status
	check.NonNegative(at.Child("active"), s.Active)
	check.Optional(at.Child("terminating"), s.Terminating, check.NonNegative)
	if s.Ready != nil && check.NonNegative(at.Child("ready"), *s.Ready) && *s.Ready > s.Active {
		at.Child("ready").Invalid(*s.Ready, "cannot be more than status.active, %d", s.Active)
	}
	rising := func(at check.Field, count, old int32) {
		if check.NonNegative(at, count) && count < old {
			at.Invalid(count, "can only rise, and it is %d", old)
		}
	}
	rising(at.Child("failed"), s.Failed, old.Failed)
	// An indexed job that is scaled down loses the successes of its highest indexes.
	if isIndexed(&job.Spec) && ptr.Equal(job.Spec.Completions, job.Spec.Parallelism) {
		check.NonNegative(at.Child("succeeded"), s.Succeeded)
	} else {
		rising(at.Child("succeeded"), s.Succeeded, old.Succeeded)
	}
}

func validateJobTimes(at check.Field, job *batchv1.Job, old *batchv1.JobStatus, now, was jobConditions) {
	start, end := job.Status.StartTime, job.Status.CompletionTime
	switch at := at.Child("completionTime"); {
	case end == nil && now.complete:
		at.Required("a complete job has one")
	case end == nil:
	case !now.complete:
		at.Invalid(end, "only a complete job has one")
	case start != nil && end.Before(start):
		at.Invalid(end, "is before the startTime")
	case old.CompletionTime != nil && !end.Equal(old.CompletionTime):
		at.Invalid(end, "cannot change once it is set")
	}
	suspended, moved := ptr.Deref(job.Spec.Suspend, false), !start.Equal(old.StartTime)
	nothingToStart := suspended && ptr.Deref(job.Spec.Completions, 1) == 0
	switch at := at.Child("startTime"); {
	case start == nil && now.finished() && (moved || !was.finished()) && !nothingToStart:
		at.Required("a finished job has one")
	case moved && old.StartTime != nil && !suspended && (!was.suspended || !now.resumed):
		at.Required("can only change while the job is suspended, or as it resumes")
	}
}

// validateJobIndexes looks only at a list that changed: after the job is scaled down, the other
// may still name indexes that are gone.
func validateJobIndexes(at check.Field, job *batchv1.Job, old *batchv1.JobStatus) {
	s, spec := &job.Status, &job.Spec
	completedAt, failedAt := at.Child("completedIndexes"), at.Child("failedIndexes")
	completedChanged, failedChanged := s.CompletedIndexes != old.CompletedIndexes, !ptr.Equal(s.FailedIndexes, old.FailedIndexes)
	completions := ptr.Deref(spec.Completions, 0)
	if completedChanged && s.CompletedIndexes != "" {
		if isIndexed(spec) {
			validateIndexes(completedAt, s.CompletedIndexes, completions)
		} else {
			completedAt.Invalid(s.CompletedIndexes, needsIndexes)
		}
	}
	if s.FailedIndexes == nil || !completedChanged && !failedChanged {
		return
	}
	if spec.BackoffLimitPerIndex == nil {
		failedAt.Invalid(*s.FailedIndexes, "applies only with spec.backoffLimitPerIndex")
	} else if failedChanged {
		validateIndexes(failedAt, *s.FailedIndexes, completions)
	}
	completed, _ := parseIndexes(s.CompletedIndexes, completions)
	if failed, _ := parseIndexes(*s.FailedIndexes, completions); failed.overlap(completed) {
		failedAt.Invalid(*s.FailedIndexes, "an index cannot be in completedIndexes too")
	}
}

// validateUncounted returns the number of pods in the lists.
func validateUncounted(at check.Field, pods *batchv1.UncountedTerminatedPods) int32 {
	if pods == nil {
		return 0
	}
	seen := check.Seen[types.UID]{}
	validate := func(at check.Field, uids []types.UID) {
		for at, uid := range check.Items(at, uids) {
			if uid == "" {
				at.Invalid(uid, "must be a pod's UID")
			} else {
				seen.Unique(at, uid)
			}
		}
	}
	validate(at.Child("succeeded"), pods.Succeeded)
	validate(at.Child("failed"), pods.Failed)
	return int32(len(pods.Succeeded) + len(pods.Failed))
}
