package volumes

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/loop"
)

type (
	claim  = corev1.PersistentVolumeClaim
	volume = corev1.PersistentVolume
)

// step is the next write, if any, and what to tell the user. Each write brings its objects back to
// be planned again, so a binding is a series of steps that can be interrupted anywhere: the volume
// names the claim, the claim names the volume, the volume is Bound, the claim is Bound.
type step struct {
	claim, claimStatus   *claim
	volume, volumeStatus *volume
	event                loop.Event
}

func inform(reason, format string, args ...any) loop.Event {
	return loop.Event{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func warn(reason, format string, args ...any) loop.Event {
	return loop.Event{Warning: true, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// planNamed plans for a claim that names a volume, or once did. v is nil if that does not exist.
func planNamed(c *claim, v *volume) step {
	wasBound := metav1.HasAnnotation(c.ObjectMeta, storagehelpers.AnnBindCompleted)
	switch {
	case v == nil && wasBound:
		return lose(c, warn("ClaimLost", "Volume %q no longer exists; the data on it is lost", c.Spec.VolumeName))
	case v == nil:
		return step{}
	case v.Spec.ClaimRef != nil && !storagehelpers.IsVolumeBoundToClaim(v, c) && wasBound:
		return lose(c, warn("ClaimMisbound", "Volume %q now belongs to another claim", v.Name))
	case v.Spec.ClaimRef != nil && !storagehelpers.IsVolumeBoundToClaim(v, c):
		return step{event: warn("FailedBinding", "Volume %q belongs to another claim", v.Name)}
	case v.Spec.ClaimRef == nil && !wasBound && misfit(c, v) != "":
		return step{event: warn("VolumeMismatch", "Cannot bind to volume %q: %s", v.Name, misfit(c, v))}
	default:
		return bind(c, v)
	}
}

// misfit says why a volume that a claim asks for by name cannot serve it, if it cannot.
func misfit(c *claim, v *volume) string {
	has, wants := v.Spec.Capacity.Storage(), c.Spec.Resources.Requests.Storage()
	hasClass, wantsClass := storagehelpers.GetPersistentVolumeClass(v), storagehelpers.GetPersistentVolumeClaimClass(c)
	switch {
	case v.DeletionTimestamp != nil:
		return "it is being deleted"
	case has.Cmp(*wants) < 0:
		return fmt.Sprintf("it holds %s, and the claim asks for %s", has, wants)
	case hasClass != wantsClass:
		return fmt.Sprintf("its storage class is %q, and the claim's is %q", hasClass, wantsClass)
	case ptr.Deref(v.Spec.VolumeAttributesClassName, "") != ptr.Deref(c.Spec.VolumeAttributesClassName, ""):
		return "its volumeAttributesClassName is not the claim's"
	case storagehelpers.CheckVolumeModeMismatches(&c.Spec, &v.Spec):
		return "its volumeMode is not the claim's"
	case !storagehelpers.CheckAccessModes(c, v):
		return fmt.Sprintf("it offers %v, and the claim asks for %v", v.Spec.AccessModes, c.Spec.AccessModes)
	default:
		return ""
	}
}

// planUnnamed plans for a claim that takes any volume that fits.
func planUnnamed(c *claim, candidates []*volume, classes []*storagev1.StorageClass) step {
	className := storagehelpers.GetPersistentVolumeClaimClass(c)
	var class *storagev1.StorageClass
	if i := slices.IndexFunc(classes, func(sc *storagev1.StorageClass) bool { return sc.Name == className }); i >= 0 {
		class = classes[i]
	}
	// For such a class the scheduler chooses, since the volume must be where the pod can run.
	delayed := class != nil && ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer
	v, err := bestFit(c, candidates, delayed)
	switch fallback := defaultClass(classes); {
	case err != nil:
		return step{event: warn("FailedBinding", "%v", err)}
	case v != nil:
		return bind(c, v)
	case !storagehelpers.PersistentVolumeClaimHasClass(c) && fallback != "":
		c = c.DeepCopy()
		c.Spec.StorageClassName = &fallback
		return step{claim: c}
	case className == "":
		return step{event: inform("FailedBinding", "No volume fits, and the claim has no storage class that could make one")}
	case class == nil:
		return step{event: warn("ProvisioningFailed", "No volume fits, and storage class %q does not exist", className)}
	case delayed && !storagehelpers.IsDelayBindingProvisioning(c):
		return step{event: inform("WaitForFirstConsumer", "Storage class %q binds a claim once a pod that uses it is scheduled", className)}
	default:
		return provision(c, class)
	}
}

// bestFit prefers a volume reserved for the claim, then the fewest access modes, then the smallest.
func bestFit(c *claim, candidates []*volume, delayed bool) (*volume, error) {
	const reserved = 0
	tiers := map[int][]*volume{}
	for _, v := range candidates {
		tier := len(v.Spec.AccessModes)
		if storagehelpers.IsVolumeBoundToClaim(v, c) {
			tier = reserved
		}
		if storagehelpers.CheckAccessModes(c, v) {
			tiers[tier] = append(tiers[tier], v)
		}
	}
	for _, tier := range slices.Sorted(maps.Keys(tiers)) {
		if v, err := storagehelpers.FindMatchingVolume(c, tiers[tier], nil, nil, delayed, true); v != nil || err != nil {
			return v, err
		}
	}
	return nil, nil
}

// defaultClass returns the name of the newest class that is marked as the default, if any is.
func defaultClass(classes []*storagev1.StorageClass) string {
	marked := slices.DeleteFunc(slices.Clone(classes), func(sc *storagev1.StorageClass) bool {
		return sc.Annotations["storageclass.kubernetes.io/is-default-class"] != "true" &&
			sc.Annotations["storageclass.beta.kubernetes.io/is-default-class"] != "true"
	})
	if len(marked) == 0 {
		return ""
	}
	return slices.MinFunc(marked, func(a, b *storagev1.StorageClass) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	}).Name
}

// provision asks the class's provisioner, a program outside proa, for a volume.
func provision(c *claim, class *storagev1.StorageClass) step {
	if strings.HasPrefix(class.Provisioner, builtInPrefix) {
		return step{event: warn("ProvisioningFailed", "No volume fits, and provisioner %q makes none: create one of class %q", class.Provisioner, class.Name)}
	}
	if c.Annotations[storagehelpers.AnnStorageProvisioner] == class.Provisioner {
		return step{event: inform("ExternalProvisioning", "Waiting for provisioner %q to create a volume; if none comes, check that it runs", class.Provisioner)}
	}
	c = c.DeepCopy()
	metav1.SetMetaDataAnnotation(&c.ObjectMeta, storagehelpers.AnnStorageProvisioner, class.Provisioner)
	metav1.SetMetaDataAnnotation(&c.ObjectMeta, storagehelpers.AnnBetaStorageProvisioner, class.Provisioner)
	return step{claim: c}
}

func bind(c *claim, v *volume) step {
	reserved, changed, err := storagehelpers.GetBindVolumeToClaim(v, c)
	switch {
	case err != nil:
		return step{event: warn("FailedBinding", "%v", err)}
	case changed:
		return step{volume: reserved}
	case c.Spec.VolumeName == "" || !metav1.HasAnnotation(c.ObjectMeta, storagehelpers.AnnBindCompleted):
		c = c.DeepCopy()
		if c.Spec.VolumeName == "" {
			metav1.SetMetaDataAnnotation(&c.ObjectMeta, storagehelpers.AnnBoundByController, "yes")
		}
		metav1.SetMetaDataAnnotation(&c.ObjectMeta, storagehelpers.AnnBindCompleted, "yes")
		c.Spec.VolumeName = v.Name
		return step{claim: c}
	case v.Status.Phase != corev1.VolumeBound || c.Status.Phase == corev1.ClaimBound && slices.Equal(c.Status.AccessModes, v.Spec.AccessModes):
		return step{}
	}
	c, v = c.DeepCopy(), v.DeepCopy()
	if c.Status.Phase != corev1.ClaimBound {
		// From here on these belong to the driver, which may be resizing the volume.
		c.Status.Capacity, c.Status.CurrentVolumeAttributesClassName = v.Spec.Capacity, v.Spec.VolumeAttributesClassName
	}
	c.Status.Phase, c.Status.AccessModes = corev1.ClaimBound, v.Spec.AccessModes
	return step{claimStatus: c}
}

func lose(c *claim, why loop.Event) step {
	if c.Status.Phase == corev1.ClaimLost {
		return step{}
	}
	c = c.DeepCopy()
	c.Status.Phase, c.Status.AccessModes, c.Status.Capacity, c.Status.CurrentVolumeAttributesClassName = corev1.ClaimLost, nil, nil, nil
	return step{claimStatus: c, event: why}
}
