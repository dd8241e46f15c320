package storage

import (
	storagev1 "k8s.io/api/storage/v1"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
)

// VolumeAttributesClass is a set of a driver's settings that a volume can be switched to.
func VolumeAttributesClass() *kinds.Kind {
	return kinds.Define(names("VolumeAttributesClass", "volumeattributesclasses", "vac"), kinds.Rules[*storagev1.VolumeAttributesClass]{
		Traits:   kinds.Traits{DeleteReturnsObject: true},
		Validate: check.Rule(validateAttributesClass),
		Columns: cell.Named(kinds.Text("DriverName", "The driver that the settings are for.",
			func(c *storagev1.VolumeAttributesClass) string { return c.DriverName })),
	})
}

func validateAttributesClass(root check.Field, c, old *storagev1.VolumeAttributesClass) {
	validateProvisioner(root.Child("driverName"), c.DriverName)
	validateParameters(root.Child("parameters"), c.Parameters)
	if len(c.Parameters) == 0 {
		root.Child("parameters").Required("needs at least one parameter")
	}
	if old != nil {
		validateFixed(root.Child("driverName"), c.DriverName, old.DriverName)
		validateFixed(root.Child("parameters"), c.Parameters, old.Parameters)
	}
}
