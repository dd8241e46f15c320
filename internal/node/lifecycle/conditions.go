package lifecycle

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// verdict is why a condition does not hold. The zero verdict means that it holds.
type verdict struct{ reason, message string }

// conditions returns the conditions of other writers, followed by the node's own.
func conditions(pod *corev1.Pod, status *corev1.PodStatus, sandbox, initialised bool, now time.Time) []corev1.PodCondition {
	var initialisation verdict
	switch {
	case !initialised:
		initialisation = verdict{"ContainersNotInitialized", fmt.Sprint("containers with incomplete status: ", incomplete(pod, status))}
	case status.Phase == corev1.PodSucceeded:
		initialisation.reason = "PodCompleted"
	}
	containers := containersVerdict(pod, status)
	ready := containers
	if ready == (verdict{}) {
		ready = gatesVerdict(pod)
	}
	own := []corev1.PodCondition{
		newCondition(corev1.PodReadyToStartContainers, sandbox, verdict{}),
		newCondition(corev1.PodInitialized, initialised, initialisation),
		newCondition(corev1.PodReady, ready == verdict{}, ready),
		newCondition(corev1.ContainersReady, containers == verdict{}, containers),
		newCondition(corev1.PodScheduled, true, verdict{}),
	}
	for i := range own {
		c := &own[i]
		c.ObservedGeneration, c.LastTransitionTime = pod.Generation, stamp(now)
		if old := condition(pod.Status.Conditions, c.Type); old != nil && old.Status == c.Status {
			c.LastTransitionTime = old.LastTransitionTime
		}
	}
	var others []corev1.PodCondition
	for _, c := range pod.Status.Conditions {
		if condition(own, c.Type) == nil {
			others = append(others, c)
		}
	}
	return append(others, own...)
}

func newCondition(kind corev1.PodConditionType, holds bool, v verdict) corev1.PodCondition {
	c := corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, Reason: v.reason, Message: v.message}
	if holds {
		c.Status = corev1.ConditionTrue
	}
	return c
}

func condition(conditions []corev1.PodCondition, kind corev1.PodConditionType) *corev1.PodCondition {
	if i := slices.IndexFunc(conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); i >= 0 {
		return &conditions[i]
	}
	return nil
}

// incomplete names the init containers that have not succeeded and the sidecars that have not started.
func incomplete(pod *corev1.Pod, status *corev1.PodStatus) []string {
	var names []string
	for i, c := range status.InitContainerStatuses {
		if !c.Ready && (initMember(pod, i).Role == Init || !*c.Started) {
			names = append(names, c.Name)
		}
	}
	return names
}

func containersVerdict(pod *corev1.Pod, status *corev1.PodStatus) verdict {
	switch status.Phase {
	case corev1.PodSucceeded:
		return verdict{reason: "PodCompleted"}
	case corev1.PodFailed:
		return verdict{reason: "PodFailed"}
	}
	var unready []string
	for i, c := range status.InitContainerStatuses {
		if !c.Ready && initMember(pod, i).Role == Sidecar {
			unready = append(unready, c.Name)
		}
	}
	for _, c := range status.ContainerStatuses {
		if !c.Ready {
			unready = append(unready, c.Name)
		}
	}
	if len(unready) == 0 {
		return verdict{}
	}
	return verdict{"ContainersNotReady", fmt.Sprint("containers with unready status: ", unready)}
}

func gatesVerdict(pod *corev1.Pod) verdict {
	var closed []string
	for _, gate := range pod.Spec.ReadinessGates {
		if c := condition(pod.Status.Conditions, gate.ConditionType); c == nil {
			closed = append(closed, fmt.Sprintf("readiness gate %q has no condition yet", gate.ConditionType))
		} else if c.Status != corev1.ConditionTrue {
			closed = append(closed, fmt.Sprintf("readiness gate %q is %s", gate.ConditionType, c.Status))
		}
	}
	if len(closed) == 0 {
		return verdict{}
	}
	return verdict{"ReadinessGatesNotReady", strings.Join(closed, ", ")}
}
