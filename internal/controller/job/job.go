// Package job runs the pods of a Job until it completes or fails, and deletes it when its time to
// live is over.
//
// Every pod carries a finalizer until it is counted, so no deletion loses a result. A pod is
// counted in three writes, each safe to repeat: its UID enters the Job's status, its finalizer is
// removed, and the UID is exchanged for a count.
package job

import (
	"cmp"
	"context"
	"errors"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/ownership"
	"github.com/proa-run/proa/internal/controller/podcontrol"
	"github.com/proa-run/proa/internal/controller/refusal"
	"github.com/proa-run/proa/internal/loop"
)

var kind = batchv1.SchemeGroupVersion.WithKind("Job")

type controller struct {
	env    *loop.Env
	queue  *loop.Loop[client.Key]
	jobs   client.Typed[*batchv1.Job]
	pods   client.Typed[*corev1.Pod]
	family *ownership.Family[*batchv1.Job, *corev1.Pod]
}

// Start starts the controller.
func Start(ctx context.Context, env *loop.Env) error {
	c := &controller{
		env:    env,
		jobs:   client.For[*batchv1.Job](env.Client),
		pods:   client.For[*corev1.Pod](env.Client),
		family: ownership.New[*batchv1.Job, *corev1.Pod](env, kind, func(job *batchv1.Job) *metav1.LabelSelector { return job.Spec.Selector }),
	}
	c.family.Adopted = func(_ *batchv1.Job, pod *corev1.Pod) { track(pod) }
	c.queue = loop.New(ctx, env, c.sync)
	if err := errors.Join(c.family.Watch(ctx, c.queue.Add), c.startReleasingStrays(ctx)); err != nil {
		return err
	}
	c.queue.Start(ctx, podcontrol.Workers)
	return nil
}

func (c *controller) sync(ctx context.Context, key client.Key) error {
	job, ok := c.family.Owner(key)
	if !ok || foreign(job) || over(job) {
		return nil
	}
	pods, err := c.family.Claim(ctx, job)
	if err != nil {
		return err
	}
	step := plan(job, pods, c.env.Clock.Now())
	c.queue.AddAt(key, step.retryAt)
	c.queue.AddAt(key, step.deadline)
	if !equality.Semantic.DeepEqual(step.status, job.Status) {
		updated := job.DeepCopy()
		updated.Status = step.status
		if _, err := c.jobs.UpdateStatus(ctx, updated); err != nil {
			return err
		}
	}
	for _, event := range step.events {
		c.env.Record(ctx, job, event)
	}
	return c.carryOut(ctx, job, step)
}

func (c *controller) carryOut(ctx context.Context, job *batchv1.Job, step step) error {
	_, releaseErr := podcontrol.Each(step.release, func(pod *corev1.Pod) (*corev1.Pod, error) { return pod, c.release(ctx, pod) })
	_, trackErr := c.editUnchanged(ctx, step.retrack, track)
	dismissed, dismissErr := c.editUnchanged(ctx, step.dismiss, untrack)
	deleteErr := podcontrol.Delete(ctx, c.env, job, append(step.stop, dismissed...))
	_, createErr := podcontrol.Create(ctx, c.env, job, step.create)
	editErr := refusal.Explain(ctx, c.env, job, refusal.FailedUpdate, "edit a pod's finalizers", cmp.Or(releaseErr, trackErr, dismissErr))
	return errors.Join(editErr, deleteErr, createErr)
}

// editUnchanged returns the pods that it edited. It conflicts for a pod that has changed since it
// was planned for: that pod may have finished, and must then be counted.
func (c *controller) editUnchanged(ctx context.Context, pods []*corev1.Pod, edit func(*corev1.Pod)) ([]*corev1.Pod, error) {
	names, err := podcontrol.Each(pods, func(pod *corev1.Pod) (*corev1.Pod, error) {
		pod = pod.DeepCopy()
		edit(pod)
		return c.pods.Update(ctx, pod)
	})
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !slices.Contains(names, pod.Name) }), err
}

func (c *controller) release(ctx context.Context, pod *corev1.Pod) error {
	if _, err := c.pods.Edit(ctx, pod, "", untrack); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}
