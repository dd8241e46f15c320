package volumes

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
)

// builtInPrefix starts the names of the provisioners that are no program of their own.
const builtInPrefix = "kubernetes.io/"

// taken reports whether a volume was given to one particular claim, and not only promised to a name.
func taken(v *volume) bool { return v.Spec.ClaimRef != nil && v.Spec.ClaimRef.UID != "" }

// planVolume plans for a volume, given the claim that took it, or nil if that is gone.
func planVolume(v *volume, c *claim) step {
	switch {
	case !taken(v):
		return enter(v, corev1.VolumeAvailable, "")
	case c == nil:
		return reclaim(v)
	case c.Spec.VolumeName == v.Name:
		return enter(v, corev1.VolumeBound, "")
	case c.Spec.VolumeName == "" && storagehelpers.CheckVolumeModeMismatches(&c.Spec, &v.Spec):
		return step{event: warn("VolumeMismatch", "Cannot bind to claim %q, whose volumeMode differs", c.Name)}
	case c.Spec.VolumeName == "":
		return enter(v, corev1.VolumeAvailable, "")
	}
	// The claim took another volume.
	if metav1.HasAnnotation(v.ObjectMeta, storagehelpers.AnnDynamicallyProvisioned) &&
		v.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete {
		return reclaim(v)
	}
	v = v.DeepCopy()
	v.Spec.ClaimRef.UID = ""
	if metav1.HasAnnotation(v.ObjectMeta, storagehelpers.AnnBoundByController) {
		v.Spec.ClaimRef = nil
		delete(v.Annotations, storagehelpers.AnnBoundByController)
	}
	return step{volume: v}
}

// reclaim releases a volume. Deleting it is then its provisioner's work; proa itself erases no data.
func reclaim(v *volume) step {
	policy := v.Spec.PersistentVolumeReclaimPolicy
	provisioner := v.Annotations[storagehelpers.AnnDynamicallyProvisioned]
	hasDriver := v.Spec.CSI != nil || provisioner != "" && !strings.HasPrefix(provisioner, builtInPrefix)
	if v.Status.Phase == corev1.VolumeFailed {
		return step{}
	}
	if policy == corev1.PersistentVolumeReclaimRetain || policy == corev1.PersistentVolumeReclaimDelete && hasDriver {
		return enter(v, corev1.VolumeReleased, "")
	}
	message := fmt.Sprintf("No driver can carry out the reclaim policy %s: clean the volume up, then delete it or remove its claimRef", policy)
	failed := enter(v, corev1.VolumeFailed, message)
	failed.event = warn("VolumeFailed"+string(policy), "%s", message)
	return failed
}

func enter(v *volume, phase corev1.PersistentVolumePhase, message string) step {
	if v.Status.Phase == phase {
		return step{}
	}
	v = v.DeepCopy()
	v.Status.Phase, v.Status.Message = phase, message
	return step{volumeStatus: v}
}
