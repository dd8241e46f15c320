// Package fit decides whether a node takes a pod that is bound to it. The scheduler has usually seen
// to that, but a pod can name its node itself, and a node can change.
package fit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	podresources "k8s.io/component-helpers/resource"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	klog "k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/node/crispec"
	"github.com/proa-run/proa/internal/node/lifecycle"
	"github.com/proa-run/proa/internal/node/static"
)

// Refusal is why a node does not take a pod, with the reason that upstream's kubelet gives.
type Refusal struct{ Reason, Message string }

func refuse(reason, format string, args ...any) *Refusal {
	return &Refusal{reason, fmt.Sprintf(format, args...)}
}

// Check returns nil if node takes pod beside the others.
func Check(node *corev1.Node, pod *corev1.Pod, others []*corev1.Pod) *Refusal {
	if os := pod.Spec.OS; os != nil && os.Name != corev1.Linux {
		return refuse("PodOSNotSupported", "it is for %s, and the node runs Linux", os.Name)
	}
	if name := crispec.UnsafeSysctl(pod); name != "" {
		return refuse("SysctlForbidden", "the sysctl %q is not one that a pod may set, as it could harm its neighbours", name)
	}
	if matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); !matches {
		return refuse("NodeAffinity", "the node's labels do not match its nodeSelector or affinity")
	}
	return cmp.Or(pressure(node, pod), Resources(node, pod, others), ports(pod, others), taints(node, pod))
}

// Critical reports whether a pod is spared when its node is short of something.
func Critical(pod *corev1.Pod) bool {
	const systemPriority = 2_000_000_000
	return static.Is(pod) || ptr.Deref(pod.Spec.Priority, 0) >= systemPriority
}

func pressure(node *corev1.Node, pod *corev1.Pod) *Refusal {
	for _, c := range node.Status.Conditions {
		frugal := pod.Status.QOSClass != corev1.PodQOSBestEffort || tolerates(pod, corev1.Taint{Key: corev1.TaintNodeMemoryPressure, Effect: corev1.TaintEffectNoSchedule})
		pressed := c.Type == corev1.NodeDiskPressure || c.Type == corev1.NodePIDPressure || c.Type == corev1.NodeMemoryPressure && !frugal
		if pressed && c.Status == corev1.ConditionTrue && !Critical(pod) {
			return refuse(lifecycle.Evicted, "the node has %s: %s", c.Type, c.Message)
		}
	}
	return nil
}

// Requests returns what a pod takes of its node.
func Requests(pod *corev1.Pod) corev1.ResourceList {
	requests := podresources.PodRequests(pod, podresources.PodResourcesOptions{})
	requests[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
	return requests
}

// Resources is the part of Check that a resize must pass too.
func Resources(node *corev1.Node, pod *corev1.Pod, others []*corev1.Pod) *Refusal {
	wanted, used := Requests(pod), corev1.ResourceList{}
	for _, other := range others {
		for name, amount := range Requests(other) {
			sum := used[name]
			sum.Add(amount)
			used[name] = sum
		}
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		asked, taken, all := wanted[name], used[name], node.Status.Allocatable[name]
		free := all.DeepCopy()
		if free.Sub(taken); asked.IsZero() || asked.Cmp(free) <= 0 {
			continue
		}
		if all.IsZero() {
			return refuse("OutOf"+string(name), "it needs %s of %s, which the node lacks: it runs no device plugins", &asked, name)
		}
		return refuse("OutOf"+string(name), "it needs %s of %s, and other pods have %s of the node's %s", &asked, name, &taken, &all)
	}
	return nil
}

func hostPorts(pod *corev1.Pod) (ports []corev1.ContainerPort) {
	for m := range lifecycle.Members(pod) {
		for _, port := range m.Ports {
			if port.HostPort != 0 && m.Role != lifecycle.Init {
				port.HostIP = cmp.Or(port.HostIP, everyAddress)
				ports = append(ports, port)
			}
		}
	}
	return ports
}

const everyAddress = "0.0.0.0"

func ports(pod *corev1.Pod, others []*corev1.Pod) *Refusal {
	for _, own := range hostPorts(pod) {
		for _, other := range others {
			for _, held := range hostPorts(other) {
				shared := own.HostIP == held.HostIP || own.HostIP == everyAddress || held.HostIP == everyAddress
				if shared && own.HostPort == held.HostPort && own.Protocol == held.Protocol {
					return refuse("NodePorts", "another pod has the host port %d/%s", own.HostPort, own.Protocol)
				}
			}
		}
	}
	return nil
}

func tolerates(pod *corev1.Pod, taint corev1.Taint) bool {
	return schedulinghelpers.TolerationsTolerateTaint(klog.Logger{}, pod.Spec.Tolerations, &taint, true)
}

func taints(node *corev1.Node, pod *corev1.Pod) *Refusal {
	for _, taint := range node.Spec.Taints {
		if taint.Effect == corev1.TaintEffectNoExecute && !static.Is(pod) && !tolerates(pod, taint) {
			return refuse("TaintToleration", "it does not tolerate the node's taint %s", taint.ToString())
		}
	}
	return nil
}
