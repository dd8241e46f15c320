package disruption

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/podstate"
)

// noticeExpiry returns when a pod's DisruptionTarget condition is stale because whoever set it
// never deleted the pod, or the zero time. A node ends pods without deleting them.
func noticeExpiry(pod *corev1.Pod) time.Time {
	notice := podstate.Condition(pod, corev1.DisruptionTarget)
	if notice == nil || notice.Status != corev1.ConditionTrue || notice.Reason == corev1.PodReasonTerminationByKubelet || !podstate.Active(pod) {
		return time.Time{}
	}
	return notice.LastTransitionTime.Add(evictionTimeout)
}

// withdrawNotice keeps a later failure of the pod from passing for a disruption.
func (c *controller) withdrawNotice(ctx context.Context, key client.Key) error {
	pod, ok := c.pods.Get(key)
	if !ok {
		return nil
	}
	expiry, now := noticeExpiry(pod), c.env.Clock.Now()
	if expiry.IsZero() || now.Before(expiry) {
		c.notices.AddAt(key, expiry)
		return nil
	}
	pod = pod.DeepCopy()
	podstate.SetCondition(pod, corev1.DisruptionTarget, corev1.ConditionFalse, "", "", now)
	_, err := c.pods.UpdateStatus(ctx, pod)
	return err
}
