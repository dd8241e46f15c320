package autoscaler

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelpers "k8s.io/component-helpers/resource"

	"github.com/proa-run/proa/internal/controller/podstate"
	"github.com/proa-run/proa/internal/node/usage"
)

const (
	// warmUp is how long after its start a pod's CPU use may be that of starting.
	warmUp = 5 * time.Minute
	// firstReadiness is how soon after its start a pod's Ready condition is still its first.
	firstReadiness = 30 * time.Second
)

// sampled is a pod with its latest use, if its node reports any.
type sampled struct {
	*corev1.Pod
	sample usage.PodSample
}

// metric is the use of one resource, by whole pods or by their containers of one name.
type metric struct {
	name      corev1.ResourceName
	container string
	target    autoscalingv2.MetricTarget
}

// load sums up some pods. Amounts are in thousandths.
type load struct{ pods, used, requested int64 }

func (l load) plus(other load) load {
	return load{l.pods + other.pods, l.used + other.used, l.requested + other.requested}
}

// tolerance is how far below and above its target a metric may be without a change, as shares.
type tolerance struct{ down, up float64 }

func (t tolerance) allows(ratio float64) bool { return 1-t.down <= ratio && ratio <= 1+t.up }

// propose returns the replicas that a metric asks for, and its present value.
func propose(spec autoscalingv2.MetricSpec, o observed, t tolerance) (int32, autoscalingv2.MetricStatus, error) {
	var err error
	var replicas int32
	status := autoscalingv2.MetricStatus{Type: spec.Type}
	switch {
	case spec.Resource != nil:
		status.Resource = &autoscalingv2.ResourceMetricStatus{Name: spec.Resource.Name}
		replicas, status.Resource.Current, err = metric{spec.Resource.Name, "", spec.Resource.Target}.propose(o, t)
	case spec.ContainerResource != nil:
		m := spec.ContainerResource
		status.ContainerResource = &autoscalingv2.ContainerResourceMetricStatus{Name: m.Name, Container: m.Container}
		replicas, status.ContainerResource.Current, err = metric{m.Name, m.Container, m.Target}.propose(o, t)
	default:
		err = fmt.Errorf("proa has no source for metrics of type %s: use Resource or ContainerResource", spec.Type)
	}
	return replicas, status, err
}

// propose assumes, of pods that it knows nothing about, whatever argues against a change.
func (m metric) propose(o observed, t tolerance) (int32, autoscalingv2.MetricValueStatus, error) {
	measured, missing, starting, err := m.sort(o)
	if err != nil {
		return 0, autoscalingv2.MetricValueStatus{}, err
	}
	value := autoscalingv2.MetricValueStatus{AverageValue: resource.NewMilliQuantity(measured.used/measured.pods, resource.DecimalSI)}
	if m.relative() {
		value.AverageUtilization = new(clamp32(float64(measured.used * 100 / measured.requested)))
	}

	first := m.ratio(measured)
	switch {
	case first > 1:
		measured = measured.plus(missing).plus(starting)
	case first < 1 && m.relative():
		missing.used = missing.requested * int64(max(100, *m.target.AverageUtilization)) / 100
		measured = measured.plus(missing)
	case first < 1:
		missing.used = missing.pods * m.target.AverageValue.MilliValue()
		measured = measured.plus(missing)
	}
	ratio := m.ratio(measured)
	replicas := clamp32(math.Ceil(ratio * float64(measured.pods)))
	guessed := missing.pods > 0 || first > 1 && starting.pods > 0
	if t.allows(ratio) || (first > 1) != (ratio > 1) || guessed && (ratio > 1) != (replicas > o.replicas) {
		return o.replicas, value, nil
	}
	return replicas, value, nil
}

// relative reports whether the target is a share of what the pods request.
func (m metric) relative() bool { return m.target.AverageValue == nil }

// ratio is the load as a multiple of the target.
func (m metric) ratio(l load) float64 {
	if m.relative() {
		return float64(l.used*100/l.requested) / float64(*m.target.AverageUtilization)
	}
	return float64(l.used/l.pods) / float64(m.target.AverageValue.MilliValue())
}

// sort sums up the pods whose use counts, those that report none, and those that are starting.
func (m metric) sort(o observed) (measured, missing, starting load, err error) {
	for _, pod := range o.pods {
		if pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed {
			continue
		}
		one := load{pods: 1}
		if m.relative() {
			if one.requested, err = m.requested(pod.Pod); err != nil {
				return measured, missing, starting, err
			}
		}
		switch used, reported := m.used(pod.sample); {
		case pod.Status.Phase == corev1.PodPending, reported && m.name == corev1.ResourceCPU && warmingUp(pod, o.now):
			starting = starting.plus(one)
		case !reported:
			missing = missing.plus(one)
		default:
			one.used = used
			measured = measured.plus(one)
		}
	}
	if measured.pods == 0 {
		err = fmt.Errorf("no ready pod reports its use of %s", m.name)
	} else if m.relative() && (measured.requested == 0 || m.target.AverageUtilization == nil) {
		err = errors.New("a utilization needs a target, and pods that request more than nothing")
	}
	return measured, missing, starting, err
}

func (m metric) used(sample usage.PodSample) (total int64, reported bool) {
	for _, c := range sample.Containers {
		if amount, ok := c.Usage[m.name]; ok && (m.container == "" || m.container == c.Name) {
			total, reported = total+amount.MilliValue(), true
		}
	}
	return total, reported
}

func (m metric) requested(pod *corev1.Pod) (total int64, err error) {
	if m.container == "" && resourcehelpers.IsPodLevelRequestsSet(pod) {
		if amount, ok := pod.Spec.Resources.Requests[m.name]; ok {
			return amount.MilliValue(), nil
		}
	}
	sidecars := slices.DeleteFunc(slices.Clone(pod.Spec.InitContainers), func(c corev1.Container) bool { return !podstate.Sidecar(&c) })
	for _, c := range append(sidecars, pod.Spec.Containers...) {
		if m.container != "" && m.container != c.Name {
			continue
		}
		amount, ok := c.Resources.Requests[m.name]
		if !ok {
			return 0, fmt.Errorf("container %q of pod %q requests no %s, so it has no utilization", c.Name, pod.Name, m.name)
		}
		total += amount.MilliValue()
	}
	return total, nil
}

// warmingUp reports whether a sample may show the cost of starting. A pod that was ready once and
// is not now does count: the load may be why.
func warmingUp(pod sampled, now time.Time) bool {
	ready, started := podstate.Condition(pod.Pod, corev1.PodReady), pod.Status.StartTime
	if ready == nil || started == nil {
		return true
	}
	unready := ready.Status == corev1.ConditionFalse
	if now.Before(started.Add(warmUp)) {
		return unready || pod.sample.Time.Before(ready.LastTransitionTime.Add(pod.sample.Window))
	}
	return unready && ready.LastTransitionTime.Time.Before(started.Add(firstReadiness))
}

func clamp32(n float64) int32 { return int32(max(min(n, math.MaxInt32), math.MinInt32)) }
