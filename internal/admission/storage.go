package admission

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/registry"
)

// protectStorage adds the finalizer that keeps a volume or a claim while it is in use.
func protectStorage(_ context.Context, _ *registry.Write, obj registry.Object) error {
	var finalizer string
	switch obj.(type) {
	case *corev1.PersistentVolume:
		finalizer = "kubernetes.io/pv-protection"
	case *corev1.PersistentVolumeClaim:
		finalizer = "kubernetes.io/pvc-protection"
	case *storagev1.VolumeAttributesClass:
		finalizer = "kubernetes.io/vac-protection"
	default:
		return nil
	}
	if !slices.Contains(obj.GetFinalizers(), finalizer) {
		obj.SetFinalizers(append(obj.GetFinalizers(), finalizer))
	}
	return nil
}

// claimResize lets a claim grow only if its class can grow the volume.
func claimResize(c client.Interface) registry.Plugin {
	classes := client.For[*storagev1.StorageClass](c)
	return registry.Plugin{Name: "PersistentVolumeClaimResize", Validate: onWrite(func(_ context.Context, w *registry.Write, claim *corev1.PersistentVolumeClaim) error {
		old, ok := w.Old.(*corev1.PersistentVolumeClaim)
		if !ok || claim.Spec.Resources.Requests.Storage().Cmp(*old.Spec.Resources.Requests.Storage()) <= 0 {
			return nil
		}
		if old.Status.Phase != corev1.ClaimBound {
			return forbid(w, "only a bound claim can grow")
		}
		name := volumehelpers.GetPersistentVolumeClaimClass(claim)
		class, ok := classes.Get(client.Key{Name: name})
		if !ok || name != volumehelpers.GetPersistentVolumeClaimClass(old) || !ptr.Deref(class.AllowVolumeExpansion, false) {
			return forbid(w, "a claim can grow only if its StorageClass has allowVolumeExpansion")
		}
		return nil
	})}
}
