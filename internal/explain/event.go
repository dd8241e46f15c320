package explain

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/podstate"
	"github.com/proa-run/proa/internal/scheduling/engine"
)

// quoteCluster adds what the cluster's own scheduler last said of a pod, and whether we agree.
func (s *Snapshot) quoteCluster(ctx context.Context, w *Why, pod *corev1.Pod, a *engine.Attempt) {
	events, err := s.remote.FetchAll(ctx, corev1.SchemeGroupVersion.WithResource("events"), client.Query{
		Namespace: pod.Namespace, Fields: fields.SelectorFromSet(fields.Set{"involvedObject.uid": string(pod.UID), "reason": "FailedScheduling"}),
	})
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
		// Times have whole seconds. Among equals, the condition tells which came last.
		if at := lastSeen(event); at.After(latest) || at.Equal(latest) && event.Message == condition {
			latest, w.ClusterSays = at, event.Message
		}
	}
	w.Disagreement = disagreement(w.ClusterSays, pod, a)
}

func lastSeen(event *corev1.Event) time.Time {
	times := []time.Time{event.CreationTimestamp.Time, event.LastTimestamp.Time, event.EventTime.Time}
	if event.Series != nil {
		times = append(times, event.Series.LastObservedTime.Time)
	}
	return slices.MaxFunc(times, time.Time.Compare)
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
	return fmt.Sprintf("The cluster does not name this: %s. %s", some(missing), perhaps)
}
