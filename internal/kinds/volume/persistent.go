package volume

import (
	"path"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds/check"
)

// ValidatePersistent checks the spec of the named persistent volume.
func ValidatePersistent(at check.Field, spec *corev1.PersistentVolumeSpec, name string) {
	persistentSource(at, spec, name)
	capacity(at.Child("capacity"), spec.Capacity)
	if policy := spec.PersistentVolumeReclaimPolicy; policy != "" {
		check.Enum(at.Child("persistentVolumeReclaimPolicy"), policy,
			corev1.PersistentVolumeReclaimDelete, corev1.PersistentVolumeReclaimRecycle, corev1.PersistentVolumeReclaimRetain)
	}
	if affinity := spec.NodeAffinity; affinity != nil && check.Required(at.Child("nodeAffinity", "required"), affinity.Required) {
		check.NodeSelector(at.Child("nodeAffinity", "required"), affinity.Required)
	}
	check.IfSet(at.Child("storageClassName"), spec.StorageClassName, check.DNSSubdomain)
	volumeMode(at.Child("volumeMode"), spec.VolumeMode)
	if class := spec.VolumeAttributesClassName; class != nil {
		check.RequiredAs(at.Child("volumeAttributesClassName"), *class, check.DNSSubdomain)
		if spec.CSI == nil {
			at.Child("csi").Required("only a CSI volume can have a volumeAttributesClassName")
		}
	}
}

// ValidateInline checks a spec that stands for a pod's own volume, with no object behind it.
func ValidateInline(at check.Field, spec *corev1.PersistentVolumeSpec) {
	persistentSource(at, spec, "")
	check.Required(at.Child("csi"), spec.CSI)
	policy := spec.PersistentVolumeReclaimPolicy
	check.Unset(at, "an inline volume leaves this at its default", []check.Setting{
		{Name: "claimRef", Set: spec.ClaimRef != nil},
		{Name: "capacity", Set: len(spec.Capacity) > 0},
		{Name: "persistentVolumeReclaimPolicy", Set: policy != "" && policy != corev1.PersistentVolumeReclaimRetain},
		{Name: "nodeAffinity", Set: spec.NodeAffinity != nil},
		{Name: "storageClassName", Set: spec.StorageClassName != ""},
		{Name: "volumeMode", Set: ptr.Deref(spec.VolumeMode, corev1.PersistentVolumeFilesystem) != corev1.PersistentVolumeFilesystem},
	})
}

func capacity(at check.Field, amounts corev1.ResourceList) {
	if len(amounts) == 0 {
		at.Required("a volume needs a size, in capacity.storage")
	}
	if _, ok := amounts[corev1.ResourceStorage]; !ok || len(amounts) > 1 {
		at.NotSupported(amounts, string(corev1.ResourceStorage))
	}
	for name, amount := range amounts {
		check.PositiveQuantity(at.Key(string(name)), amount)
	}
}

func persistentSource(at check.Field, s *corev1.PersistentVolumeSpec, name string) {
	accessModes(at.Child("accessModes"), s.AccessModes)
	if s.HostPath != nil && path.Clean(s.HostPath.Path) == "/" && s.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRecycle {
		at.Child("persistentVolumeReclaimPolicy").Forbidden("recycling this volume would erase the node's root directory")
	}

	u := &check.Union{At: at, Of: "volume source"}
	check.Member(u, "hostPath", s.HostPath, hostPath)
	check.MemberAs(u, "persistentDisk", "gcePersistentDisk", s.GCEPersistentDisk, gceDisk)
	check.Member(u, "awsElasticBlockStore", s.AWSElasticBlockStore, awsDisk)
	check.Member(u, "glusterfs", s.Glusterfs, glusterfsPV)
	check.Member(u, "flocker", s.Flocker, flocker)
	check.Member(u, "nfs", s.NFS, nfs)
	check.Member(u, "rbd", s.RBD, rbdPV)
	check.Member(u, "quobyte", s.Quobyte, quobyte)
	check.MemberAs(u, "cephfs", "cephFS", s.CephFS, cephFSPV)
	if check.Member(u, "iscsi", s.ISCSI, iscsiPV) && s.ISCSI.InitiatorName != nil {
		iscsiInterface(at.Child("iscsi", "targetportal"), name, s.ISCSI.TargetPortal)
	}
	check.Member(u, "cinder", s.Cinder, cinderPV)
	check.Member(u, "fc", s.FC, fibreChannel)
	if s.FlexVolume != nil {
		// It alone is accepted beside one of the sources above.
		u = &check.Union{At: at, Of: u.Of}
		check.Member(u, "flexVolume", s.FlexVolume, flexPV)
	}
	check.Member(u, "azureFile", s.AzureFile, azureFilePV)
	check.Member(u, "vsphereVolume", s.VsphereVolume, vsphere)
	check.Member(u, "photonPersistentDisk", s.PhotonPersistentDisk, photon)
	check.Member(u, "portworxVolume", s.PortworxVolume, portworx)
	check.Member(u, "azureDisk", s.AzureDisk, azureDisk)
	check.Member(u, "scaleIO", s.ScaleIO, scaleIOPV)
	if check.Member(u, "local", s.Local, local) && s.NodeAffinity == nil {
		at.Child("nodeAffinity").Required("a local volume must say which node it is on")
	}
	check.Member(u, "storageos", s.StorageOS, storageOSPV)
	check.Member(u, "csi", s.CSI, csiPV)
	u.Done()
}
