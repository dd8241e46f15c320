// Package autoscaling holds the HorizontalPodAutoscaler, which is stored as v2 and also served as v1.
package autoscaling

import (
	"slices"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/check"
)

type autoscaler = autoscalingv2.HorizontalPodAutoscaler

// HorizontalPodAutoscaler scales a workload to follow its metrics.
func HorizontalPodAutoscaler() *kinds.Kind {
	return kinds.Define(names(autoscalingv2.SchemeGroupVersion), kinds.Rules[*autoscaler]{
		Default:  setDefaults,
		Validate: check.Rule(validate),
		Status:   &kinds.Part[*autoscaler]{Validate: check.Rule(validateStatus)},
		Columns:  columns(),
	})
}

func names(version schema.GroupVersion) kinds.Names {
	return kinds.Names{GroupVersion: version, Kind: "HorizontalPodAutoscaler", Plural: "horizontalpodautoscalers",
		ShortNames: []string{"hpa"}, Categories: []string{"all"}, Namespaced: true}
}

func setDefaults(a *autoscaler) {
	a.Annotations = withoutViewAnnotations(a.Annotations)
	defaultScaling(&a.Spec)
	b := a.Spec.Behavior
	if b == nil {
		return
	}
	fourPods := autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PodsScalingPolicy, Value: 4, PeriodSeconds: 15}
	allPods := autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PercentScalingPolicy, Value: 100, PeriodSeconds: 15}
	defaultRules(&b.ScaleUp, fourPods, allPods)
	defaultRules(&b.ScaleDown, allPods)
	// The window for scaling down stays unset, so that the controller's setting applies.
	check.Default(&b.ScaleUp.StabilizationWindowSeconds, 0)
}

// defaultScaling sets the defaults that both versions have.
func defaultScaling(spec *autoscalingv2.HorizontalPodAutoscalerSpec) {
	check.Default(&spec.MinReplicas, 1)
	if len(spec.Metrics) == 0 {
		spec.Metrics = []autoscalingv2.MetricSpec{cpuMetric(80)}
	}
}

func defaultRules(rules **autoscalingv2.HPAScalingRules, policies ...autoscalingv2.HPAScalingPolicy) {
	check.Default(rules, autoscalingv2.HPAScalingRules{})
	check.Default(&(*rules).SelectPolicy, autoscalingv2.MaxChangePolicySelect)
	if (*rules).Policies == nil {
		(*rules).Policies = policies
	}
}

func cpuMetric(percent int32) autoscalingv2.MetricSpec {
	return autoscalingv2.MetricSpec{Type: autoscalingv2.ResourceMetricSourceType, Resource: &autoscalingv2.ResourceMetricSource{
		Name:   corev1.ResourceCPU,
		Target: autoscalingv2.MetricTarget{Type: autoscalingv2.UtilizationMetricType, AverageUtilization: &percent},
	}}
}

func validate(root check.Field, a, _ *autoscaler) {
	spec, least := root.Child("spec"), *a.Spec.MinReplicas
	check.Positive(spec.Child("minReplicas"), least)
	if a.Spec.MaxReplicas < max(least, 1) {
		spec.Child("maxReplicas").Invalid(a.Spec.MaxReplicas, "must be at least 1, and at least minReplicas (%d)", least)
	}
	target := a.Spec.ScaleTargetRef
	if validateReference(spec.Child("scaleTargetRef"), target) && target.Kind != "ReplicationController" && strings.IndexByte(target.APIVersion, '/') <= 0 {
		spec.Child("scaleTargetRef", "apiVersion").Invalid(target.APIVersion, "needs the group of the %s, as in apps/v1", target.Kind)
	}
	for at, metric := range check.Items(spec.Child("metrics"), a.Spec.Metrics) {
		validateMetric(at, metric)
	}
	check.Absent(spec.Child("metrics"), least == 0 && !slices.ContainsFunc(a.Spec.Metrics, outlivesPods),
		"without pods, only an Object or External metric can scale up again")
	if b := a.Spec.Behavior; b != nil {
		validateRules(spec.Child("behavior", "scaleUp"), b.ScaleUp)
		validateRules(spec.Child("behavior", "scaleDown"), b.ScaleDown)
	}
}

func outlivesPods(m autoscalingv2.MetricSpec) bool {
	return m.Type == autoscalingv2.ObjectMetricSourceType || m.Type == autoscalingv2.ExternalMetricSourceType
}

// validateReference returns whether the reference's apiVersion is well formed.
func validateReference(at check.Field, ref autoscalingv2.CrossVersionObjectReference) bool {
	check.RequiredAs(at.Child("kind"), ref.Kind, check.PathSegment)
	check.RequiredAs(at.Child("name"), ref.Name, check.PathSegment)
	_, err := schema.ParseGroupVersion(ref.APIVersion)
	if err != nil {
		at.Child("apiVersion").Invalid(ref.APIVersion, "must have the form GROUP/VERSION")
	}
	return err == nil
}

func validateRules(at check.Field, rules *autoscalingv2.HPAScalingRules) {
	if rules == nil {
		return
	}
	check.Range(at.Child("stabilizationWindowSeconds"), ptr.Deref(rules.StabilizationWindowSeconds, 0), 0, 3600)
	check.OptionalEnum(at.Child("selectPolicy"), rules.SelectPolicy,
		autoscalingv2.DisabledPolicySelect, autoscalingv2.MaxChangePolicySelect, autoscalingv2.MinChangePolicySelect)
	check.Optional(at.Child("tolerance"), rules.Tolerance, check.NonNegativeQuantity)
	check.NotEmpty(at.Child("policies"), rules.Policies)
	for at, policy := range check.Items(at.Child("policies"), rules.Policies) {
		check.Enum(at.Child("type"), policy.Type, autoscalingv2.PercentScalingPolicy, autoscalingv2.PodsScalingPolicy)
		check.Positive(at.Child("value"), policy.Value)
		check.Range(at.Child("periodSeconds"), policy.PeriodSeconds, 1, 1800)
	}
}

func validateStatus(root check.Field, a, _ *autoscaler) {
	check.NonNegative(root.Child("status", "currentReplicas"), a.Status.CurrentReplicas)
	check.NonNegative(root.Child("status", "desiredReplicas"), a.Status.DesiredReplicas)
}
