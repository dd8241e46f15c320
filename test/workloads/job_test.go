package workloads_test

import (
	"math"
	"slices"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/job"
	"github.com/proa-run/proa/internal/controller/podstate"
)

const maxParallelism = 5

func newJob(name string, completions int32) *batchv1.Job {
	template := templateOf(name)
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	return &batchv1.Job{ObjectMeta: named(name), Spec: batchv1.JobSpec{
		Completions: &completions, Parallelism: ptr.To[int32](maxParallelism), BackoffLimit: ptr.To[int32](math.MaxInt32), Template: template,
	}}
}

func tracked(pod *corev1.Pod) bool {
	return pod != nil && slices.Contains(pod.Finalizers, batchv1.JobTrackingFinalizer)
}

// books is the test's own count of what it did to the pods that a Job was waiting for.
type books struct {
	*world
	succeeded, failed int32
}

func (b *books) finish(pod *corev1.Pod) {
	if tracked(b.report(pod, corev1.PodSucceeded, corev1.ConditionFalse)) {
		b.succeeded++
	}
}

func (b *books) fail(pod *corev1.Pod) {
	if tracked(b.report(pod, corev1.PodFailed, corev1.ConditionFalse)) {
		b.failed++
	}
}

// kill deletes a pod as it is, so that the test knows whether it was tracked at that moment.
func (b *books) kill(pod *corev1.Pod) {
	err := b.client.Delete(b.Context(), corev1.SchemeGroupVersion.WithResource("pods"), client.KeyOf(pod),
		metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &pod.ResourceVersion}})
	if b.won(err) && tracked(pod) {
		b.failed++
	}
}

// bury stops the pods that were deleted, and removes one that has ended, counted or not.
func (b *books) bury() {
	for _, pod := range b.list(podstate.Terminating) {
		if _, err := b.pods.Edit(b.Context(), pod, "status", func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed }); b.won(err) {
			b.remove(pod)
		}
	}
	b.some(podstate.Terminal, b.remove)
}

func TestAJobNeverMiscounts(t *testing.T) {
	eachSeed(t, func(w *world, seed int) {
		const completions = 25
		j := newJob("work", completions)
		j.Spec.PodReplacementPolicy = ptr.To([]batchv1.PodReplacementPolicy{batchv1.Failed, batchv1.TerminatingOrFailed}[seed%2])
		if seed%3 > 0 {
			j.Spec.CompletionMode = ptr.To(batchv1.IndexedCompletion)
		}
		if seed%3 > 1 {
			j.Spec.BackoffLimitPerIndex = ptr.To[int32](1000)
		}
		j = create(w, j)
		witness := w.witness(func(old, cur *corev1.Pod, all []*corev1.Pod) {
			if old == nil {
				checkNewJobPod(w, cur, podstate.Filter(all, podstate.Active))
			}
		})
		controller, b := w.runMortal(job.Start), &books{world: w}
		for range 2 * moves {
			controller.revive()
			b.move(j)
			witness.inStep(func() {})
		}
		edit(w, j, func(j *batchv1.Job) { j.Spec.Suspend = ptr.To(false) })
		w.await("the Job finishes, and lets go of its pods", func() bool {
			controller.revive()
			w.advance(10 * time.Minute)
			w.some(podstate.Active, b.finish)
			b.bury()
			return job.Ending(latest(w, j)) != nil && len(w.list(tracked)) == 0
		})
		witness.inStep(func() {})
		if got := latest(w, j).Status; got.Succeeded != completions || b.succeeded != completions || got.Failed != b.failed {
			w.Errorf("the Job counts %d successes and %d failures; there were %d and %d", got.Succeeded, got.Failed, b.succeeded, b.failed)
		}
	})
}

func checkNewJobPod(w *world, pod *corev1.Pod, active []*corev1.Pod) {
	if len(active) > maxParallelism {
		w.Errorf("pod %s makes %d active", pod.Name, len(active))
	}
	index := pod.Annotations[batchv1.JobCompletionIndexAnnotation]
	if index != "" && podstate.Count(active, func(other *corev1.Pod) bool { return other.Annotations[batchv1.JobCompletionIndexAnnotation] == index }) > 1 {
		w.Errorf("index %s has two active pods", index)
	}
}

func (b *books) move(j *batchv1.Job) {
	b.advance(10 * time.Minute)
	switch n, parallelism := b.random.IntN(20), 1+b.random.Int32N(maxParallelism); {
	case n < 2:
		edit(b.world, j, func(j *batchv1.Job) { j.Spec.Parallelism, j.Spec.Suspend = &parallelism, ptr.To(false) })
	case n < 3:
		edit(b.world, j, func(j *batchv1.Job) { j.Spec.Suspend = ptr.To(parallelism < 3) })
	case n < 7:
		b.some(podstate.Active, b.finish)
	case n < 10:
		b.some(podstate.Active, b.fail)
	case n < 13:
		b.some(podstate.Active, b.kill)
	case n < 16:
		b.some(waiting, b.makeReady)
	default:
		b.bury()
	}
}
