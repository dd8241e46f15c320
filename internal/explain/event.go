package explain

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/controller/podstate"
	"github.com/proa-run/proa/internal/explain/reader"
	"github.com/proa-run/proa/internal/scheduling/engine"
	"github.com/proa-run/proa/internal/screen"
)

// quoteCluster adds what the cluster's own scheduler last said of a pod, and whether we agree.
func (s *Snapshot) quoteCluster(ctx context.Context, w *Why, pod *corev1.Pod, a *engine.Attempt) {
	events, err := s.reader.Warnings(ctx, pod.Namespace)
	if err != nil {
		s.gap("the pod's Events, which cannot be read")
	}
	var condition string
	if c := podstate.Condition(pod, corev1.PodScheduled); c != nil && c.Status == corev1.ConditionFalse {
		condition = c.Message
	}
	var latest time.Time
	w.ClusterSays = condition
	for _, obj := range events {
		event := obj.(*corev1.Event)
		if event.InvolvedObject.UID != pod.UID || event.Reason != "FailedScheduling" {
			continue
		}
		// Times have whole seconds. Among equals, the condition tells which came last.
		if at := reader.LastSeen(event); at.After(latest) || at.Equal(latest) && event.Message == condition {
			latest, w.ClusterSays = at, event.Message
		}
	}
	w.Disagreement = disagreement(w.ClusterSays, pod, a)
}

func disagreement(said string, pod *corev1.Pod, a *engine.Attempt) string {
	const perhaps = "The cluster may have changed since, or its scheduler has rules that are not modelled here."
	if said == "" {
		return fmt.Sprintf("No scheduler has said anything of this pod. Is %q running?", pod.Spec.SchedulerName)
	}
	if len(a.Feasible) > 0 {
		return "The cluster found no node, but one fits now. " + perhaps
	}
	said, _, _ = strings.Cut(said, " preemption:")
	// A scheduler stops early at what the pod itself lacks, or at the nodes that the pod names.
	partial := !strings.Contains(said, "node(s)") && !strings.Contains(said, "Insufficient") || strings.Contains(said, "didn't satisfy plugin(s)")
	var missing []string
	causes := a.Causes()
	for _, cause := range slices.Sorted(maps.Keys(causes)) {
		// Newer versions do not name the taint.
		if stem, _, _ := strings.Cut(cause, " {"); !strings.Contains(said, stem) {
			missing = append(missing, cause)
		}
	}
	if len(missing) == 0 || partial && len(missing) < len(causes) {
		return ""
	}
	return fmt.Sprintf("The cluster does not name this: %s. %s", screen.Some(missing), perhaps)
}
