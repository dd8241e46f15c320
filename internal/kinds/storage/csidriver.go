package storage

import (
	"strings"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/kinds/volume"
)

// CSIDriver says what a storage driver needs of the cluster.
func CSIDriver() *kinds.Kind {
	return kinds.Define(names("CSIDriver", "csidrivers"), kinds.Rules[*storagev1.CSIDriver]{
		Traits:  kinds.Traits{DeleteReturnsObject: true, UpdateNeedsVersion: true},
		Default: defaultDriver,
		// A driver's generation starts at 0, not at 1 as with Rules.Generation.
		Prepare: func(d, old *storagev1.CSIDriver) {
			if old != nil && kinds.SpecChanged(d, old) {
				d.Generation = old.Generation + 1
			}
		},
		Validate: check.Rule(validateDriver),
		Warn:     check.KindNotActedOn[*storagev1.CSIDriver]("CSI drivers"),
		Columns: cell.Named(
			flag("AttachRequired", "Whether volumes are attached before they are mounted.", func(d *storagev1.CSIDriver) bool { return ptr.Deref(d.Spec.AttachRequired, true) }),
			flag("PodInfoOnMount", "Whether the driver is told which pod mounts.", func(d *storagev1.CSIDriver) bool { return ptr.Deref(d.Spec.PodInfoOnMount, false) }),
			flag("StorageCapacity", "Whether the driver reports its free space.", func(d *storagev1.CSIDriver) bool { return ptr.Deref(d.Spec.StorageCapacity, false) }),
			kinds.Text("TokenRequests", "The audiences of the tokens that the driver gets.", driverAudiencesCell),
			flag("RequiresRepublish", "Whether mounts are renewed.", func(d *storagev1.CSIDriver) bool { return ptr.Deref(d.Spec.RequiresRepublish, false) }),
			kinds.Text("Modes", "The sorts of volume that the driver serves.", driverModesCell),
		),
	})
}

func defaultDriver(d *storagev1.CSIDriver) {
	spec := &d.Spec
	check.Default(&spec.AttachRequired, true)
	check.Default(&spec.PodInfoOnMount, false)
	check.Default(&spec.StorageCapacity, false)
	check.Default(&spec.RequiresRepublish, false)
	check.Default(&spec.SELinuxMount, false)
	check.Default(&spec.FSGroupPolicy, storagev1.ReadWriteOnceWithFSTypeFSGroupPolicy)
	if len(spec.VolumeLifecycleModes) == 0 {
		spec.VolumeLifecycleModes = []storagev1.VolumeLifecycleMode{storagev1.VolumeLifecyclePersistent}
	}
}

func validateDriver(root check.Field, d, old *storagev1.CSIDriver) {
	at, spec := root.Child("spec"), &d.Spec
	check.OptionalEnum(at.Child("fsGroupPolicy"), spec.FSGroupPolicy,
		storagev1.FileFSGroupPolicy, storagev1.NoneFSGroupPolicy, storagev1.ReadWriteOnceWithFSTypeFSGroupPolicy)
	for _, mode := range spec.VolumeLifecycleModes {
		check.Enum(at.Child("volumeLifecycleModes"), mode, storagev1.VolumeLifecyclePersistent, storagev1.VolumeLifecycleEphemeral)
	}
	audiences := check.Seen[string]{}
	for at, request := range check.Items(at.Child("tokenRequests"), spec.TokenRequests) {
		if audiences.Unique(at.Child("audience"), request.Audience) {
			check.Optional(at.Child("expirationSeconds"), request.ExpirationSeconds, volume.TokenLifetime)
		}
	}
	if inSecrets := spec.ServiceAccountTokenInSecrets; inSecrets != nil && len(spec.TokenRequests) == 0 {
		at.Child("serviceAccountTokenInSecrets").Invalid(*inSecrets, "applies only with tokenRequests")
	}
	if period := spec.NodeAllocatableUpdatePeriodSeconds; period != nil {
		check.AtLeast(at.Child("nodeAllocatableUpdatePeriodSeconds"), *period, 10)
	}
	if old != nil {
		check.Immutable(at.Child("attachedRequired"), spec.AttachRequired, old.Spec.AttachRequired)
		check.Immutable(at.Child("volumeLifecycleModes"), spec.VolumeLifecycleModes, old.Spec.VolumeLifecycleModes)
	}
}

func driverAudiencesCell(d *storagev1.CSIDriver) string {
	if len(d.Spec.TokenRequests) == 0 {
		return cell.Unset
	}
	var audiences []string
	for _, request := range d.Spec.TokenRequests {
		audiences = append(audiences, request.Audience)
	}
	return strings.Join(audiences, ",")
}

func driverModesCell(d *storagev1.CSIDriver) string {
	var modes []string
	for _, mode := range d.Spec.VolumeLifecycleModes {
		modes = append(modes, string(mode))
	}
	return strings.Join(modes, ",")
}
