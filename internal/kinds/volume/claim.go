package volume

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds/check"
)

// ValidateClaim checks what a claim asks for.
func ValidateClaim(at check.Field, spec *corev1.PersistentVolumeClaimSpec) {
	ValidateClaimAgain(at, spec, &corev1.PersistentVolumeClaimSpec{})
}

// ValidateClaimAgain is [ValidateClaim] for a claim that was accepted as old. The API group of
// its source, which cannot change, is not judged twice.
func ValidateClaimAgain(at check.Field, spec, old *corev1.PersistentVolumeClaimSpec) {
	accessModes(at.Child("accessModes"), spec.AccessModes)
	check.LabelSelector(at.Child("selector"), spec.Selector)
	sizeAt := at.Child("resources").Key(string(corev1.ResourceStorage))
	if size, ok := spec.Resources.Requests[corev1.ResourceStorage]; ok {
		check.PositiveQuantity(sizeAt, size)
	} else {
		sizeAt.Required("a claim needs a size, in resources.requests.storage")
	}
	check.IfSet(at.Child("storageClassName"), ptr.Deref(spec.StorageClassName, ""), check.DNSSubdomain)
	check.IfSet(at.Child("volumeAttributesClassName"), ptr.Deref(spec.VolumeAttributesClassName, ""), check.DNSSubdomain)
	volumeMode(at.Child("volumeMode"), spec.VolumeMode)
	validGroup := check.DNSSubdomain
	if old.DataSourceRef != nil && old.DataSourceRef.APIGroup != nil {
		validGroup = check.Required
	}
	dataSources(at, spec.DataSource, spec.DataSourceRef, validGroup)
}

func accessModes(at check.Field, modes []corev1.PersistentVolumeAccessMode) {
	check.NotEmpty(at, modes)
	shared := false
	for _, mode := range modes {
		if check.Enum(at, mode, corev1.ReadOnlyMany, corev1.ReadWriteMany, corev1.ReadWriteOnce, corev1.ReadWriteOncePod) {
			shared = shared || mode != corev1.ReadWriteOncePod
		}
	}
	if shared && slices.Contains(modes, corev1.ReadWriteOncePod) {
		at.Forbidden("ReadWriteOncePod excludes every other mode")
	}
}

func volumeMode(at check.Field, mode *corev1.PersistentVolumeMode) {
	check.OptionalEnum(at, mode, corev1.PersistentVolumeBlock, corev1.PersistentVolumeFilesystem)
}

// LocalSource returns what ref names, without its namespace.
func LocalSource(ref *corev1.TypedObjectReference) *corev1.TypedLocalObjectReference {
	return &corev1.TypedLocalObjectReference{APIGroup: ref.APIGroup, Kind: ref.Kind, Name: ref.Name}
}

func dataSources(spec check.Field, source *corev1.TypedLocalObjectReference, ref *corev1.TypedObjectReference, validGroup func(check.Field, string) bool) {
	if source != nil {
		dataSource(spec.Child("dataSource"), source, validGroup)
	}
	if ref == nil {
		return
	}
	dataSource(spec.Child("dataSourceRef"), LocalSource(ref), validGroup)
	namespace := ptr.Deref(ref.Namespace, "")
	check.IfSet(spec.Child("dataSourceRef", "namespace"), namespace, check.DNSLabel)
	if source != nil && (namespace != "" || !check.Same(source, LocalSource(ref))) {
		spec.Invalid(source, "dataSource and dataSourceRef must name the same object, in the claim's namespace")
	}
}

func dataSource(at check.Field, source *corev1.TypedLocalObjectReference, validGroup func(check.Field, string) bool) {
	check.Required(at.Child("name"), source.Name)
	check.Required(at.Child("kind"), source.Kind)
	if group := ptr.Deref(source.APIGroup, ""); group != "" {
		validGroup(at.Child("apiGroup"), group)
	} else if source.Kind != "PersistentVolumeClaim" {
		at.Invalid(source.Kind, "any kind but PersistentVolumeClaim needs an apiGroup")
	}
}

func ephemeral(source check.Field, s *corev1.EphemeralVolumeSource) {
	at := source.Child("volumeClaimTemplate")
	if check.Required(at, s.VolumeClaimTemplate) {
		check.TemplateMetadata(at.Child("metadata"), &s.VolumeClaimTemplate.ObjectMeta)
		ValidateClaim(at.Child("spec"), &s.VolumeClaimTemplate.Spec)
	}
}
