package quota

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/client"
)

type scope = corev1.ScopedResourceSelectorRequirement

// Covers reports whether an object is within all the scopes of a quota.
func Covers(quota *corev1.ResourceQuota, obj client.Object) bool {
	for _, name := range quota.Spec.Scopes {
		if !within(scope{ScopeName: name, Operator: corev1.ScopeSelectorOpExists}, obj) {
			return false
		}
	}
	selector := quota.Spec.ScopeSelector
	return selector == nil || !slices.ContainsFunc(selector.MatchExpressions, func(s scope) bool { return !within(s, obj) })
}

func within(s scope, obj client.Object) bool {
	switch obj := obj.(type) {
	case *corev1.Pod:
		return podWithin(s, obj)
	case *corev1.PersistentVolumeClaim:
		return s.ScopeName == corev1.ResourceQuotaScopeVolumeAttributesClass && selects(s,
			ptr.Deref(obj.Spec.VolumeAttributesClassName, ""), ptr.Deref(obj.Status.CurrentVolumeAttributesClassName, ""),
			ptr.Deref(obj.Status.ModifyVolumeStatus, corev1.ModifyVolumeStatus{}).TargetVolumeAttributesClassName)
	default:
		return false
	}
}

func podWithin(s scope, pod *corev1.Pod) bool {
	switch s.ScopeName {
	case corev1.ResourceQuotaScopeTerminating:
		return pod.Spec.ActiveDeadlineSeconds != nil
	case corev1.ResourceQuotaScopeNotTerminating:
		return pod.Spec.ActiveDeadlineSeconds == nil
	case corev1.ResourceQuotaScopeBestEffort:
		return pod.Status.QOSClass == corev1.PodQOSBestEffort
	case corev1.ResourceQuotaScopeNotBestEffort:
		return pod.Status.QOSClass != corev1.PodQOSBestEffort
	case corev1.ResourceQuotaScopePriorityClass:
		return selects(s, pod.Spec.PriorityClassName)
	case corev1.ResourceQuotaScopeCrossNamespacePodAffinity:
		return crossesNamespaces(ptr.Deref(pod.Spec.Affinity, corev1.Affinity{}))
	default:
		return false
	}
}

// selects reports whether any of an object's classes meets the scope. Empty names are no classes.
func selects(s scope, classes ...string) bool {
	classes = slices.DeleteFunc(classes, func(class string) bool { return class == "" })
	listed := func(class string) bool { return slices.Contains(s.Values, class) }
	switch s.Operator {
	case corev1.ScopeSelectorOpExists:
		return len(classes) > 0
	case corev1.ScopeSelectorOpDoesNotExist:
		return len(classes) == 0
	case corev1.ScopeSelectorOpIn:
		return slices.ContainsFunc(classes, listed)
	default:
		return len(classes) == 0 || slices.ContainsFunc(classes, func(class string) bool { return !listed(class) })
	}
}

func crossesNamespaces(affinity corev1.Affinity) bool {
	with, against := ptr.Deref(affinity.PodAffinity, corev1.PodAffinity{}), ptr.Deref(affinity.PodAntiAffinity, corev1.PodAntiAffinity{})
	terms := slices.Concat(with.RequiredDuringSchedulingIgnoredDuringExecution, against.RequiredDuringSchedulingIgnoredDuringExecution)
	for _, weighted := range slices.Concat(with.PreferredDuringSchedulingIgnoredDuringExecution, against.PreferredDuringSchedulingIgnoredDuringExecution) {
		terms = append(terms, weighted.PodAffinityTerm)
	}
	return slices.ContainsFunc(terms, func(t corev1.PodAffinityTerm) bool { return len(t.Namespaces) > 0 || t.NamespaceSelector != nil })
}
