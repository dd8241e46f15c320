package storage

import (
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/kinds/volume"
)

// VolumeAttachment asks a driver to attach a volume to a node.
func VolumeAttachment() *kinds.Kind {
	attacher := kinds.Text("Attacher", "The driver that attaches the volume.", func(a *storagev1.VolumeAttachment) string { return a.Spec.Attacher })
	attacher.Format = "name"
	return kinds.Define(names("VolumeAttachment", "volumeattachments"), kinds.Rules[*storagev1.VolumeAttachment]{
		Traits: kinds.Traits{DeleteReturnsObject: true, UpdateNeedsVersion: true},
		Default: func(a *storagev1.VolumeAttachment) {
			if inline := a.Spec.Source.InlineVolumeSpec; inline != nil {
				volume.DefaultPersistent(inline)
			}
		},
		Validate: check.Rule(validateAttachment),
		Status: &kinds.Part[*storagev1.VolumeAttachment]{
			Prepare:  func(a, old *storagev1.VolumeAttachment) { metav1.ResetObjectMetaForStatus(a, old) },
			Validate: check.Rule(validateAttachmentStatus),
		},
		Columns: cell.Named(
			attacher,
			kinds.Text("PV", "The volume.", func(a *storagev1.VolumeAttachment) string { return cell.Or(a.Spec.Source.PersistentVolumeName, "") }),
			kinds.Text("Node", "The node.", func(a *storagev1.VolumeAttachment) string { return a.Spec.NodeName }),
			flag("Attached", "Whether the driver has attached it.", func(a *storagev1.VolumeAttachment) bool { return a.Status.Attached }),
		),
	})
}

func validateAttachment(root check.Field, a, old *storagev1.VolumeAttachment) {
	at := root.Child("spec")
	check.DNSSubdomain(at.Child("nodeName"), a.Spec.NodeName)
	sourceAt, name, inline := at.Child("source"), a.Spec.Source.PersistentVolumeName, a.Spec.Source.InlineVolumeSpec
	switch {
	case name == nil && inline == nil:
		sourceAt.Required("needs persistentVolumeName or inlineVolumeSpec")
	case name != nil && inline != nil:
		sourceAt.Forbidden("takes persistentVolumeName or inlineVolumeSpec, not both")
	case name != nil:
		check.Required(sourceAt.Child("persistentVolumeName"), *name)
	default:
		volume.ValidateInline(sourceAt.Child("inlineVolumeSpec"), inline)
	}
	if old != nil {
		check.Required(at.Child("attacher"), a.Spec.Attacher)
		check.Immutable(at, a.Spec, old.Spec)
		return
	}
	volume.DriverName(at.Child("attacher"), a.Spec.Attacher)
	check.Optional(sourceAt.Child("persistentVolumeName"), name, check.DNSSubdomain)
}

func validateAttachmentStatus(root check.Field, a, _ *storagev1.VolumeAttachment) {
	at := root.Child("status")
	validateSize(at.Child("attachmentMetadata"), a.Status.AttachmentMetadata)
	validateVolumeError(at.Child("attachError"), a.Status.AttachError)
	validateVolumeError(at.Child("detachError"), a.Status.DetachError)
}

func validateVolumeError(at check.Field, e *storagev1.VolumeError) {
	if e != nil {
		check.MaxLength(at.Child("message"), e.Message, 1024)
		check.Optional(at.Child("errorCode"), e.ErrorCode, check.NonNegative)
	}
}
