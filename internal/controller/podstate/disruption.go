package podstate

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SetCondition changes one condition of pod, which must be the caller's own copy. The time of the
// last transition moves only if the status does.
func SetCondition(pod *corev1.Pod, kind corev1.PodConditionType, status corev1.ConditionStatus, reason, message string, now time.Time) {
	condition := Condition(pod, kind)
	if condition == nil {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: kind})
		condition = Condition(pod, kind)
	}
	if condition.Status != status {
		condition.Status, condition.LastTransitionTime = status, metav1.NewTime(now)
	}
	condition.Reason, condition.Message, condition.ObservedGeneration = reason, message, pod.Generation
}
