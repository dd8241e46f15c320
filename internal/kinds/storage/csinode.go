package storage

import (
	storagev1 "k8s.io/api/storage/v1"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/kinds/volume"
)

// CSINode lists the storage drivers that are installed on a node.
func CSINode() *kinds.Kind {
	return kinds.Define(names("CSINode", "csinodes"), kinds.Rules[*storagev1.CSINode]{
		Traits:   kinds.Traits{DeleteReturnsObject: true, UpdateNeedsVersion: true},
		Default:  defaultCSINode,
		Validate: check.Rule(validateCSINode),
		Columns:  cell.Named(kinds.Count("Drivers", "The number of drivers.", func(n *storagev1.CSINode) int { return len(n.Spec.Drivers) })),
	})
}

func defaultCSINode(n *storagev1.CSINode) {
	n.Status = storagev1.CSINodeStatus{} // all of it is alpha
	check.NilIfEmpty(&n.Spec.Drivers)
	for i := range n.Spec.Drivers {
		check.NilIfEmpty(&n.Spec.Drivers[i].TopologyKeys)
	}
}

func validateCSINode(root check.Field, n, old *storagev1.CSINode) {
	list, drivers := root.Child("spec", "drivers"), check.Seen[string]{}
	before := map[string]storagev1.CSINodeDriver{}
	if old != nil {
		for _, d := range old.Spec.Drivers {
			before[d.Name] = d
		}
	}
	for at, d := range check.Items(list, n.Spec.Drivers) {
		drivers.Unique(at.Child("name"), d.Name)
		validateNodeDriver(at, d)
		if was, known := before[d.Name]; known {
			check.Immutable(list, d, was)
		}
	}
}

func validateNodeDriver(at check.Field, d storagev1.CSINodeDriver) {
	const maxNodeID = 256
	volume.DriverName(at.Child("name"), d.Name)
	if check.Required(at.Child("nodeID"), d.NodeID) && len(d.NodeID) > maxNodeID {
		at.Child("nodeID").Invalid(d.NodeID, "can have at most %d characters", maxNodeID)
	}
	if d.Allocatable != nil {
		check.Optional(at.Child("allocatable", "count"), d.Allocatable.Count, check.NonNegative)
	}
	// Faults of topologyKeys are reported on the driver.
	keys := check.Seen[string]{}
	for _, key := range d.TopologyKeys {
		check.Required(at, key)
		keys.Unique(at, key)
		check.QualifiedName(at, key)
	}
}
