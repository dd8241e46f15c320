package crispec

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	podresources "k8s.io/component-helpers/resource"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/proa-run/proa/internal/node/podenv"
)

// The kernel's bounds and units for the CPU controller.
const (
	minShares, maxShares, sharesPerCPU = 2, 262144, 1024
	minQuota, quotaPeriod              = 1000, 100_000 // microseconds
)

// Resources returns a container's share and limits.
func (n Node) Resources(pod *corev1.Pod, c *corev1.Container) *cri.LinuxContainerResources {
	r := resources(c.Resources.Requests[corev1.ResourceCPU],
		podenv.Limit(pod, c, corev1.ResourceCPU), podenv.Limit(pod, c, corev1.ResourceMemory))
	r.OomScoreAdj = n.oomScore(pod, c)
	if n.Unified { // a container out of memory ends as a whole, and does not limp on
		r.Unified = map[string]string{"memory.oom.group": "1"}
	}
	return r
}

// PodResources bounds the pod as a whole only where its spec does. Each container has its own limits.
func PodResources(pod *corev1.Pod) *cri.LinuxContainerResources {
	var limits corev1.ResourceList
	if pod.Spec.Resources != nil {
		limits = pod.Spec.Resources.Limits
	}
	requests := podresources.PodRequests(pod, podresources.PodResourcesOptions{})
	return resources(requests[corev1.ResourceCPU], limits[corev1.ResourceCPU], limits[corev1.ResourceMemory])
}

func resources(cpuRequest, cpuLimit, memoryLimit resource.Quantity) *cri.LinuxContainerResources {
	r := &cri.LinuxContainerResources{
		CpuShares:          int64(min(max(cpuRequest.AsApproximateFloat64()*sharesPerCPU, minShares), maxShares)),
		MemoryLimitInBytes: memoryLimit.Value(),
		// This is the bound on memory and swap together: a container at its limit is killed, not swapped.
		MemorySwapLimitInBytes: memoryLimit.Value(),
	}
	if !cpuLimit.IsZero() {
		r.CpuPeriod, r.CpuQuota = quotaPeriod, max(cpuLimit.MilliValue()*(quotaPeriod/1000), minQuota)
	}
	return r
}

// oomScore makes the kernel kill BestEffort containers first and Guaranteed ones last. Between
// them, the smaller a container's request, the sooner it goes.
func (n Node) oomScore(pod *corev1.Pod, c *corev1.Container) int64 {
	switch pod.Status.QOSClass {
	case corev1.PodQOSGuaranteed:
		return -997
	case corev1.PodQOSBestEffort:
		return 1000
	}
	share := c.Resources.Requests.Memory().AsApproximateFloat64() / float64(max(n.Memory, 1))
	return min(max(1000-int64(1000*min(share, 1)), 3), 999)
}
