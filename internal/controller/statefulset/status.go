package statefulset

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/controller/podstate"
)

// status counts the pods. Once all are updated and ready, update becomes the current revision.
func status(set *appsv1.StatefulSet, pods []*corev1.Pod, current, update string, now time.Time) appsv1.StatefulSetStatus {
	at := func(revision string) int32 {
		return podstate.Count(pods, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && revisionOf(pod) == revision })
	}
	status := set.Status
	status.ObservedGeneration = set.Generation
	status.Replicas = int32(len(pods))
	status.ReadyReplicas = podstate.Count(pods, ready)
	status.AvailableReplicas = podstate.Count(pods, func(pod *corev1.Pod) bool { return available(set, pod, now) })
	status.UpdateRevision, status.UpdatedReplicas = update, at(update)
	if wanted := *set.Spec.Replicas; status.Replicas == wanted && status.UpdatedReplicas == wanted && status.ReadyReplicas == wanted {
		current = update
	}
	status.CurrentRevision, status.CurrentReplicas = current, at(current)
	return status
}

func ready(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning && podstate.Ready(pod) }

func available(set *appsv1.StatefulSet, pod *corev1.Pod, now time.Time) bool {
	return ready(pod) && podstate.Available(pod, set.Spec.MinReadySeconds, now)
}
