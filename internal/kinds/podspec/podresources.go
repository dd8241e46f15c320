package podspec

import (
	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/proa-run/proa/internal/kinds/check"
)

// defaultPodResources completes the resources of a pod that states some for itself as a whole.
func defaultPodResources(pod *corev1.Pod) {
	r := pod.Spec.Resources
	if r == nil || len(r.Limits)+len(r.Requests) == 0 {
		return
	}
	requests, limits := containerTotals(&pod.Spec)
	addMissing(&r.Limits, limits, func(name corev1.ResourceName) bool {
		_, requested := r.Requests[name]
		return check.IsHugePages(name) && !requested
	})
	if len(r.Limits) > 0 {
		addMissing(&r.Requests, requests, IsCompute)
		addMissing(&r.Requests, r.Limits, resourcehelper.IsSupportedPodLevelResource)
	}
}

// addMissing copies the wanted amounts that a list lacks.
func addMissing(list *corev1.ResourceList, from corev1.ResourceList, wanted func(corev1.ResourceName) bool) {
	for name, amount := range from {
		if _, has := (*list)[name]; has || !wanted(name) {
			continue
		}
		if *list == nil {
			*list = make(corev1.ResourceList, len(from))
		}
		(*list)[name] = amount.DeepCopy()
	}
}

// containerTotals returns the most that the containers ask for, and may use, at one time. It
// returns nothing for amounts that validation refuses as too large to add.
func containerTotals(spec *corev1.PodSpec) (requests, limits corev1.ResourceList) {
	for c := range allContainers(spec) {
		if hasHuge(c.Resources.Requests) || hasHuge(c.Resources.Limits) {
			return nil, nil
		}
	}
	pod, all := &corev1.Pod{Spec: *spec}, resourcehelper.PodResourcesOptions{}
	return resourcehelper.AggregateContainerRequests(pod, all), resourcehelper.AggregateContainerLimits(pod, all)
}

func hasHuge(amounts corev1.ResourceList) bool {
	for _, amount := range amounts {
		if isHuge(amount) {
			return true
		}
	}
	return false
}

func (v *validator) podResources(at check.Field) {
	r := v.spec.Resources
	if r == nil {
		return
	}
	if IsWindows(v.spec) {
		at.Forbidden("a Windows pod states resources only for each container")
		return
	}
	if r.Claims != nil {
		at.Child("claims").Forbidden("only containers use claims")
	}
	v.requirements(at, r, podResourceName)
	if !hasHuge(r.Requests) && !hasHuge(r.Limits) {
		containersFitPod(at, v.spec)
	}
}

func podResourceName(at check.Field, name corev1.ResourceName) bool {
	return check.ResourceName(at, name) && (check.IsHugePages(name) ||
		check.Enum(at, name, corev1.ResourceCPU, corev1.ResourceHugePagesPrefix, corev1.ResourceMemory))
}

func containersFitPod(at check.Field, spec *corev1.PodSpec) {
	requests, limits := containerTotals(spec)
	for name, total := range requests {
		if own, set := spec.Resources.Requests[name]; set && total.Cmp(own) > 0 {
			at.Child("requests").Key(string(name)).Invalid(text(own), "the containers together request more: %s", text(total))
		}
	}
	for name, total := range limits {
		if own, set := spec.Resources.Limits[name]; set && check.IsHugePages(name) && total.Cmp(own) > 0 {
			at.Child("limits").Key(string(name)).Invalid(text(own), "the containers' limits add up to more: %s", text(total))
		}
	}
	for at, c := range check.Pointers(at.Child("containers"), spec.Containers) {
		for name, limit := range c.Resources.Limits {
			if own, set := spec.Resources.Limits[name]; set && !isHuge(limit) && limit.Cmp(own) > 0 {
				at.Key(string(name)).Child("limits").Invalid(text(limit), "is more than the limit of the whole pod, %s", text(own))
			}
		}
	}
}

// QOSClass returns a pod's quality of service.
func QOSClass(spec *corev1.PodSpec) corev1.PodQOSClass {
	bestEffort, guaranteed := true, true
	weigh := func(r *corev1.ResourceRequirements) {
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			request, limit := r.Requests[name], r.Limits[name]
			bestEffort = bestEffort && request.Sign() <= 0 && limit.Sign() <= 0
			guaranteed = guaranteed && limit.Sign() > 0 && !isHuge(limit) && !isHuge(request) && request.Cmp(limit) == 0
		}
	}
	if spec.Resources != nil {
		weigh(spec.Resources)
	} else {
		for _, list := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
			for i := range list {
				weigh(&list[i].Resources)
			}
		}
	}
	switch {
	case bestEffort:
		return corev1.PodQOSBestEffort
	case guaranteed:
		return corev1.PodQOSGuaranteed
	default:
		return corev1.PodQOSBurstable
	}
}
