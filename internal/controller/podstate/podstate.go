// Package podstate answers the questions that controllers ask of a pod's status, so that they all
// mean the same by ready, available, active and terminal.
package podstate

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Condition returns the pod's condition of one type, or nil. It points into the pod.
func Condition(pod *corev1.Pod, kind corev1.PodConditionType) *corev1.PodCondition {
	for i := range pod.Status.Conditions {
		if pod.Status.Conditions[i].Type == kind {
			return &pod.Status.Conditions[i]
		}
	}
	return nil
}

// Ready reports whether the pod's Ready condition is true. A pod that is being deleted may be ready.
func Ready(pod *corev1.Pod) bool {
	ready := Condition(pod, corev1.PodReady)
	return ready != nil && ready.Status == corev1.ConditionTrue
}

// Terminal reports whether the pod has succeeded or failed. It will never run again.
func Terminal(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Active reports whether the pod runs or will run: it is neither terminal nor being deleted.
func Active(pod *corev1.Pod) bool {
	return !Terminal(pod) && pod.DeletionTimestamp == nil
}

// Terminating reports whether the pod is being deleted and may still run.
func Terminating(pod *corev1.Pod) bool {
	return !Terminal(pod) && pod.DeletionTimestamp != nil
}

// Available reports whether the pod has been ready for minReadySeconds.
func Available(pod *corev1.Pod, minReadySeconds int32, now time.Time) bool {
	if minReadySeconds == 0 {
		return Ready(pod)
	}
	at := availableAt(pod, minReadySeconds)
	return !at.IsZero() && !at.After(now)
}

// NextAvailable returns the first time after now at which one of the pods becomes available by
// the clock alone, or the zero time if none will.
func NextAvailable(pods []*corev1.Pod, minReadySeconds int32, now time.Time) time.Time {
	var next time.Time
	if minReadySeconds == 0 {
		return next
	}
	for _, pod := range pods {
		if at := availableAt(pod, minReadySeconds); at.After(now) && (next.IsZero() || at.Before(next)) {
			next = at
		}
	}
	return next
}

// availableAt is zero for a pod that is not ready, or does not say since when.
func availableAt(pod *corev1.Pod, minReadySeconds int32) time.Time {
	ready := Condition(pod, corev1.PodReady)
	if ready == nil || ready.Status != corev1.ConditionTrue || ready.LastTransitionTime.IsZero() {
		return time.Time{}
	}
	return ready.LastTransitionTime.Add(time.Duration(minReadySeconds) * time.Second)
}

// Sidecar reports whether an init container goes on running beside the pod's other containers.
func Sidecar(init *corev1.Container) bool {
	return init.RestartPolicy != nil && *init.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

// Filter returns the pods that pass a test such as [Active], in their order.
func Filter(pods []*corev1.Pod, test func(*corev1.Pod) bool) []*corev1.Pod {
	var passed []*corev1.Pod
	for _, pod := range pods {
		if test(pod) {
			passed = append(passed, pod)
		}
	}
	return passed
}

// Count returns how many pods pass a test, in the type that a status counts in.
func Count(pods []*corev1.Pod, test func(*corev1.Pod) bool) int32 {
	var n int32
	for _, pod := range pods {
		if test(pod) {
			n++
		}
	}
	return n
}

// Outcome words how a terminal pod ended, for an Event or a condition.
func Outcome(pod *corev1.Pod) string {
	return cmp.Or(pod.Status.Message, pod.Status.Reason, "its phase is "+string(pod.Status.Phase))
}
