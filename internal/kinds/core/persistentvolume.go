package core

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelper "k8s.io/component-helpers/storage/volume"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/kinds/podspec"
	"github.com/proa-run/proa/internal/kinds/volume"
)

type pv = corev1.PersistentVolume

// PersistentVolume is storage that outlives the pods which use it.
func PersistentVolume() *kinds.Kind {
	return kinds.Define(kinds.Names{
		GroupVersion: corev1.SchemeGroupVersion, Kind: "PersistentVolume", Plural: "persistentvolumes", ShortNames: []string{"pv"},
	}, kinds.Rules[*pv]{
		Traits:   kinds.Traits{DeleteReturnsObject: true},
		Default:  defaultPV,
		Prepare:  preparePV,
		Validate: check.Rule(validatePV),
		Warn:     check.Advice(warnPV),
		Status:   &kinds.Part[*pv]{Prepare: preparePVStatus},
		Columns:  pvColumns(),
	})
}

func defaultPV(v *pv) {
	volume.DefaultPersistent(&v.Spec)
	check.Fill(&v.Spec.PersistentVolumeReclaimPolicy, corev1.PersistentVolumeReclaimRetain)
	check.Default(&v.Spec.VolumeMode, corev1.PersistentVolumeFilesystem)
	check.Fill(&v.Status.Phase, corev1.VolumePending)
}

func preparePV(v, old *pv) {
	if old == nil {
		v.Status = corev1.PersistentVolumeStatus{Phase: corev1.VolumePending, LastPhaseTransitionTime: new(metav1.Now().Rfc3339Copy())}
	}
}

// preparePVStatus keeps the time of the last change of phase, unless the writer sets its own.
func preparePVStatus(v, old *pv) {
	since, before := &v.Status.LastPhaseTransitionTime, old.Status.LastPhaseTransitionTime
	check.Fill(since, before)
	if v.Status.Phase != old.Status.Phase && (*since).Equal(before) {
		*since = new(metav1.Now().Rfc3339Copy())
	}
}

func validatePV(root check.Field, v, old *pv) {
	volume.ValidatePersistent(root.Child("spec"), &v.Spec, v.Name)
	if _, set := v.Annotations[corev1.MountOptionAnnotation]; set && !takesMountAnnotation(&v.Spec) {
		root.Child("metadata", "annotations", corev1.MountOptionAnnotation).Forbidden("does not apply to this type of volume; set spec.mountOptions")
	}
	if old == nil {
		return
	}
	source := v.Spec.PersistentVolumeSource
	if was := old.Spec.CSI; source.CSI != nil && was != nil && was.ControllerExpandSecretRef == nil {
		source.CSI = new(*source.CSI)
		source.CSI.ControllerExpandSecretRef = nil
	}
	if changed := check.Changed(&source, &old.Spec.PersistentVolumeSource); changed != "" {
		root.Child("spec", "persistentvolumesource").Forbidden("this changes %s, but a volume's source is fixed", changed)
	}
	check.Immutable(root.Child("volumeMode"), v.Spec.VolumeMode, old.Spec.VolumeMode)
	if old.Spec.NodeAffinity != nil {
		check.Immutable(root.Child("nodeAffinity"), v.Spec.NodeAffinity, withStableLabels(old.Spec.NodeAffinity, v.Spec.NodeAffinity))
	}
	check.Absent(root.Child("spec", "volumeAttributesClassName"),
		v.Spec.VolumeAttributesClassName == nil && old.Spec.VolumeAttributesClassName != nil, "can be changed, but not removed")
}

func takesMountAnnotation(s *corev1.PersistentVolumeSpec) bool {
	return s.GCEPersistentDisk != nil || s.AWSElasticBlockStore != nil || s.Glusterfs != nil || s.NFS != nil ||
		s.RBD != nil || s.Quobyte != nil || s.ISCSI != nil || s.Cinder != nil || s.CephFS != nil ||
		s.AzureFile != nil || s.VsphereVolume != nil || s.AzureDisk != nil || s.PhotonPersistentDisk != nil
}

