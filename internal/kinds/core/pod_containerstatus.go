package core

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/kinds/podspec"
)

func validateContainerStatuses(status check.Field, pod *corev1.Pod, old *corev1.PodStatus) {
	spec, s := &pod.Spec, &pod.Status
	validate := func(at check.Field, statuses, old []corev1.ContainerStatus, policy corev1.RestartPolicy, containers []corev1.Container) {
		if policy != corev1.RestartPolicyAlways {
			validateStayEnded(at, statuses, old, policy, containers)
		}
		for at, c := range check.Pointers(at, statuses) {
			if c.User != nil && c.User.Linux != nil {
				validateContainerUser(at.Child("user", "linux"), c.User.Linux, spec)
			}
			validateDeviceHealth(at.Child("allocatedResourcesStatus"), c.AllocatedResourcesStatus)
		}
	}
	validate(status.Child("containerStatuses"), s.ContainerStatuses, old.ContainerStatuses, spec.RestartPolicy, spec.Containers)
	validate(status.Child("initContainerStatuses"), s.InitContainerStatuses, old.InitContainerStatuses, spec.RestartPolicy, spec.InitContainers)
	validate(status.Child("ephemeralContainerStatuses"), s.EphemeralContainerStatuses, old.EphemeralContainerStatuses, corev1.RestartPolicyNever, nil)
}

// validateStayEnded checks that no container comes back which its policy does not restart.
func validateStayEnded(at check.Field, statuses, old []corev1.ContainerStatus, podPolicy corev1.RestartPolicy, containers []corev1.Container) {
	alive, policies := map[string]bool{}, map[string]corev1.RestartPolicy{}
	for i := range statuses {
		if statuses[i].State.Terminated == nil {
			alive[statuses[i].Name] = true
		}
	}
	for i := range containers {
		if c := &containers[i]; len(c.RestartPolicyRules) > 0 {
			policies[c.Name] = corev1.RestartPolicyAlways // the node applies the rules
		} else if c.RestartPolicy != nil {
			policies[c.Name] = corev1.RestartPolicy(*c.RestartPolicy)
		}
	}
	for at, was := range check.Pointers(at, old) {
		end, policy := was.State.Terminated, cmp.Or(policies[was.Name], podPolicy)
		if end != nil && alive[was.Name] && (policy == corev1.RestartPolicyNever || policy == corev1.RestartPolicyOnFailure && end.ExitCode == 0) {
			at.Child("state").Forbidden("the container %q has ended for good", was.Name)
		}
	}
}

func validateContainerUser(at check.Field, user *corev1.LinuxContainerUser, spec *corev1.PodSpec) {
	if !check.Absent(at, podspec.IsWindows(spec), "a Windows pod has no Linux user") {
		return
	}
	podspec.UnixID(at.Child("uid"), user.UID)
	podspec.UnixID(at.Child("gid"), user.GID)
	for at, group := range check.Items(at.Child("supplementalGroups"), user.SupplementalGroups) {
		podspec.UnixID(at, group)
	}
}

func validateDeviceHealth(at check.Field, resources []corev1.ResourceStatus) {
	for at, resource := range check.Items(at, resources) {
		devices := check.Seen[corev1.ResourceID]{}
		for at, device := range check.Items(at.Child("resources"), resource.Resources) {
			devices.Unique(at.Child("resourceID"), device.ResourceID)
			check.Enum(at.Child("health"), device.Health,
				corev1.ResourceHealthStatusHealthy, corev1.ResourceHealthStatusUnhealthy, corev1.ResourceHealthStatusUnknown)
		}
	}
}
