package core

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/podspec"
)

func podColumns() []kinds.Column[*corev1.Pod] {
	wide := func(name, description string, value func(*corev1.Pod) string) kinds.Column[*corev1.Pod] {
		return kinds.Text(name, description, func(p *corev1.Pod) string { return cmp.Or(value(p), cell.None) }).OnlyWide()
	}
	return append(cell.Named(
		kinds.Text("Ready", "The containers that are ready, of those that keep running.", func(p *corev1.Pod) string {
			s := summarizePod(p)
			return fmt.Sprintf("%d/%d", s.ready, s.total)
		}),
		kinds.Text("Status", "What the pod is doing, or what holds it up.", func(p *corev1.Pod) string { return summarizePod(p).state }),
		kinds.Column[*corev1.Pod]{Name: "Restarts", Description: "How often the containers restarted, and when last.",
			Cell: func(p *corev1.Pod, now time.Time) any { return summarizePod(p).restarts.text(now) }},
	),
		wide("IP", "The pod's address.", func(p *corev1.Pod) string { return p.Status.PodIP }),
		wide("Node", "The node that the pod is bound to.", func(p *corev1.Pod) string { return p.Spec.NodeName }),
		wide("Nominated Node", "The node on which room is being made for the pod.", func(p *corev1.Pod) string { return p.Status.NominatedNodeName }),
		wide("Readiness Gates", "The readiness gates that are open, of all.", podGatesCell),
	)
}

func podRowConditions(pod *corev1.Pod) []metav1.TableRowCondition {
	if !podEnded(pod) {
		return nil
	}
	return []metav1.TableRowCondition{{Type: metav1.RowCompleted, Status: metav1.ConditionTrue,
		Reason: string(pod.Status.Phase), Message: "The pod has ended."}}
}

func podGatesCell(pod *corev1.Pod) string {
	if len(pod.Spec.ReadinessGates) == 0 {
		return ""
	}
	states := map[corev1.PodConditionType]corev1.ConditionStatus{}
	for _, c := range slices.Backward(pod.Status.Conditions) {
		states[c.Type] = c.Status
	}
	open := 0
	for _, gate := range pod.Spec.ReadinessGates {
		if states[gate.ConditionType] == corev1.ConditionTrue {
			open++
		}
	}
	return fmt.Sprintf("%d/%d", open, len(pod.Spec.ReadinessGates))
}

// podSummary is a pod in one line.
type podSummary struct {
	ready, total int
	state        string
	restarts     podRestarts
}

type podRestarts struct {
	count int
	last  metav1.Time
}

func (r *podRestarts) add(c *corev1.ContainerStatus) {
	r.count += int(c.RestartCount)
	if end := c.LastTerminationState.Terminated; end != nil && r.last.Before(&end.FinishedAt) {
		r.last = end.FinishedAt
	}
}

func (r podRestarts) text(now time.Time) string {
	if r.count == 0 || r.last.IsZero() {
		return strconv.Itoa(r.count)
	}
	return fmt.Sprintf("%d (%s ago)", r.count, kinds.Since(r.last, now))
}

func summarizePod(pod *corev1.Pod) podSummary {
	s := podSummary{total: len(pod.Spec.Containers), state: cmp.Or(pod.Status.Reason, string(pod.Status.Phase))}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonSchedulingGated {
			s.state = c.Reason
		}
	}
	// Once a pod is initialized, only the restarts of containers that keep running count.
	if sidecars, done := s.addInitContainers(pod); done || podIs(pod, corev1.PodInitialized) {
		s.restarts = sidecars
		s.addContainers(pod)
	}
	switch {
	case pod.DeletionTimestamp == nil:
	case pod.Status.Reason == "NodeLost":
		s.state = "Unknown"
	case !podEnded(pod):
		s.state = "Terminating"
	}
	return s
}

// addInitContainers reads up to the first init container that holds up the rest, if any does.
func (s *podSummary) addInitContainers(pod *corev1.Pod) (sidecarRestarts podRestarts, done bool) {
	sidecars := map[string]bool{}
	for i := range pod.Spec.InitContainers {
		if c := &pod.Spec.InitContainers[i]; podspec.IsSidecar(c) {
			sidecars[c.Name] = true
			s.total++
		}
	}
	for i := range pod.Status.InitContainerStatuses {
		c := &pod.Status.InitContainerStatuses[i]
		s.restarts.add(c)
		if sidecars[c.Name] {
			sidecarRestarts.add(c)
		}
		switch reason := containerReason(c.State); {
		case c.State.Terminated != nil && c.State.Terminated.ExitCode == 0:
		case sidecars[c.Name] && ptr.Deref(c.Started, false):
			if c.Ready {
				s.ready++
			}
		case reason != "" && reason != "PodInitializing":
			s.state = "Init:" + reason
			return sidecarRestarts, false
		default:
			s.state = fmt.Sprintf("Init:%d/%d", i, len(pod.Spec.InitContainers))
			return sidecarRestarts, false
		}
	}
	return sidecarRestarts, true
}

// addContainers goes backwards, so that the first container with a reason has the last word.
func (s *podSummary) addContainers(pod *corev1.Pod) {
	running := false
	for i := len(pod.Status.ContainerStatuses) - 1; i >= 0; i-- {
		c := &pod.Status.ContainerStatuses[i]
		s.restarts.add(c)
		if reason := containerReason(c.State); reason != "" {
			s.state = reason
		} else if c.Ready && c.State.Running != nil {
			running = true
			s.ready++
		}
	}
	if s.state == "Completed" && running {
		s.state = "NotReady"
		if podIs(pod, corev1.PodReady) {
			s.state = "Running"
		}
	}
}

// containerReason says why a container is not running, if its state tells.
func containerReason(state corev1.ContainerState) string {
	switch end := state.Terminated; {
	case state.Waiting != nil && state.Waiting.Reason != "":
		return state.Waiting.Reason
	case end == nil:
		return ""
	case end.Reason != "":
		return end.Reason
	case end.Signal != 0:
		return fmt.Sprintf("Signal:%d", end.Signal)
	default:
		return fmt.Sprintf("ExitCode:%d", end.ExitCode)
	}
}

func podIs(pod *corev1.Pod, condition corev1.PodConditionType) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == condition && c.Status == corev1.ConditionTrue
	})
}
