package autoscaling

import (
	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"github.com/proa-run/proa/internal/kinds/check"
)

func validateMetric(at check.Field, m autoscalingv2.MetricSpec) {
	check.Required(at.Child("type"), m.Type)
	check.Enum(at.Child("type"), m.Type, autoscalingv2.ContainerResourceMetricSourceType, autoscalingv2.ExternalMetricSourceType,
		autoscalingv2.ObjectMetricSourceType, autoscalingv2.PodsMetricSourceType, autoscalingv2.ResourceMetricSourceType)
	several := check.CountSet(m.Object != nil, m.External != nil, m.Pods != nil, m.Resource != nil, m.ContainerResource != nil) > 1
	source := func(name string, kind autoscalingv2.MetricSourceType, set bool) {
		if kind == m.Type {
			check.Required(at.Child(name), set)
		} else {
			check.Absent(at.Child(name), set && several, "a metric has only the source that its type names")
		}
	}
	source("object", autoscalingv2.ObjectMetricSourceType, m.Object != nil)
	source("external", autoscalingv2.ExternalMetricSourceType, m.External != nil)
	source("pods", autoscalingv2.PodsMetricSourceType, m.Pods != nil)
	source("resource", autoscalingv2.ResourceMetricSourceType, m.Resource != nil)
	source("containerResource", autoscalingv2.ContainerResourceMetricSourceType, m.ContainerResource != nil)
	validateSource(at, m)
}

// validateSource checks the first source that is set, whatever the type says.
func validateSource(at check.Field, m autoscalingv2.MetricSpec) {
	switch {
	case m.Object != nil:
		at, target := at.Child("object"), m.Object.Target
		validateReference(at.Child("describedObject"), m.Object.DescribedObject)
		validateNamedMetric(at, m.Object.Metric, target, target.Value != nil)
	case m.External != nil:
		at, target := at.Child("external"), m.External.Target
		validateNamedMetric(at, m.External.Metric, target, target.Value != nil)
		check.Absent(at.Child("target", "value"), target.Value != nil && target.AverageValue != nil, "cannot be set beside averageValue")
	case m.Pods != nil:
		validateNamedMetric(at.Child("pods"), m.Pods.Metric, m.Pods.Target, false)
	case m.Resource != nil:
		check.Required(at.Child("resource", "name"), m.Resource.Name)
		validateResourceTarget(at.Child("resource", "target"), m.Resource.Target)
	case m.ContainerResource != nil:
		at := at.Child("containerResource")
		check.RequiredAs(at.Child("name"), m.ContainerResource.Name, check.ContainerResourceName)
		check.RequiredAs(at.Child("container"), m.ContainerResource.Container, check.DNSLabel)
		validateResourceTarget(at.Child("target"), m.ContainerResource.Target)
	}
}

// validateNamedMetric checks a metric that needs an average as its target, unless it has a total.
func validateNamedMetric(at check.Field, metric autoscalingv2.MetricIdentifier, target autoscalingv2.MetricTarget, hasTotal bool) {
	check.RequiredAs(at.Child("metric", "name"), metric.Name, check.PathSegment)
	validateTarget(at.Child("target"), target)
	check.Required(at.Child("target", "averageValue"), hasTotal || target.AverageValue != nil)
}

func validateResourceTarget(at check.Field, target autoscalingv2.MetricTarget) {
	validateTarget(at, target)
	switch check.CountSet(target.AverageUtilization != nil, target.AverageValue != nil) {
	case 0:
		at.Child("averageUtilization").Required("a resource's target needs averageUtilization or averageValue")
	case 2:
		at.Child("averageValue").Forbidden("cannot be set beside averageUtilization")
	}
}

func validateTarget(at check.Field, target autoscalingv2.MetricTarget) {
	check.Required(at.Child("type"), target.Type)
	switch target.Type {
	case autoscalingv2.UtilizationMetricType, autoscalingv2.ValueMetricType, autoscalingv2.AverageValueMetricType:
	default:
		at.Child("type").Invalid(target.Type, "must be Utilization, Value or AverageValue")
	}
	check.Optional(at.Child("value"), target.Value, check.PositiveQuantity)
	check.Optional(at.Child("averageValue"), target.AverageValue, check.PositiveQuantity)
	check.Optional(at.Child("averageUtilization"), target.AverageUtilization, check.Positive)
}
