package autoscaling

import (
	"cmp"
	"fmt"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
)

func columns() []kinds.Column[*autoscaler] {
	return cell.Named(
		kinds.Text("Reference", "What is scaled.", func(a *autoscaler) string { return a.Spec.ScaleTargetRef.Kind + "/" + a.Spec.ScaleTargetRef.Name }),
		kinds.Text("Targets", "The first metrics, as current/target.", targetsCell),
		kinds.Text("MinPods", "The fewest replicas.", func(a *autoscaler) string { return cell.Or(a.Spec.MinReplicas, cell.Unset) }),
		cell.CountAsString("MaxPods", "The most replicas.", func(a *autoscaler) int { return int(a.Spec.MaxReplicas) }),
		cell.CountAsString("Replicas", "The current replicas.", func(a *autoscaler) int { return int(a.Status.CurrentReplicas) }),
	)
}

func targetsCell(a *autoscaler) string {
	const shown = 2
	var first []string
	for i, metric := range a.Spec.Metrics[:min(shown, len(a.Spec.Metrics))] {
		var status autoscalingv2.MetricStatus
		if i < len(a.Status.CurrentMetrics) {
			status = a.Status.CurrentMetrics[i]
		}
		first = append(first, metricCell(metric, status))
	}
	return cmp.Or(cell.Abridge(first, len(a.Spec.Metrics), shown, ", "), cell.None)
}

func metricCell(m autoscalingv2.MetricSpec, s autoscalingv2.MetricStatus) string {
	switch {
	case m.Object != nil:
		return valueCell(m.Object.Target, orZero(s.Object).Current)
	case m.External != nil:
		return valueCell(m.External.Target, orZero(s.External).Current)
	case m.Pods != nil:
		return progress(orZero(s.Pods).Current.AverageValue, m.Pods.Target.AverageValue)
	case m.Resource != nil:
		return resourceCell(m.Resource.Name, m.Resource.Target, orZero(s.Resource).Current)
	case m.ContainerResource != nil:
		return resourceCell(m.ContainerResource.Name, m.ContainerResource.Target, orZero(s.ContainerResource).Current)
	}
	return "<unknown type>"
}

func orZero[T any](value *T) (zero T) { return ptr.Deref(value, zero) }

func progress(current, target *resource.Quantity) string {
	return cell.Or(current, cell.Unknown) + "/" + cell.Or(target, cell.Unknown)
}

func valueCell(target autoscalingv2.MetricTarget, current autoscalingv2.MetricValueStatus) string {
	if target.AverageValue != nil {
		return progress(current.AverageValue, target.AverageValue) + " (avg)"
	}
	return progress(current.Value, target.Value)
}

func resourceCell(name corev1.ResourceName, target autoscalingv2.MetricTarget, current autoscalingv2.MetricValueStatus) string {
	if target.AverageValue != nil {
		return string(name) + ": " + progress(current.AverageValue, target.AverageValue)
	}
	percent := func(value *int32) string {
		if value == nil {
			return cell.Unknown
		}
		return fmt.Sprintf("%d%%", *value)
	}
	return string(name) + ": " + percent(current.AverageUtilization) + "/" + percent(target.AverageUtilization)
}