// withStableLabels returns old with the one change that a volume's affinity allows: each beta
// label that wanted has replaced by its successor.
func withStableLabels(old, wanted *corev1.VolumeNodeAffinity) *corev1.VolumeNodeAffinity {
	if old.Required == nil || wanted == nil || wanted.Required == nil {
		return old
	}
	old = old.DeepCopy()
	terms, wantedTerms := old.Required.NodeSelectorTerms, wanted.Required.NodeSelectorTerms
	for i := range min(len(terms), len(wantedTerms)) {
		was, now := terms[i].MatchExpressions, wantedTerms[i].MatchExpressions
		for j := range min(len(was), len(now)) {
			if stable := podspec.StableNodeLabel(was[j].Key); stable != "" && stable == now[j].Key {
				was[j].Key = stable
			}
		}
	}
	return old
}

func warnPV(root check.Field, v, old *pv) {
	if old != nil {
		return
	}
	warnClassAnnotation(root, v.Annotations)
	volume.WarnPersistent(root.Child("spec"), &v.Spec)
	if affinity := v.Spec.NodeAffinity; affinity != nil {
		podspec.WarnNodeSelector(root.Child("spec", "nodeAffinity", "required"), affinity.Required)
	}
}

func warnClassAnnotation(root check.Field, annotations map[string]string) {
	if _, set := annotations[corev1.BetaStorageClassAnnotation]; set {
		root.Child("metadata", "annotations").Key(corev1.BetaStorageClassAnnotation).Warn("is deprecated; set spec.storageClassName")
	}
}

func pvColumns() []kinds.Column[*pv] {
	return append(cell.Named(
		kinds.Text("Capacity", "The volume's size.", func(v *pv) string { return v.Spec.Capacity.Storage().String() }),
		kinds.Text("Access Modes", "How the volume can be mounted.", func(v *pv) string { return accessModesCell(v.Spec.AccessModes) }),
		kinds.Text("Reclaim Policy", "What becomes of the volume after its claim.", func(v *pv) string { return string(v.Spec.PersistentVolumeReclaimPolicy) }),
		kinds.Text("Status", "The volume's phase.", func(v *pv) string { return storagePhaseCell(v, string(v.Status.Phase)) }),
		kinds.Text("Claim", "The claim that the volume is for.", func(v *pv) string {
			if claim := v.Spec.ClaimRef; claim != nil {
				return claim.Namespace + "/" + claim.Name
			}
			return ""
		}),
		kinds.Text("StorageClass", "The volume's storage class.", storagehelper.GetPersistentVolumeClass),
		kinds.Text("VolumeAttributesClass", "The volume's class of attributes.", func(v *pv) string { return cell.Or(v.Spec.VolumeAttributesClassName, cell.Unset) }),
		kinds.Text("Reason", "Why the volume failed.", func(v *pv) string { return v.Status.Reason }),
	), kinds.Text("VolumeMode", "File system or block device.", func(v *pv) string { return cell.Or(v.Spec.VolumeMode, cell.Unset) }).OnlyWide())
}

func storagePhaseCell(obj kinds.Object, phase string) string {
	if obj.GetDeletionTimestamp() != nil {
		return "Terminating"
	}
	return phase
}

func accessModesCell(modes []corev1.PersistentVolumeAccessMode) string {
	var codes []string
	add := func(mode corev1.PersistentVolumeAccessMode, code string) {
		if slices.Contains(modes, mode) {
			codes = append(codes, code)
		}
	}
	add(corev1.ReadWriteOnce, "RWO")
	add(corev1.ReadOnlyMany, "ROX")
	add(corev1.ReadWriteMany, "RWX")
	add(corev1.ReadWriteOncePod, "RWOP")
	return strings.Join(codes, ",")
}
