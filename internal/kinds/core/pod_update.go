package core

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/kinds/podspec"
)

// validatePodUpdate checks what changed. It takes back, in a copy, each change that is allowed or
// that it has already judged; no other may remain.
func validatePodUpdate(root check.Field, pod, old *corev1.Pod) {
	podspec.ValidateAnnotationChanges(root.Child("metadata", "annotations"), pod.Annotations, old.Annotations)
	at, spec, was := root.Child("spec"), pod.Spec, &old.Spec
	if !undoImages(at.Child("containers"), &spec.Containers, was.Containers) ||
		!undoImages(at.Child("initContainers"), &spec.InitContainers, was.InitContainers) ||
		!validateDeadlineChange(at.Child("activeDeadlineSeconds"), spec.ActiveDeadlineSeconds, was.ActiveDeadlineSeconds) {
		return
	}
	validateTolerationsKept(at.Child("tolerations"), spec.Tolerations, was.Tolerations)
	validateNoNewGates(at.Child("schedulingGates"), spec.SchedulingGates, was.SchedulingGates)
	spec.ActiveDeadlineSeconds, spec.Tolerations, spec.SchedulingGates = was.ActiveDeadlineSeconds, was.Tolerations, was.SchedulingGates
	if len(was.SchedulingGates) > 0 {
		undoNarrowing(at, &spec, was)
	}
	if changed := check.Changed(&spec, was); changed != "" {
		at.Forbidden("this changes %s, but a pod only takes new images, more tolerations, fewer schedulingGates "+
			"and a shorter activeDeadlineSeconds; replace the pod, or use its resize subresource for cpu and memory", changed)
	}
}

func undoImages(at check.Field, containers *[]corev1.Container, old []corev1.Container) bool {
	if len(*containers) != len(old) {
		at.Forbidden("a pod's containers cannot be added or removed")
		return false
	}
	*containers = slices.Clone(*containers)
	for i := range old {
		(*containers)[i].Image = old[i].Image
	}
	return true
}

// validateDeadlineChange returns whether the rest of the update is worth checking.
func validateDeadlineChange(at check.Field, seconds, old *int64) bool {
	switch {
	case seconds == nil && old != nil:
		at.Invalid(nil, "a deadline cannot be removed")
	case seconds != nil && old != nil && *seconds > *old:
		at.Invalid(*seconds, "a deadline can only be shortened, and it is %d", *old)
		return false
	}
	return seconds == nil || 0 <= *seconds && *seconds <= math.MaxInt32
}

func validateTolerationsKept(at check.Field, tolerations, old []corev1.Toleration) {
	kept := map[corev1.Toleration]bool{}
	for _, t := range tolerations {
		t.TolerationSeconds = nil
		kept[t] = true
	}
	for _, t := range old {
		if t.TolerationSeconds = nil; !kept[t] {
			at.Forbidden("the toleration of %q cannot be removed, and only its tolerationSeconds can change", t.Key)
			return
		}
	}
}

func validateNoNewGates(at check.Field, gates, old []corev1.PodSchedulingGate) {
	known := map[string]bool{}
	for _, gate := range old {
		known[gate.Name] = true
	}
	for i, gate := range slices.Backward(gates) {
		if !known[gate.Name] {
			at.Index(i).Child("name").Forbidden("gates can only be removed, and %q is new", gate.Name)
		}
		known[gate.Name] = true
	}
}

// undoNarrowing takes back the changes to a gated pod's choice of nodes, and reports those that
// do more than narrow it.
func undoNarrowing(at check.Field, spec, was *corev1.PodSpec) {
	for key, value := range was.NodeSelector {
		if now, kept := spec.NodeSelector[key]; !kept || now != value {
			at.Child("nodeSelector").Invalid(spec.NodeSelector, "can only grow, but %s=%s is gone", key, value)
			break
		}
	}
	spec.NodeSelector = was.NodeSelector
	if check.Same(podspec.NodeAffinity(spec), podspec.NodeAffinity(was)) {
		return
	}
	validateNarrowedTerms(at.Child("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms"),
		requiredNodeTerms(spec), requiredNodeTerms(was))
	if check.Same(podspec.WithoutNodeAffinity(spec.Affinity), podspec.WithoutNodeAffinity(was.Affinity)) {
		spec.Affinity = was.Affinity
	}
}

func requiredNodeTerms(spec *corev1.PodSpec) []corev1.NodeSelectorTerm {
	if a := podspec.NodeAffinity(spec); a != nil && a.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		return a.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	}
	return nil
}

func validateNarrowedTerms(at check.Field, terms, old []corev1.NodeSelectorTerm) {
	if len(old) > 0 && len(terms) != len(old) {
		at.Invalid(terms, "terms cannot be added or removed; add requirements to those that exist")
		return
	}
	extends := func(now, was []corev1.NodeSelectorRequirement) bool {
		return len(now) >= len(was) && check.Same(now[:len(was)], was)
	}
	// An empty term matches no node, so any requirement would widen it.
	empty := func(t corev1.NodeSelectorTerm) bool { return len(t.MatchExpressions)+len(t.MatchFields) == 0 }
	for i, was := range old {
		term := terms[i]
		if empty(was) && !empty(term) || !extends(term.MatchExpressions, was.MatchExpressions) || !extends(term.MatchFields, was.MatchFields) {
			at.Index(i).Invalid(term, "a term can only get more requirements, at its end")
		}
	}
}
