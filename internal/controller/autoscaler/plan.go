package autoscaler

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/loop"
)

type autoscaler = autoscalingv2.HorizontalPodAutoscaler

// observed is the state of an autoscaler's target.
type observed struct {
	replicas int32
	pods     []sampled
	// unusable is set if the target's selector does not say which pods to measure.
	unusable *trouble
	now      time.Time
}

// trouble is a failure with the reason under which conditions and Events show it.
type trouble struct {
	reason string
	err    error
}

// decision is the size that a target should have, and the status that explains it.
type decision struct {
	replicas int32
	// why words the cause of a change.
	why      string
	status   autoscalingv2.HorizontalPodAutoscalerStatus
	warnings []loop.Event
	now      time.Time
}

func newDecision(a *autoscaler, now time.Time) *decision {
	d := &decision{status: *a.Status.DeepCopy(), now: now}
	if a.Generation > 0 {
		d.status.ObservedGeneration = new(a.Generation)
	}
	return d
}

// plan decides the target's size, and adds what the metrics proposed to h.
func plan(a *autoscaler, o observed, h *history) *decision {
	d := newDecision(a, o.now)
	d.replicas, d.status.CurrentReplicas, d.status.CurrentMetrics = o.replicas, o.replicas, nil
	d.set(autoscalingv2.AbleToScale, corev1.ConditionTrue, "SucceededGetScale", "The target's size could be read")
	switch least := ptr.Deref(a.Spec.MinReplicas, 1); {
	case o.replicas == 0:
		d.set(autoscalingv2.ScalingActive, corev1.ConditionFalse, "ScalingDisabled", "The target has no replicas; scale it up to resume")
	case o.replicas > a.Spec.MaxReplicas:
		d.replicas, d.why = a.Spec.MaxReplicas, "it was above maxReplicas"
	case o.replicas < least:
		d.replicas, d.why = least, "it was below minReplicas"
	case o.unusable != nil:
		d.fail(autoscalingv2.ScalingActive, *o.unusable)
		return d
	default:
		b := behaviorOf(a.Spec)
		proposal, ok := d.consultMetrics(a.Spec.Metrics, o, b.tolerance())
		if !ok {
			return d
		}
		d.stabilise(proposal, h.stabilise(b, o.replicas, proposal, o.now))
		d.limit(least, a.Spec.MaxReplicas, h.least(b, o.replicas, o.now), h.most(b, o.replicas, o.now))
	}
	d.status.DesiredReplicas = d.replicas
	return d
}

// consultMetrics returns the largest proposal. A metric that cannot be read might have asked for
// more, so the others may then grow the target, but not shrink it.
func (d *decision) consultMetrics(metrics []autoscalingv2.MetricSpec, o observed, t tolerance) (int32, bool) {
	largest := int32(-1)
	var first *trouble
	for _, spec := range metrics {
		replicas, status, err := propose(spec, o, t)
		if err != nil {
			failed := &trouble{"FailedGet" + string(spec.Type) + "Metric", err}
			first, status = cmp.Or(first, failed), autoscalingv2.MetricStatus{}
			d.warn(*failed)
		} else if replicas > largest {
			largest, d.why = replicas, describe(spec)+" asks for it"
		}
		d.status.CurrentMetrics = append(d.status.CurrentMetrics, status)
	}
	if first != nil && largest < o.replicas {
		d.set(autoscalingv2.ScalingActive, corev1.ConditionFalse, first.reason, first.err.Error())
		d.warn(trouble{"FailedComputeMetricsReplicas", first.err})
		return 0, false
	}
	d.set(autoscalingv2.ScalingActive, corev1.ConditionTrue, "ValidMetricFound", "The size follows the metrics")
	return largest, true
}

func describe(spec autoscalingv2.MetricSpec) string {
	if m := spec.ContainerResource; m != nil {
		return fmt.Sprintf("the use of %s by container %q", m.Name, m.Container)
	}
	return fmt.Sprintf("the use of %s", spec.Resource.Name)
}

func (d *decision) stabilise(proposal, stable int32) {
	d.replicas = stable
	switch {
	case stable > proposal:
		d.set(autoscalingv2.AbleToScale, corev1.ConditionTrue, "ScaleDownStabilized", "The metrics asked for more within the stabilization window")
	case stable < proposal:
		d.set(autoscalingv2.AbleToScale, corev1.ConditionTrue, "ScaleUpStabilized", "The metrics asked for less within the stabilization window")
	default:
		d.set(autoscalingv2.AbleToScale, corev1.ConditionTrue, "ReadyForNewScale", "No earlier measurement holds the size")
	}
}

// limit keeps the size within the spec's bounds and within what the policies allow now.
func (d *decision) limit(minReplicas, maxReplicas, least, most int32) {
	status, reason, message := corev1.ConditionTrue, "", ""
	switch {
	case d.replicas > most && most < maxReplicas:
		d.replicas, reason, message = most, "ScaleUpLimit", "The metrics ask to grow faster than the policies allow"
	case d.replicas > maxReplicas:
		d.replicas, reason, message = maxReplicas, "TooManyReplicas", "The metrics ask for more than maxReplicas"
	case d.replicas < least && least > minReplicas:
		d.replicas, reason, message = least, "ScaleDownLimit", "The metrics ask to shrink faster than the policies allow"
	case d.replicas < minReplicas:
		d.replicas, reason, message = minReplicas, "TooFewReplicas", "The metrics ask for less than minReplicas"
	default:
		status, reason, message = corev1.ConditionFalse, "DesiredWithinRange", "No bound or policy limits the size"
	}
	d.set(autoscalingv2.ScalingLimited, status, reason, message)
}

func (d *decision) fail(kind autoscalingv2.HorizontalPodAutoscalerConditionType, t trouble) {
	d.set(kind, corev1.ConditionFalse, t.reason, t.err.Error())
	d.warn(t)
}

func (d *decision) warn(t trouble) {
	d.warnings = append(d.warnings, loop.Event{Warning: true, Reason: t.reason, Message: t.err.Error()})
}

func (d *decision) set(kind autoscalingv2.HorizontalPodAutoscalerConditionType, status corev1.ConditionStatus, reason, message string) {
	i := slices.IndexFunc(d.status.Conditions, func(c autoscalingv2.HorizontalPodAutoscalerCondition) bool { return c.Type == kind })
	if i < 0 {
		i, d.status.Conditions = len(d.status.Conditions), append(d.status.Conditions, autoscalingv2.HorizontalPodAutoscalerCondition{Type: kind})
	}
	c := &d.status.Conditions[i]
	if c.Status != status {
		c.Status, c.LastTransitionTime = status, metav1.NewTime(d.now)
	}
	c.Reason, c.Message = reason, message
}
