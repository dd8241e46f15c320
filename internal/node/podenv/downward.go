package podenv

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/proa-run/proa/internal/node/lifecycle"
)

// Downward answers a pod's questions about itself. The addresses are given apart from the pod,
// because a container needs them before its pod's status shows them.
type Downward struct {
	Pod           *corev1.Pod
	HostIP, PodIP string
	// Allocatable stands in for a limit that is not set.
	Allocatable corev1.ResourceList
}

// Field returns the value of a fieldRef.
func (d Downward) Field(path string) (string, error) {
	pod := d.Pod
	switch path {
	case "metadata.name":
		return pod.Name, nil
	case "metadata.namespace":
		return pod.Namespace, nil
	case "metadata.uid":
		return string(pod.UID), nil
	case "spec.nodeName":
		return pod.Spec.NodeName, nil
	case "spec.serviceAccountName":
		return pod.Spec.ServiceAccountName, nil
	case "status.hostIP", "status.hostIPs":
		return d.HostIP, nil
	case "status.podIP", "status.podIPs":
		return d.PodIP, nil
	}
	field, key, subscripted := strings.Cut(strings.TrimSuffix(path, "']"), "['")
	values, known := map[string]map[string]string{"metadata.labels": pod.Labels, "metadata.annotations": pod.Annotations}[field]
	if !known {
		return "", fmt.Errorf("a pod cannot read its field %q", path)
	}
	if subscripted {
		return values[key], nil
	}
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		lines = append(lines, key+"="+strconv.Quote(values[key]))
	}
	return strings.Join(lines, "\n"), nil
}

// Resource returns the value of a resourceFieldRef, which by default is about container.
func (d Downward) Resource(ref *corev1.ResourceFieldSelector, container string) (string, error) {
	container = cmp.Or(ref.ContainerName, container)
	for m := range lifecycle.Members(d.Pod) {
		if m.Name == container {
			return d.resourceOf(m.Container, ref), nil
		}
	}
	return "", fmt.Errorf("resourceFieldRef names the container %q, which the pod does not have", container)
}

func (d Downward) resourceOf(c *corev1.Container, ref *corev1.ResourceFieldSelector) string {
	list, item, _ := strings.Cut(ref.Resource, ".")
	name := corev1.ResourceName(item)
	amount := c.Resources.Requests[name]
	if list == "limits" {
		if amount = Limit(d.Pod, c, name); amount.IsZero() {
			amount = d.Allocatable[name]
		}
	}
	value, unit := amount.Value(), max(ref.Divisor.Value(), 1)
	if name == corev1.ResourceCPU {
		value, unit = amount.MilliValue(), cmp.Or(ref.Divisor.MilliValue(), 1000)
	}
	return strconv.FormatInt(int64(math.Ceil(float64(value)/float64(unit))), 10)
}

// Limit returns the container's limit, or else its pod's, or else zero.
func Limit(pod *corev1.Pod, c *corev1.Container, name corev1.ResourceName) resource.Quantity {
	if limit := c.Resources.Limits[name]; !limit.IsZero() || pod.Spec.Resources == nil {
		return limit
	}
	return pod.Spec.Resources.Limits[name]
}
