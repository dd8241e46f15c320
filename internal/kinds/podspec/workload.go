package podspec

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/check"
)

// ValidateSelects checks that a workload's selector matches the pods that it makes. It returns
// false, and reports nothing, if the selector cannot be read.
func ValidateSelects(template check.Field, selector *metav1.LabelSelector, t *corev1.PodTemplateSpec) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err == nil {
		ValidateMatches(template, parsed, t)
	}
	return err == nil
}

// ValidateMatches is [ValidateSelects] for a selector that has been read.
func ValidateMatches(template check.Field, selector labels.Selector, t *corev1.PodTemplateSpec) {
	if !selector.Matches(labels.Set(t.Labels)) {
		template.Child("metadata", "labels").Invalid(t.Labels, "spec.selector does not match these labels, so it would not find its own pods")
	}
}

// ValidateKeepsRunning checks that the pods of a template never end by themselves.
func ValidateKeepsRunning(template check.Field, t *corev1.PodTemplateSpec) {
	check.Enum(template.Child("spec", "restartPolicy"), t.Spec.RestartPolicy, corev1.RestartPolicyAlways)
	if t.Spec.ActiveDeadlineSeconds != nil {
		template.Child("spec", "activeDeadlineSeconds").Forbidden("these pods are meant to keep running; a Job's can have a deadline")
	}
}

// ValidateReplicas checks the counts that the status of every replicated workload has.
func ValidateReplicas(status check.Field, generation int64, replicas, ready, available int32) {
	check.NonNegative(status.Child("observedGeneration"), generation)
	check.NonNegative(status.Child("replicas"), replicas)
	ValidateShare(status.Child("readyReplicas"), ready, replicas)
	if ValidateShare(status.Child("availableReplicas"), available, replicas) && available > ready {
		status.Child("availableReplicas").Invalid(available, "cannot be more than status.readyReplicas, %d", ready)
	}
}

// ValidateShare checks a count of some of a workload's replicas.
func ValidateShare(at check.Field, count, replicas int32) bool {
	if count > replicas {
		at.Invalid(count, "cannot be more than status.replicas, %d", replicas)
		return false
	}
	return check.NonNegative(at, count)
}

// WorkloadWarnings returns the Warn rule of a kind with a template at the given path. It remarks
// on the name of a new object, and on the template whenever the generation rises.
func WorkloadWarnings[P any, T interface {
	*P
	kinds.Object
}](template func(T) *corev1.PodTemplateSpec, path ...string) func(obj, old T) []string {
	return check.Advice(func(root check.Field, obj, old T) {
		if old == nil {
			WarnName(root, obj.GetName())
		}
		if t := template(obj); t != nil && (old == nil || obj.GetGeneration() != old.GetGeneration()) {
			Warn(root.Child(path[0], path[1:]...), &t.ObjectMeta, &t.Spec)
		}
	})
}

// ContainersColumn lists the names of a template's containers.
func ContainersColumn[T kinds.Object](template func(T) *corev1.PodTemplateSpec) kinds.Column[T] {
	return listColumn("Containers", "The names of the pods' containers.", template, func(c *corev1.Container) string { return c.Name })
}

// ImagesColumn lists the images of a template's containers.
func ImagesColumn[T kinds.Object](template func(T) *corev1.PodTemplateSpec) kinds.Column[T] {
	return listColumn("Images", "The images of the pods' containers.", template, func(c *corev1.Container) string { return c.Image })
}

// SelectorColumn shows a workload's selector, with `-o wide`.
func SelectorColumn[T kinds.Object](selector func(T) *metav1.LabelSelector) kinds.Column[T] {
	return kinds.Text("Selector", "Which pods belong to the object.",
		func(obj T) string { return metav1.FormatLabelSelector(selector(obj)) }).OnlyWide()
}

func listColumn[T kinds.Object](name, description string, template func(T) *corev1.PodTemplateSpec, item func(*corev1.Container) string) kinds.Column[T] {
	return kinds.Text(name, description, func(obj T) string {
		var items []string
		if t := template(obj); t != nil {
			for i := range t.Spec.Containers {
				items = append(items, item(&t.Spec.Containers[i]))
			}
		}
		return strings.Join(items, ",")
	})
}
