package cronjob

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/controller/job"
	"github.com/proa-run/proa/internal/loop"
)

// manyMissed is how many skipped runs earn a warning.
const manyMissed = 100

// step is what to do next, in the order of its fields.
type step struct {
	status batchv1.CronJobStatus
	events []loop.Event
	// prune are finished Jobs beyond the history limits; replace are running ones that give way.
	prune, replace []*batchv1.Job
	create         *batchv1.Job
	// next is when the next run is due.
	next time.Time
}

func (s *step) tell(warning bool, reason, format string, args ...any) {
	s.events = append(s.events, loop.Event{Warning: warning, Reason: reason, Message: fmt.Sprintf(format, args...)})
}

// plan starts at most one Job: that of the latest time that has come. Earlier ones are skipped.
func plan(cj *batchv1.CronJob, jobs []*batchv1.Job, now time.Time) step {
	var s step
	running := s.observe(cj, jobs, now)
	if cj.DeletionTimestamp != nil {
		return s
	}
	s.prune = slices.Concat(
		beyond(cj.Spec.SuccessfulJobsHistoryLimit, batchv1.JobComplete, jobs),
		beyond(cj.Spec.FailedJobsHistoryLimit, batchv1.JobFailed, jobs))
	if ptr.Deref(cj.Spec.Suspend, false) {
		return s
	}
	times, reason, err := scheduleOf(cj)
	if err != nil {
		s.tell(true, reason, "No Job will start: %v", err)
		return s
	}
	since := ptr.Deref(s.status.LastScheduleTime, cj.CreationTimestamp).Time
	due := times.latest(since, now)
	if s.next = times.after(cmp.Or(due, since)); s.next.IsZero() {
		s.tell(true, "InvalidSchedule", "The schedule %q names no time in the next five years", cj.Spec.Schedule)
	}
	if !due.IsZero() {
		s.start(cj, due, jobs, running, now)
	}
	if s.create != nil && cj.Spec.StartingDeadlineSeconds == nil && times.exceeds(manyMissed, since, now) {
		s.tell(true, "TooManyMissedTimes", "More than %d runs were missed; only the latest is made up for", manyMissed)
	}
	return s
}

// start launches the run of one time, if it is not too late and the concurrency policy allows.
func (s *step) start(cj *batchv1.CronJob, due time.Time, jobs, running []*batchv1.Job, now time.Time) {
	fresh, deadline := newJob(cj, due), cj.Spec.StartingDeadlineSeconds
	switch {
	case slices.ContainsFunc(jobs, func(j *batchv1.Job) bool { return j.Name == fresh.Name }):
		s.status.LastScheduleTime = ptr.To(metav1.NewTime(due))
	case deadline != nil && int64(now.Sub(due)/time.Second) > *deadline:
		s.tell(true, "MissSchedule", "The run of %s is skipped: it did not start within %d s", due.Format(time.RFC3339), *deadline)
	case cj.Spec.ConcurrencyPolicy == batchv1.ForbidConcurrent && len(running) > 0:
		s.tell(false, "JobAlreadyActive", "The run of %s waits for Job %s, as the concurrencyPolicy is Forbid", due.Format(time.RFC3339), running[0].Name)
	case cj.Spec.ConcurrencyPolicy == batchv1.ReplaceConcurrent:
		s.status.Active, s.replace, s.create = nil, running, fresh
	default:
		s.create = fresh
	}
}

// observe works out the status from the Jobs, so that it recovers from a start that was cut short.
// It returns the scheduled Jobs that have not finished. One that a user started is not among them.
func (s *step) observe(cj *batchv1.CronJob, jobs []*batchv1.Job, now time.Time) (running []*batchv1.Job) {
	s.status = batchv1.CronJobStatus{LastScheduleTime: cj.Status.LastScheduleTime, LastSuccessfulTime: cj.Status.LastSuccessfulTime}
	listed := map[types.UID]corev1.ObjectReference{}
	for _, ref := range cj.Status.Active {
		listed[ref.UID] = ref
	}
	for _, j := range jobs {
		ref, wasActive := listed[j.UID]
		delete(listed, j.UID)
		due, end := scheduledFor(j), job.Ending(j)
		if !due.After(now) {
			advance(&s.status.LastScheduleTime, due)
		}
		switch {
		case end == nil && (wasActive || !due.IsZero()):
			running = append(running, j)
			s.status.Active = append(s.status.Active, cmp.Or(ref, referenceTo(j)))
		case end != nil && wasActive:
			s.tell(false, "SawCompletedJob", "Job %s has finished: %s", j.Name, end.Type)
		}
		if end != nil && end.Type == batchv1.JobComplete && j.Status.CompletionTime != nil {
			advance(&s.status.LastSuccessfulTime, j.Status.CompletionTime.Time)
		}
	}
	for _, ref := range listed {
		s.tell(false, "MissingJob", "Job %s went before it was seen to finish", ref.Name)
	}
	return running
}

func advance(mark **metav1.Time, to time.Time) {
	if to.After(ptr.Deref(*mark, metav1.Time{}).Time) {
		*mark = ptr.To(metav1.NewTime(to))
	}
}

// beyond returns the oldest Jobs with one ending, all but limit of them.
func beyond(limit *int32, ending batchv1.JobConditionType, jobs []*batchv1.Job) []*batchv1.Job {
	if limit == nil {
		return nil
	}
	ended := slices.DeleteFunc(slices.Clone(jobs), func(j *batchv1.Job) bool {
		return j.DeletionTimestamp != nil || job.Ending(j) == nil || job.Ending(j).Type != ending
	})
	started := func(j *batchv1.Job) time.Time { return ptr.Deref(j.Status.StartTime, j.CreationTimestamp).Time }
	slices.SortStableFunc(ended, func(a, b *batchv1.Job) int { return started(a).Compare(started(b)) })
	return ended[:max(0, len(ended)-int(*limit))]
}

func newJob(cj *batchv1.CronJob, due time.Time) *batchv1.Job {
	template := cj.Spec.JobTemplate.DeepCopy()
	metav1.SetMetaDataAnnotation(&template.ObjectMeta, batchv1.CronJobScheduledTimestampAnnotation, due.Format(time.RFC3339))
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: cj.Namespace, Name: fmt.Sprintf("%s-%d", cj.Name, due.Unix()/60),
			Labels: template.Labels, Annotations: template.Annotations,
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(cj, kind)},
		},
		Spec: template.Spec,
	}
}

// scheduledFor is zero for a Job that no schedule started.
func scheduledFor(j *batchv1.Job) time.Time {
	due, _ := time.Parse(time.RFC3339, j.Annotations[batchv1.CronJobScheduledTimestampAnnotation])
	return due
}

func referenceTo(j *batchv1.Job) corev1.ObjectReference {
	return corev1.ObjectReference{
		APIVersion: batchv1.SchemeGroupVersion.String(), Kind: "Job",
		Namespace: j.Namespace, Name: j.Name, UID: j.UID, ResourceVersion: j.ResourceVersion,
	}
}
