package job

import (
	"cmp"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Ending returns the Complete or Failed condition of a Job that has finished, and else nil.
func Ending(job *batchv1.Job) *batchv1.JobCondition {
	return cmp.Or(holds(job, batchv1.JobComplete), holds(job, batchv1.JobFailed))
}

// over reports whether the Job has no more use for its pods' results.
func over(job *batchv1.Job) bool { return job.DeletionTimestamp != nil || Ending(job) != nil }

// foreign reports whether the Job has asked for another controller.
func foreign(job *batchv1.Job) bool {
	return ptr.Deref(job.Spec.ManagedBy, batchv1.JobControllerName) != batchv1.JobControllerName
}

// holds returns the Job's condition of one type if it is true.
func holds(job *batchv1.Job, kind batchv1.JobConditionType) *batchv1.JobCondition {
	for i, c := range job.Status.Conditions {
		if c.Type == kind && c.Status == corev1.ConditionTrue {
			return &job.Status.Conditions[i]
		}
	}
	return nil
}

func newCondition(kind batchv1.JobConditionType, reason, message string) *batchv1.JobCondition {
	return &batchv1.JobCondition{Type: kind, Status: corev1.ConditionTrue, Reason: reason, Message: message}
}

// set puts c into status as of now, unless it is there already.
func set(status *batchv1.JobStatus, c batchv1.JobCondition, now time.Time) {
	c.LastProbeTime, c.LastTransitionTime = metav1.NewTime(now), metav1.NewTime(now)
	switch i := slices.IndexFunc(status.Conditions, func(old batchv1.JobCondition) bool { return old.Type == c.Type }); {
	case i < 0:
		status.Conditions = append(status.Conditions, c)
	case status.Conditions[i].Status != c.Status:
		status.Conditions[i] = c
	}
}
