package presence

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/codec"
	"github.com/proa-run/proa/internal/loop"
	"github.com/proa-run/proa/internal/node/lifecycle"
)

// PodStatus stores status if it differs from the pod's. It conflicts if pod is out of date.
func (r *Reporter) PodStatus(ctx context.Context, pod *corev1.Pod, status corev1.PodStatus) error {
	if codec.Identical(status, pod.Status) || equality.Semantic.DeepEqual(&status, &pod.Status) {
		return nil
	}
	changed := *pod
	changed.Status = status
	if _, err := r.pods.UpdateStatus(ctx, changed.DeepCopy()); err != nil {
		return err
	}
	if status.Reason == lifecycle.DeadlineExceeded && pod.Status.Reason != status.Reason {
		r.env.Record(ctx, pod, loop.Event{Reason: status.Reason, Message: status.Message, Host: pod.Spec.NodeName})
	}
	return nil
}

// ReleasePod ends the grace period of a pod that is being deleted and of which nothing runs.
func (r *Reporter) ReleasePod(ctx context.Context, pod *corev1.Pod) error {
	if ptr.Deref(pod.DeletionGracePeriodSeconds, 0) == 0 { // not deleted, or held only by finalizers
		return nil
	}
	return r.pods.Delete(ctx, pod, metav1.DeleteOptions{GracePeriodSeconds: ptr.To[int64](0)})
}
