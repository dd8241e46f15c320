package core

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
)

func nodeColumns() []kinds.Column[*corev1.Node] {
	address := func(name string, kind corev1.NodeAddressType) kinds.Column[*corev1.Node] {
		return kinds.Text(name, "The node's first address of this type.", func(n *corev1.Node) string {
			for _, address := range n.Status.Addresses {
				if address.Type == kind {
					return address.Address
				}
			}
			return cell.None
		}).OnlyWide()
	}
	system := func(name, description string, value func(*corev1.NodeSystemInfo) string) kinds.Column[*corev1.Node] {
		return kinds.Text(name, description, func(n *corev1.Node) string {
			return cmp.Or(value(&n.Status.NodeInfo), cell.Unknown)
		}).OnlyWide()
	}
	return append(cell.Named(
		kinds.Text("Status", "Whether the node is ready and takes new pods.", nodeState),
		kinds.Text("Roles", "The roles that the node's labels name.", nodeRoles)),
		kinds.Text("Version", "The version of the node's agent.", func(n *corev1.Node) string { return n.Status.NodeInfo.KubeletVersion }),
		address("Internal-IP", corev1.NodeInternalIP),
		address("External-IP", corev1.NodeExternalIP),
		system("OS-Image", "The operating system.", func(s *corev1.NodeSystemInfo) string { return s.OSImage }),
		system("Kernel-Version", "The kernel's release.", func(s *corev1.NodeSystemInfo) string { return s.KernelVersion }),
		system("Container-Runtime", "The runtime and its version.", func(s *corev1.NodeSystemInfo) string { return s.ContainerRuntimeVersion }),
	)
}

func nodeState(n *corev1.Node) string {
	state := "Unknown"
	for _, c := range n.Status.Conditions {
		if c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue {
			state = "Ready"
		} else if c.Type == corev1.NodeReady {
			state = "NotReady"
		}
	}
	if n.Spec.Unschedulable {
		state += ",SchedulingDisabled"
	}
	return state
}

func nodeRoles(n *corev1.Node) string {
	roles := sets.New(n.Labels["kubernetes.io/role"])
	for key := range n.Labels {
		if role, ok := strings.CutPrefix(key, "node-role.kubernetes.io/"); ok {
			roles.Insert(role)
		}
	}
	return cmp.Or(strings.Join(sets.List(roles.Delete("")), ","), cell.None)
}
