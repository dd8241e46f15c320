// Package node holds the kinds of the node.k8s.io group.
package node

import (
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
)

// RuntimeClass names a way to run containers, with its cost and the nodes that offer it.
func RuntimeClass() *kinds.Kind {
	return kinds.Define(kinds.Names{
		GroupVersion: nodev1.SchemeGroupVersion, Kind: "RuntimeClass", Plural: "runtimeclasses",
	}, kinds.Rules[*nodev1.RuntimeClass]{
		Traits:   kinds.Traits{CreateOnUpdate: true, UpdateNeedsVersion: true, AnyFinalizer: true},
		Validate: check.Rule(validate),
		Columns:  cell.Named(kinds.Text("Handler", "The runtime's name for the configuration.", func(c *nodev1.RuntimeClass) string { return c.Handler })),
	})
}

func validate(root check.Field, c, old *nodev1.RuntimeClass) {
	check.DNSLabel(root.Child("handler"), c.Handler)
	if old != nil {
		check.Immutable(root.Child("handler"), c.Handler, old.Handler)
	}
	if c.Overhead != nil {
		validateOverhead(root.Child("overhead"), c.Overhead.PodFixed)
	}
	if c.Scheduling == nil {
		return
	}
	check.Labels(root.Child("scheduling", "nodeSelector"), c.Scheduling.NodeSelector)
	list := root.Child("scheduling", "tolerations")
	// Upstream's paths name the list twice.
	check.Tolerations(list.Child("tolerations"), c.Scheduling.Tolerations)
	seen := check.Seen[corev1.Toleration]{}
	for at, toleration := range check.Items(list, c.Scheduling.Tolerations) {
		toleration.TolerationSeconds = nil
		seen.Unique(at, toleration)
	}
}

// validateOverhead reports faults as those of a container's limits, as upstream does.
func validateOverhead(at check.Field, overhead corev1.ResourceList) {
	hugePages := false
	for name, amount := range overhead {
		at := at.Child("limits").Key(string(name))
		check.ContainerResourceName(at, name)
		check.ResourceQuantity(at, name, amount)
		if check.IsHugePages(name) {
			hugePages = true
			if !check.IsWholePages(name, amount) {
				at.Invalid(amount.String(), "is not a whole number of pages")
			}
		}
	}
	_, cpu := overhead[corev1.ResourceCPU]
	_, memory := overhead[corev1.ResourceMemory]
	check.Absent(at, hugePages && !cpu && !memory, "huge pages need cpu or memory beside them")
}
