package core

import (
	corev1 "k8s.io/api/core/v1"
	netutils "k8s.io/utils/net"

	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/kinds/podspec"
)

// defaultPodStatus fills in a pod's status, and drops its alpha fields.
func defaultPodStatus(s *corev1.PodStatus) {
	// Older clients know only podIP, so it wins over the list.
	switch {
	case s.PodIP == "" && len(s.PodIPs) > 0:
		s.PodIP = s.PodIPs[0].IP
	case s.PodIP != "" && (len(s.PodIPs) == 0 || s.PodIPs[0].IP != s.PodIP):
		s.PodIPs = []corev1.PodIP{{IP: s.PodIP}}
	}
	s.NodeAllocatableResourceClaimStatuses, s.VolumeHealth = nil, nil
	for _, list := range [][]corev1.ContainerStatus{s.InitContainerStatuses, s.ContainerStatuses, s.EphemeralContainerStatuses} {
		for i := range list {
			c := &list[i]
			check.RoundResources(c.AllocatedResources)
			if c.Resources != nil {
				check.RoundResources(c.Resources.Limits, c.Resources.Requests)
			}
			for j := range c.VolumeMounts {
				c.VolumeMounts[j].VolumeStatus = nil
			}
		}
	}
}

// preparePodStatus keeps what a writer that does not know of it would erase.
func preparePodStatus(pod, old *corev1.Pod) {
	pod.OwnerReferences = old.OwnerReferences
	check.Fill(&pod.Status.QOSClass, old.Status.QOSClass)
	check.Fill(&pod.Status.ObservedGeneration, old.Status.ObservedGeneration)
	// Several conditions may have one type. They are paired in order.
	observed := map[corev1.PodConditionType][]int64{}
	for _, c := range old.Status.Conditions {
		observed[c.Type] = append(observed[c.Type], c.ObservedGeneration)
	}
	for i, c := range pod.Status.Conditions {
		if generations := observed[c.Type]; len(generations) > 0 {
			check.Fill(&pod.Status.Conditions[i].ObservedGeneration, generations[0])
			observed[c.Type] = generations[1:]
		}
	}
}

func validatePodStatus(root check.Field, pod, old *corev1.Pod) {
	annotations := root.Child("metadata", "annotations")
	podspec.ValidateAnnotationChanges(annotations, pod.Annotations, old.Annotations)
	podspec.ValidateAnnotations(annotations, pod.Annotations, &pod.Spec)

	at, s := root.Child("status"), &pod.Status
	check.NonNegative(at.Child("observedGeneration"), s.ObservedGeneration)
	for at, c := range check.Pointers(at.Child("conditions"), s.Conditions) {
		check.NonNegative(at.Child("observedGeneration"), c.ObservedGeneration)
		check.QualifiedName(at.Child("Type"), c.Type)
	}
	check.IfSet(at.Child("nominatedNodeName"), s.NominatedNodeName, check.DNSSubdomain)
	if s.QOSClass != old.Status.QOSClass {
		check.Immutable(at.Child("qosClass"), s.QOSClass, old.Status.QOSClass)
	}
	validatePodAddresses(at.Child("podIPs"), s.PodIPs)
	validatePodAddresses(at.Child("hostIPs"), s.HostIPs)
	if len(s.HostIPs) > 0 && s.HostIPs[0].IP != s.HostIP {
		at.Child("hostIPs").Index(0).Child("ip").Invalid(s.HostIPs[0].IP, "must be the same as status.hostIP, %q", s.HostIP)
	}
	validateContainerStatuses(at, pod, &old.Status)
	validatePodClaimStatuses(at.Child("resourceClaimStatuses"), pod)
}

func validatePodAddresses[T corev1.PodIP | corev1.HostIP](at check.Field, addresses []T) {
	for at, address := range check.Items(at, addresses) {
		check.IP(at, corev1.PodIP(address).IP)
	}
	if len(addresses) < 2 {
		return
	}
	dualStack, _ := netutils.IsDualStackIPStrings([]string{corev1.PodIP(addresses[0]).IP, corev1.PodIP(addresses[1]).IP})
	if !dualStack || len(addresses) > 2 {
		at.Invalid(addresses, "can hold one IPv4 and one IPv6 address")
	}
}

func validatePodClaimStatuses(at check.Field, pod *corev1.Pod) {
	claims, seen := map[string]bool{}, check.Seen[string]{}
	for _, claim := range pod.Spec.ResourceClaims {
		claims[claim.Name] = true
	}
	for at, s := range check.Items(at, pod.Status.ResourceClaimStatuses) {
		at := at.Child("name")
		if !claims[s.Name] {
			at.Invalid(s.Name, "is not among spec.resourceClaims")
		}
		seen.Unique(at, s.Name)
		check.Optional(at, s.ResourceClaimName, check.DNSSubdomain)
	}
}

func warnPodStatus(root check.Field, pod, _ *corev1.Pod) {
	for at, address := range check.Items(root.Child("status", "podIPs"), pod.Status.PodIPs) {
		podspec.WarnIP(at.Child("ip"), address.IP)
	}
	for at, address := range check.Items(root.Child("status", "hostIPs"), pod.Status.HostIPs) {
		podspec.WarnIP(at.Child("ip"), address.IP)
	}
}
