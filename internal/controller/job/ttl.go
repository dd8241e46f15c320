package job

import (
	"context"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/podcontrol"
	"github.com/proa-run/proa/internal/controller/refusal"
	"github.com/proa-run/proa/internal/loop"
)

// StartExpiry starts the controller that deletes a Job ttlSecondsAfterFinished after it finished.
func StartExpiry(ctx context.Context, env *loop.Env) error {
	jobs := client.For[*batchv1.Job](env.Client)
	var queue *loop.Loop[client.Key]
	queue = loop.New(ctx, env, func(ctx context.Context, key client.Key) error {
		job, _ := jobs.Get(key)
		if at := expiry(job); at.IsZero() || at.After(env.Clock.Now()) {
			queue.AddAt(key, at)
			return nil
		}
		err := jobs.Delete(ctx, job, metav1.DeleteOptions{
			// Someone may just have raised the time to live.
			Preconditions:     &metav1.Preconditions{UID: &job.UID, ResourceVersion: &job.ResourceVersion},
			PropagationPolicy: ptr.To(metav1.DeletePropagationForeground),
		})
		return refusal.Explain(ctx, env, job, refusal.FailedDelete, "delete the expired Job", err)
	})
	queue.Start(ctx, podcontrol.Workers)
	return jobs.Watch(ctx, client.Query{}, func(_, job *batchv1.Job) {
		if !expiry(job).IsZero() {
			queue.Add(client.KeyOf(job))
		}
	})
}

// expiry returns when job, which may be nil, is to be deleted, or the zero time.
func expiry(job *batchv1.Job) time.Time {
	if job == nil || job.DeletionTimestamp != nil || job.Spec.TTLSecondsAfterFinished == nil {
		return time.Time{}
	}
	end := Ending(job)
	if end == nil || end.LastTransitionTime.IsZero() {
		return time.Time{}
	}
	return end.LastTransitionTime.Add(time.Duration(*job.Spec.TTLSecondsAfterFinished) * time.Second)
}
