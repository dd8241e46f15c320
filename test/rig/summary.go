package rig

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Summary is a pod's phase and reason, "Ready" if it is, and for each container its state or reason,
// its exit code if it has one, and "+N" for N restarts.
func Summary(status corev1.PodStatus) string {
	words := []string{string(status.Phase), status.Reason}
	if slices.ContainsFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue }) {
		words = append(words, "Ready")
	}
	for _, c := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses, status.EphemeralContainerStatuses) {
		word := "running"
		if c.State.Waiting != nil {
			word = c.State.Waiting.Reason
		} else if t := c.State.Terminated; t != nil {
			word = fmt.Sprintf("%s:%d", t.Reason, t.ExitCode)
		}
		words = append(words, strings.TrimSuffix(fmt.Sprintf("%s+%d", word, c.RestartCount), "+0"))
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}
