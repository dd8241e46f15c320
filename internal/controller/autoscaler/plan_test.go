package autoscaler

import (
	"slices"
	"strings"
	"testing"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/node/usage"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// halfOfCPU returns an autoscaler that keeps 1 to 100 pods at half of the CPU that they request.
func halfOfCPU() *autoscaler {
	return &autoscaler{Spec: autoscalingv2.HorizontalPodAutoscalerSpec{MaxReplicas: 100, Metrics: []autoscalingv2.MetricSpec{{
		Type: "Resource", Resource: &autoscalingv2.ResourceMetricSource{Name: "cpu", Target: autoscalingv2.MetricTarget{AverageUtilization: new(int32(50))}},
	}}}}
}

// observe returns pods that request one CPU each. A word is a pod's use, "silent" or "starting".
func observe(words []string, now time.Time) observed {
	o := observed{replicas: int32(len(words)), now: now}
	for _, word := range words {
		pod := sampled{Pod: &corev1.Pod{
			Spec:   corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("1")}}}}},
			Status: corev1.PodStatus{Phase: "Running", StartTime: &metav1.Time{Time: now}, Conditions: []corev1.PodCondition{{Type: "Ready", Status: "True"}}},
		}}
		if word == "starting" {
			pod.Status.Conditions[0].Status, word = "False", "9"
		}
		if word != "silent" {
			pod.sample = usage.PodSample{Period: usage.Period{Time: now}, Containers: []usage.Container{{Name: "app", Usage: corev1.ResourceList{"cpu": resource.MustParse(word)}}}}
		}
		o.pods = append(o.pods, pod)
	}
	return o
}

func reasons(d *decision) string {
	var all []string
	for _, c := range d.status.Conditions {
		all = append(all, c.Reason)
	}
	return strings.Join(all, " ")
}

func TestPlan(t *testing.T) {
	for _, c := range []struct {
		pods   string
		want   int32
		reason string
	}{
		{"700m 800m", 3, "DesiredWithinRange"},
		{"550m 550m", 2, "ReadyForNewScale"},
		{"200m 200m 200m 200m", 2, "ValidMetricFound"},
		{"0 0", 1, "TooFewReplicas"},
		{"9 9 9", 6, "ScaleUpLimit"},
		{"800m silent", 2, "ValidMetricFound"},
		{"2 silent", 4, "ValidMetricFound"},
		{"100m 100m 100m silent", 3, "ValidMetricFound"},
		{"900m starting starting", 3, "ValidMetricFound"},
		{"silent starting", 2, "FailedGetResourceMetric"},
		{"", 0, "ScalingDisabled"},
	} {
		d := plan(halfOfCPU(), observe(strings.Fields(c.pods), epoch), &history{})
		if d.replicas != c.want || !strings.Contains(reasons(d), c.reason) {
			t.Errorf("%q: got %d (%s), want %d (%s)", c.pods, d.replicas, reasons(d), c.want, c.reason)
		}
	}
}

func TestAnUnreadableMetricForbidsOnlyShrinking(t *testing.T) {
	a := halfOfCPU()
	a.Spec.Metrics = append(a.Spec.Metrics, autoscalingv2.MetricSpec{Type: "External"})
	for use, want := range map[string]int32{"1": 4, "0": 2} {
		if d := plan(a, observe([]string{use, use}, epoch), &history{}); d.replicas != want || d.warnings[0].Reason != "FailedGetExternalMetric" {
			t.Errorf("at %s CPU: got %d and %v, want %d", use, d.replicas, d.warnings, want)
		}
	}
}

func TestAnAverageValueOfOneContainer(t *testing.T) {
	a, o := halfOfCPU(), observe([]string{"300m", "300m"}, epoch)
	a.Spec.Metrics[0] = autoscalingv2.MetricSpec{Type: "ContainerResource", ContainerResource: &autoscalingv2.ContainerResourceMetricSource{
		Name: "cpu", Container: "app", Target: autoscalingv2.MetricTarget{AverageValue: new(resource.MustParse("200m"))},
	}}
	o.pods[0].sample.Containers = append(o.pods[0].sample.Containers, usage.Container{Name: "proxy", Usage: corev1.ResourceList{"cpu": resource.MustParse("9")}})
	if d := plan(a, o, &history{}); d.replicas != 3 || d.status.CurrentMetrics[0].ContainerResource.Current.AverageValue.String() != "300m" {
		t.Errorf("got %d, with %+v", d.replicas, d.status.CurrentMetrics)
	}
}

func TestBehaviorOverTime(t *testing.T) {
	type rules = autoscalingv2.HPAScalingRules
	both := []autoscalingv2.HPAScalingPolicy{{Type: "Pods", Value: 4, PeriodSeconds: 120}, {Type: "Percent", Value: 25, PeriodSeconds: 120}}
	none := new(int32(0))
	for name, c := range map[string]struct {
		behavior autoscalingv2.HorizontalPodAutoscalerBehavior
		use      string
		want     []int32 // the size after each minute, from 20
	}{
		"down waits five minutes": {use: "0", want: []int32{20, 20, 20, 20, 1}},
		"up may wait too":         {autoscalingv2.HorizontalPodAutoscalerBehavior{ScaleUp: &rules{StabilizationWindowSeconds: new(int32(90))}}, "750m", []int32{20, 30}},
		"the bolder policy":       {autoscalingv2.HorizontalPodAutoscalerBehavior{ScaleDown: &rules{StabilizationWindowSeconds: none, Policies: both}}, "0", []int32{15, 15, 11, 11, 7}},
		"the meeker policy":       {autoscalingv2.HorizontalPodAutoscalerBehavior{ScaleUp: &rules{Policies: both, SelectPolicy: new(autoscalingv2.MinChangePolicySelect)}}, "9", []int32{24, 24, 28}},
		"never down":              {autoscalingv2.HorizontalPodAutoscalerBehavior{ScaleDown: &rules{StabilizationWindowSeconds: none, Policies: both, SelectPolicy: new(autoscalingv2.DisabledPolicySelect)}}, "0", []int32{20, 20}},
		"a finer tolerance":       {autoscalingv2.HorizontalPodAutoscalerBehavior{ScaleUp: &rules{Tolerance: new(resource.MustParse("0.01"))}}, "520m", []int32{21}},
	} {
		a, replicas, h := halfOfCPU(), int32(20), &history{proposals: []mark{{epoch, 20}}}
		a.Spec.Behavior = &c.behavior
		var got []int32
		for minute := range c.want {
			now := epoch.Add(time.Duration(minute+1) * time.Minute)
			d := plan(a, observe(slices.Repeat([]string{c.use}, int(replicas)), now), h)
			h.resized(d.replicas-replicas, now)
			replicas, got = d.replicas, append(got, d.replicas)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
