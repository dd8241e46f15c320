package volume

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/kinds/check"
)

// The sources in this file are the disks of clouds and hypervisors.

func gceDisk(at check.Field, s *corev1.GCEPersistentDiskVolumeSource) {
	check.Required(at.Child("pdName"), s.PDName)
	check.Range(at.Child("partition"), s.Partition, 0, 255)
}

func awsDisk(at check.Field, s *corev1.AWSElasticBlockStoreVolumeSource) {
	check.Required(at.Child("volumeID"), s.VolumeID)
	check.Range(at.Child("partition"), s.Partition, 0, 255)
}

func cinder(at check.Field, s *corev1.CinderVolumeSource) {
	check.Required(at.Child("volumeID"), s.VolumeID)
	secretName(at, s.SecretRef)
}

func cinderPV(at check.Field, s *corev1.CinderPersistentVolumeSource) {
	check.Required(at.Child("volumeID"), s.VolumeID)
	if s.SecretRef != nil {
		secretAddress(at, s.SecretRef.Namespace, s.SecretRef.Name)
	}
}

func azureFile(at check.Field, s *corev1.AzureFileVolumeSource) {
	check.Required(at.Child("secretName"), s.SecretName)
	check.Required(at.Child("shareName"), s.ShareName)
}

func azureFilePV(at check.Field, s *corev1.AzureFilePersistentVolumeSource) {
	azureFile(at, &corev1.AzureFileVolumeSource{SecretName: s.SecretName, ShareName: s.ShareName})
	check.Optional(at.Child("secretNamespace"), s.SecretNamespace, check.Required)
}

func azureDisk(at check.Field, s *corev1.AzureDiskVolumeSource) {
	check.Required(at.Child("diskName"), s.DiskName)
	check.Required(at.Child("diskURI"), s.DataDiskURI)
	check.OptionalEnum(at.Child("cachingMode"), s.CachingMode,
		corev1.AzureDataDiskCachingNone, corev1.AzureDataDiskCachingReadOnly, corev1.AzureDataDiskCachingReadWrite)
	if s.Kind == nil {
		return
	}
	check.Enum(at.Child("kind"), *s.Kind, corev1.AzureDedicatedBlobDisk, corev1.AzureManagedDisk, corev1.AzureSharedBlobDisk)
	prefix := "https://"
	if *s.Kind == corev1.AzureManagedDisk {
		prefix = "/subscriptions/"
	}
	if !strings.HasPrefix(s.DataDiskURI, prefix) {
		at.Child("diskURI").NotSupported(s.DataDiskURI, prefix+"...")
	}
}

func vsphere(at check.Field, s *corev1.VsphereVirtualDiskVolumeSource) {
	check.Required(at.Child("volumePath"), s.VolumePath)
}

func photon(at check.Field, s *corev1.PhotonPersistentDiskVolumeSource) {
	check.Required(at.Child("pdID"), s.PdID)
}
