package core

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/kinds/podspec"
)

// podEphemeralContainers is the subresource through which kubectl debug adds containers.
func podEphemeralContainers() kinds.Part[*corev1.Pod] {
	return kinds.Part[*corev1.Pod]{
		Name:   "ephemeralcontainers",
		Covers: []string{"spec.ephemeralContainers"},
		Prepare: func(pod, old *corev1.Pod) {
			containers := pod.Spec.EphemeralContainers
			pod.Spec = old.Spec
			pod.Spec.EphemeralContainers = containers
			keepAllButPodSpec(pod, old)
		},
		Validate: check.Rule(validateEphemeralContainers),
	}
}

func validateEphemeralContainers(root check.Field, pod, old *corev1.Pod) {
	if !check.Absent(root.Child(""), podspec.IsMirror(old.Annotations), "a static pod cannot get ephemeral containers") {
		return
	}
	podspec.ValidatePod(root, pod)
	// A patch may reorder the list.
	byName := map[string]*corev1.EphemeralContainer{}
	for i, c := range pod.Spec.EphemeralContainers {
		byName[c.Name] = &pod.Spec.EphemeralContainers[i]
	}
	for i, was := range old.Spec.EphemeralContainers {
		if !check.Same(byName[was.Name], &old.Spec.EphemeralContainers[i]) {
			root.Child("spec", "ephemeralContainers").Forbidden("%q cannot be changed or removed; add another container instead", was.Name)
		}
	}
}
