package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/scheduling/rules"
)

func ending(job *batchv1.Job, kinds ...batchv1.JobConditionType) *batchv1.JobCondition {
	for i, c := range job.Status.Conditions {
		if slices.Contains(kinds, c.Type) && c.Status == corev1.ConditionTrue {
			return &job.Status.Conditions[i]
		}
	}
	return nil
}

func (e *exam) job(job *batchv1.Job) verdict {
	if ending(job, batchv1.JobComplete, batchv1.JobSuccessCriteriaMet) != nil {
		return verdict{state: "is complete"}
	}
	pods := owned[*corev1.Pod](e, job)
	if failed := ending(job, batchv1.JobFailed, batchv1.JobFailureTarget); failed != nil {
		v := verdict{state: fmt.Sprintf("has failed (%s)", failed.Reason)}
		if failed.Reason == batchv1.JobReasonDeadlineExceeded {
			v.causes = alone(fault("Deadline", RefOf(job), "ran past its activeDeadlineSeconds").quoting(e.warning(job, "FailedCreate")).then("Raise the deadline, and create the Job again."))
		} else if v.causes = causesOf(e, pods...); !serious(v.causes) {
			v.causes = alone(fault("Failed", RefOf(job), "has failed, and its pods are gone").quoting(failed.Message).
				then("Create it again with restartPolicy: Never, which keeps failed pods and their logs."))
		}
		return v
	}
	if ptr.Deref(job.Spec.Suspend, false) {
		return verdict{"is suspended", alone(suspended(job))}
	}
	v := verdict{state: fmt.Sprintf("has %s running, %d succeeded and %d failed", rules.Plural(job.Status.Active, "pod"), job.Status.Succeeded, job.Status.Failed)}
	if v.causes = causesOf(e, pods...); v.causes == nil && job.Status.Active == 0 {
		if v.causes = e.refusal(job); v.causes == nil && len(pods) == 0 {
			v.causes = e.shortOf(job)
		}
	}
	return v
}

func suspended(obj client.Object) *Cause {
	return fault("Suspended", RefOf(obj), "is suspended").benign(true).then(`Resume it: kubectl patch %s -p '{"spec":{"suspend":false}}'`, RefOf(obj).args())
}

func (e *exam) cronJob(cron *batchv1.CronJob) verdict {
	if ptr.Deref(cron.Spec.Suspend, false) {
		return verdict{"starts no Jobs", alone(suspended(cron))}
	}
	jobs := owned[*batchv1.Job](e, cron)
	if len(jobs) == 0 {
		return verdict{"has no Job", e.refusal(cron)}
	}
	latest := slices.MaxFunc(jobs, func(a, b *batchv1.Job) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	v := e.examine(latest)
	return verdict{fmt.Sprintf("last started the Job %s, which %s", latest.Name, cmp.Or(v.state, "is being looked at")), v.causes}
}
