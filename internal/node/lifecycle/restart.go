package lifecycle

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// The first restart is immediate. Later ones wait firstDelay, doubling up to maxDelay, until a
// run lasts steadyAfter.
const (
	firstDelay  = 10 * time.Second
	maxDelay    = 5 * time.Minute
	steadyAfter = 10 * time.Minute
)

// Backoff returns how long to wait after a number of failures in a row, of a run or of a pull.
func Backoff(failures int32) time.Duration {
	if failures <= 0 {
		return 0
	}
	return min(firstDelay<<min(failures-1, 8), maxDelay)
}

// restarts reports whether a container whose latest run has ended is to run again.
func restarts(pod *corev1.Pod, m Member, c Container) bool {
	switch {
	case m.Role == Init && c.succeeded():
		return c.Latest.Stale // a new sandbox is initialised anew
	case m.Role != Init && c.Latest.Image != m.Image:
		return true
	}
	for _, rule := range m.RestartPolicyRules {
		if codes := rule.ExitCodes; codes != nil &&
			slices.Contains(codes.Values, c.Latest.Exit.Code) == (codes.Operator == corev1.ContainerRestartRuleOnExitCodesOpIn) {
			return true
		}
	}
	policy := pod.Spec.RestartPolicy
	if m.RestartPolicy != nil {
		policy = corev1.RestartPolicy(*m.RestartPolicy)
	}
	failed := !c.succeeded() || c.Unhealthy != ""
	return policy == corev1.RestartPolicyAlways || policy == corev1.RestartPolicyOnFailure && failed
}

// finished reports whether a container has run for the last time.
func finished(pod *corev1.Pod, m Member, c Container) bool {
	return c.exited() && !restarts(pod, m, c)
}

// streak returns how many restarts in a row count against a run that has ended.
func streak(m Member, run *Run) int32 {
	steady := !run.StartedAt.IsZero() && run.Exit.At.Sub(run.StartedAt) >= steadyAfter
	if steady || run.Image != m.Image {
		return 0
	}
	return run.Streak
}
