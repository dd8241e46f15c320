// Package volume holds the defaults and the validation of where data comes from: the volumes of
// a pod, and the specs of persistent volumes and of claims on them, which several kinds embed.
package volume

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/proa-run/proa/internal/kinds/check"
)

// Sources are a pod's valid volumes, by name.
type Sources map[string]*corev1.VolumeSource

// Validate checks the volumes of a pod, and returns those that passed. For a template, which
// names no pod yet, podName is empty.
func Validate(at check.Field, volumes []corev1.Volume, podName string) Sources {
	if len(volumes) == 0 {
		return nil
	}
	valid := make(Sources, len(volumes))
	for at, v := range check.Pointers(at, volumes) {
		if at.Passes(func() {
			validateSource(at, v, podName)
			check.RequiredAs(at.Child("name"), v.Name, check.DNSLabel)
			if valid[v.Name] != nil {
				at.Child("name").Duplicate(v.Name)
			}
		}) {
			valid[v.Name] = &v.VolumeSource
		}
	}
	if podName != "" {
		validateOwnClaims(at, volumes, podName)
	}
	return valid
}

func validateSource(at check.Field, v *corev1.Volume, podName string) {
	u := &check.Union{At: at, Of: "volume source"}
	check.Member(u, "emptyDir", v.EmptyDir, emptyDir)
	check.Member(u, "hostPath", v.HostPath, hostPath)
	check.Member(u, "gitRepo", v.GitRepo, gitRepo)
	check.MemberAs(u, "persistentDisk", "gcePersistentDisk", v.GCEPersistentDisk, gceDisk)
	check.Member(u, "awsElasticBlockStore", v.AWSElasticBlockStore, awsDisk)
	check.Member(u, "secret", v.Secret, secret)
	check.Member(u, "nfs", v.NFS, nfs)
	check.Member(u, "iscsi", v.ISCSI, iscsi)
	if v.ISCSI != nil && v.ISCSI.InitiatorName != nil {
		iscsiInterface(at.Child("name"), v.Name, v.ISCSI.TargetPortal)
	}
	check.Member(u, "glusterfs", v.Glusterfs, glusterfs)
	check.Member(u, "flocker", v.Flocker, flocker)
	check.Member(u, "persistentVolumeClaim", v.PersistentVolumeClaim, claimReference)
	check.Member(u, "rbd", v.RBD, rbd)
	check.Member(u, "cinder", v.Cinder, cinder)
	check.MemberAs(u, "cephfs", "cephFS", v.CephFS, cephFS)
	check.Member(u, "quobyte", v.Quobyte, quobyte)
	check.MemberAs(u, "downwardAPI", "downwarAPI", v.DownwardAPI, downwardAPI)
	check.Member(u, "fc", v.FC, fibreChannel)
	check.Member(u, "flexVolume", v.FlexVolume, flex)
	check.Member(u, "configMap", v.ConfigMap, configMap)
	check.Member(u, "azureFile", v.AzureFile, azureFile)
	check.Member(u, "vsphereVolume", v.VsphereVolume, vsphere)
	check.Member(u, "photonPersistentDisk", v.PhotonPersistentDisk, photon)
	check.Member(u, "portworxVolume", v.PortworxVolume, portworx)
	check.Member(u, "azureDisk", v.AzureDisk, azureDisk)
	check.Member(u, "storageos", v.StorageOS, storageOS)
	check.Member(u, "projected", v.Projected, projected)
	check.Member(u, "scaleIO", v.ScaleIO, scaleIO)
	check.Member(u, "csi", v.CSI, csi)
	if check.Member(u, "ephemeral", v.Ephemeral, ephemeral) && podName != "" && v.Name != "" {
		claim := podName + "-" + v.Name
		for _, problem := range validation.IsDNS1123Subdomain(claim) {
			at.Child("name").Invalid(v.Name, "the volume's claim would be named %q: %s", claim, problem)
		}
	}
	if check.Member(u, "image", v.Image, image) && podName != "" {
		check.Required(at.Child("image", "reference"), v.Image.Reference)
	}
	u.Done()
}

// validateOwnClaims refuses a volume that names the claim made for one of the same pod's
// ephemeral volumes.
func validateOwnClaims(at check.Field, volumes []corev1.Volume, podName string) {
	own := map[string]bool{}
	for i := range volumes {
		if volumes[i].Ephemeral != nil {
			own[podName+"-"+volumes[i].Name] = true
		}
	}
	for at, v := range check.Pointers(at, volumes) {
		if ref := v.PersistentVolumeClaim; ref != nil && own[ref.ClaimName] {
			at.Child("persistentVolumeClaim", "claimName").Invalid(ref.ClaimName,
				"that claim belongs to an ephemeral volume of this pod; mount that volume instead")
		}
	}
}

func claimReference(at check.Field, s *corev1.PersistentVolumeClaimVolumeSource) {
	check.Required(at.Child("claimName"), s.ClaimName)
}
