package storage

import (
	storagev1 "k8s.io/api/storage/v1"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/check"
)

// CSIStorageCapacity is the room that a driver has for one storage class on some nodes.
func CSIStorageCapacity() *kinds.Kind {
	n := names("CSIStorageCapacity", "csistoragecapacities")
	n.Namespaced = true
	return kinds.Define(n, kinds.Rules[*storagev1.CSIStorageCapacity]{
		Traits:   kinds.Traits{UpdateNeedsVersion: true},
		Validate: check.Rule(validateCapacity),
	})
}

func validateCapacity(root check.Field, c, old *storagev1.CSIStorageCapacity) {
	check.LabelSelector(root.Child("nodeTopology"), c.NodeTopology)
	check.DNSSubdomain(root.Child("storageClassName"), c.StorageClassName)
	check.Optional(root.Child("capacity"), c.Capacity, check.NonNegativeQuantity)
	if old != nil {
		check.Immutable(root.Child("nodeTopology"), c.NodeTopology, old.NodeTopology)
		check.Immutable(root.Child("storageClassName"), c.StorageClassName, old.StorageClassName)
	}
}
