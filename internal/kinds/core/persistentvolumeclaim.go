package core

import (
	corev1 "k8s.io/api/core/v1"
	storagehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/kinds/volume"
)

type pvc = corev1.PersistentVolumeClaim

// PersistentVolumeClaim asks for a persistent volume.
func PersistentVolumeClaim() *kinds.Kind {
	return kinds.Define(kinds.Names{
		GroupVersion: corev1.SchemeGroupVersion, Kind: "PersistentVolumeClaim", Plural: "persistentvolumeclaims",
		ShortNames: []string{"pvc"}, Namespaced: true,
	}, kinds.Rules[*pvc]{
		Traits:   kinds.Traits{DeleteReturnsObject: true},
		Default:  volume.DefaultClaim,
		Prepare:  preparePVC,
		Validate: check.Rule(validatePVC),
		Warn: check.Advice(func(root check.Field, c, _ *pvc) {
			warnClassAnnotation(root, c.Annotations)
			volume.WarnClaim(root.Child("spec"), &c.Spec)
		}),
		Status:  &kinds.Part[*pvc]{Validate: check.Rule(validatePVCStatus)},
		Columns: pvcColumns(),
	})
}

// preparePVC makes dataSource and its successor, dataSourceRef, agree.
func preparePVC(c, old *pvc) {
	if old == nil {
		c.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimPending}
	}
	spec, hadSource := &c.Spec, old != nil && old.Spec.DataSourceRef != nil
	// A source in another namespace is alpha.
	if ref := spec.DataSourceRef; ref != nil && ptr.Deref(ref.Namespace, "") != "" {
		if hadSource {
			return // validation refuses the change
		}
		spec.DataSourceRef = nil
	}
	switch source, ref := spec.DataSource, spec.DataSourceRef; {
	case source == nil && ref != nil:
		spec.DataSource = volume.LocalSource(ref)
	case source != nil && ref == nil && (hadSource || isClaimOrSnapshot(source)):
		spec.DataSourceRef = &corev1.TypedObjectReference{APIGroup: source.APIGroup, Kind: source.Kind, Name: source.Name}
	case ref == nil:
		// The older field has always ignored the kinds that it does not know.
		spec.DataSource = nil
	}
}

func isClaimOrSnapshot(source *corev1.TypedLocalObjectReference) bool {
	group := ptr.Deref(source.APIGroup, "")
	return group == "" && source.Kind == "PersistentVolumeClaim" || group == "snapshot.storage.k8s.io" && source.Kind == "VolumeSnapshot"
}

func validatePVC(root check.Field, c, old *pvc) {
	at := root.Child("spec")
	if old == nil {
		volume.ValidateClaim(at, &c.Spec)
		return
	}
	volume.ValidateClaimAgain(at, &c.Spec, &old.Spec)
	// Take back, in a copy, each change that is allowed.
	spec := c.Spec.DeepCopy()
	if old.Spec.VolumeName == "" {
		spec.VolumeName = ""
	}
	if validatePVCClass(root, c, old) {
		spec.StorageClassName = nil
	}
	size, oldSize := c.Spec.Resources.Requests.Storage(), old.Spec.Resources.Requests.Storage()
	if old.Status.Phase == corev1.ClaimBound {
		spec.VolumeAttributesClassName = old.Spec.VolumeAttributesClassName
		if spec.Resources.Requests != nil {
			spec.Resources.Requests[corev1.ResourceStorage] = *oldSize
		}
	}
	if changed := check.Changed(spec, &old.Spec); changed != "" {
		at.Forbidden("this changes %s, but only a bound claim's size and volumeAttributesClassName can change", changed)
	}
	// A request that could not be met can be lowered again, but not to what the volume has.
	if capacity := old.Status.Capacity.Storage(); size.Cmp(*oldSize) < 0 && size.Cmp(*capacity) <= 0 {
		at.Child("resources", "requests", "storage").Forbidden("a volume cannot shrink, and this one has %s", capacity)
	}
	check.Immutable(root.Child("volumeMode"), c.Spec.VolumeMode, old.Spec.VolumeMode)
	class := c.Spec.VolumeAttributesClassName
	check.Absent(at.Child("volumeAttributesClassName"),
		old.Status.CurrentVolumeAttributesClassName != nil && ptr.Deref(class, "") == "" && !ptr.Equal(class, old.Spec.VolumeAttributesClassName),
		"a class that has been applied can be changed, but not removed")
}

