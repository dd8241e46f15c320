package core

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/kinds/podspec"
)

// podResize is the subresource that changes the cpu and memory of a pod's containers.
func podResize() kinds.Part[*corev1.Pod] {
	return kinds.Part[*corev1.Pod]{
		Name: "resize",
		Covers: []string{
			"spec.containers.*.resources", "spec.containers.*.resizePolicy",
			"spec.initContainers.*.resources", "spec.initContainers.*.resizePolicy",
		},
		Prepare:  prepareResize,
		Validate: check.Rule(validateResize),
	}
}

func prepareResize(pod, old *corev1.Pod) {
	containers, initContainers := pod.Spec.Containers, pod.Spec.InitContainers
	if len(containers) != len(old.Spec.Containers) || len(initContainers) != len(old.Spec.InitContainers) {
		return // validation refuses this
	}
	pod.Spec = old.Spec
	pod.Spec.Containers = resized(containers, old.Spec.Containers)
	pod.Spec.InitContainers = resized(initContainers, old.Spec.InitContainers)
	keepAllButPodSpec(pod, old)
}

// resized returns the old containers with the resources of the wanted ones. If their names differ,
// it returns the wanted ones, for validation to refuse.
func resized(wanted, old []corev1.Container) []corev1.Container {
	containers := slices.Clone(old)
	for i := range containers {
		if wanted[i].Name != old[i].Name {
			return wanted
		}
		containers[i].Resources, containers[i].ResizePolicy = wanted[i].Resources, wanted[i].ResizePolicy
	}
	return containers
}

func validateResize(root check.Field, pod, old *corev1.Pod) {
	if sort := unresizable(old); sort != "" {
		root.Child("").Forbidden("%s cannot be resized", sort)
		return
	}
	podspec.ValidatePod(root, pod)
	at := root.Child("spec")
	if class := podspec.QOSClass(&pod.Spec); class != old.Status.QOSClass {
		at.Invalid(class, "a resize cannot change the pod's quality of service, which is %s", old.Status.QOSClass)
	}
	running := slices.IndexFunc(old.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.State.Running != nil })
	if running >= 0 && old.Status.ContainerStatuses[running].Resources == nil {
		at.Forbidden("the pod's node does not resize running containers; replace the pod instead")
	}
	if !at.Passes(func() {
		validateSameContainers(at.Child("containers"), pod.Spec.Containers, old.Spec.Containers)
		validateSameContainers(at.Child("initContainers"), pod.Spec.InitContainers, old.Spec.InitContainers)
	}) {
		return
	}
	for i := range pod.Spec.Containers {
		validateResized(at, at.Child("containers").Index(i), &pod.Spec.Containers[i], &old.Spec.Containers[i])
	}
	for i := range pod.Spec.InitContainers {
		if c, was := &pod.Spec.InitContainers[i], &old.Spec.InitContainers[i]; podspec.IsSidecar(was) {
			validateResized(at, at.Child("initContainers").Index(i), c, was)
		} else if !check.Same(c, was) {
			at.Forbidden("the init container %q is no sidecar, so it cannot be resized", c.Name)
		}
	}
}

// unresizable names the sort of a pod that cannot be resized at all.
func unresizable(pod *corev1.Pod) string {
	switch r := pod.Spec.Resources; {
	case r != nil && len(r.Requests)+len(r.Limits) > 0:
		return "a pod with spec.resources"
	case podspec.IsMirror(pod.Annotations):
		return "a static pod"
	case podspec.IsWindows(&pod.Spec):
		return "a Windows pod"
	}
	return ""
}

func validateSameContainers(at check.Field, containers, old []corev1.Container) {
	if !check.Absent(at, len(containers) != len(old), "a resize cannot add or remove containers") {
		return
	}
	for i := range old {
		check.Absent(at.Index(i).Child("name"), containers[i].Name != old[i].Name, "a resize cannot rename or reorder containers")
	}
}

func validateResized(spec, at check.Field, c, old *corev1.Container) {
	othersKept := check.Same(c.ResizePolicy, old.ResizePolicy) && check.Same(c.Resources.Claims, old.Resources.Claims)
	compare := func(at check.Field, amounts, old corev1.ResourceList) {
		for name := range old {
			if _, kept := amounts[name]; !kept {
				at.Forbidden("a resize cannot remove %s", name)
				break
			}
		}
		othersKept = othersKept && check.Same(withoutCompute(amounts), withoutCompute(old))
	}
	compare(at.Child("resources", "requests"), c.Resources.Requests, old.Resources.Requests)
	compare(at.Child("resources", "limits"), c.Resources.Limits, old.Resources.Limits)
	if !othersKept {
		spec.Forbidden("a resize can change only the cpu and the memory of the container %q", c.Name)
	}
}

func withoutCompute(amounts corev1.ResourceList) corev1.ResourceList {
	rest := maps.Clone(amounts)
	delete(rest, corev1.ResourceCPU)
	delete(rest, corev1.ResourceMemory)
	return rest
}