// validatePVCClass checks the annotation that storageClassName replaced. It returns whether the
// update gives the claim its first storageClassName, which must then be the annotation's.
func validatePVCClass(root check.Field, c, old *pvc) bool {
	const key = corev1.BetaStorageClassAnnotation
	annotated, wasAnnotated := old.Annotations[key]
	named := old.Spec.StorageClassName == nil && c.Spec.StorageClassName != nil && (!wasAnnotated || *c.Spec.StorageClassName == annotated)
	if _, kept := c.Annotations[key]; kept || !named {
		check.Immutable(root.Child("metadata", "annotations", key), c.Annotations[key], annotated)
	}
	return named
}

func validatePVCStatus(root check.Field, c, _ *pvc) {
	at := root.Child("status")
	for name, amount := range c.Status.Capacity {
		check.NonNegativeQuantity(at.Child("capacity").Key(string(name)), amount)
	}
	for name, amount := range c.Status.AllocatedResources {
		if at := at.Child("allocatedResources"); validatePVCResource(at, name) {
			check.NonNegativeQuantity(at.Key(string(name)), amount)
		}
	}
	for name, state := range c.Status.AllocatedResourceStatuses {
		at := at.Child("allocatedResourceStatuses")
		validatePVCResource(at, name)
		check.Enum(at, state, corev1.PersistentVolumeClaimControllerResizeInProgress, corev1.PersistentVolumeClaimControllerResizeInfeasible,
			corev1.PersistentVolumeClaimNodeResizeInProgress, corev1.PersistentVolumeClaimNodeResizeInfeasible, corev1.PersistentVolumeClaimNodeResizePending)
	}
}

func validatePVCResource(at check.Field, name corev1.ResourceName) bool {
	return check.QualifiedName(at, name) && (!check.IsNativeResource(name) || check.Enum(at, name, corev1.ResourceStorage))
}

func pvcColumns() []kinds.Column[*pvc] {
	onceBound := func(name, description string, value func(*corev1.PersistentVolumeClaimStatus) string) kinds.Column[*pvc] {
		return kinds.Text(name, description, func(c *pvc) string {
			if c.Spec.VolumeName == "" {
				return ""
			}
			return value(&c.Status)
		})
	}
	return append(cell.Named(
		kinds.Text("Status", "The claim's phase.", func(c *pvc) string { return storagePhaseCell(c, string(c.Status.Phase)) }),
		kinds.Text("Volume", "The volume that the claim is bound to.", func(c *pvc) string { return c.Spec.VolumeName }),
		onceBound("Capacity", "The volume's size.", func(s *corev1.PersistentVolumeClaimStatus) string { return s.Capacity.Storage().String() }),
		onceBound("Access Modes", "How the volume can be mounted.", func(s *corev1.PersistentVolumeClaimStatus) string { return accessModesCell(s.AccessModes) }),
		kinds.Text("StorageClass", "The claim's storage class.", storagehelper.GetPersistentVolumeClaimClass),
		kinds.Text("VolumeAttributesClass", "The claim's class of attributes.", func(c *pvc) string { return cell.Or(c.Spec.VolumeAttributesClassName, cell.Unset) }),
	), kinds.Text("VolumeMode", "File system or block device.", func(c *pvc) string { return cell.Or(c.Spec.VolumeMode, cell.Unset) }).OnlyWide())
}
