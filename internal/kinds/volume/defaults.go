package volume

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/kinds/check"
)

// Default fills in a pod's volume, and drops its alpha fields.
func Default(v *corev1.Volume) {
	if v.VolumeSource == (corev1.VolumeSource{}) {
		v.EmptyDir = &corev1.EmptyDirVolumeSource{}
	}
	if s := v.EmptyDir; s != nil {
		s.Mode = nil
	}
	if s := v.Image; s != nil && s.PullPolicy == "" {
		s.PullPolicy = DefaultPullPolicy(s.Reference)
	}
	if s := v.Ephemeral; s != nil && s.VolumeClaimTemplate != nil {
		DefaultClaimSpec(&s.VolumeClaimTemplate.Spec)
	}
	if s := v.ISCSI; s != nil {
		defaultISCSI(&s.ISCSIInterface)
	}
	if s := v.RBD; s != nil {
		defaultRBD(&s.RBDPool, &s.RadosUser, &s.Keyring)
	}
	if s := v.ScaleIO; s != nil {
		defaultScaleIO(&s.StorageMode, &s.FSType)
	}
	defaultHostPath(v.HostPath)
	defaultAzureDisk(v.AzureDisk)
	defaultFiles(&v.VolumeSource)
}

// DefaultPersistent fills in the source and the capacity of a persistent volume.
func DefaultPersistent(spec *corev1.PersistentVolumeSpec) {
	check.RoundResources(spec.Capacity)
	if s := spec.ISCSI; s != nil {
		defaultISCSI(&s.ISCSIInterface)
	}
	if s := spec.RBD; s != nil {
		defaultRBD(&s.RBDPool, &s.RadosUser, &s.Keyring)
	}
	if s := spec.ScaleIO; s != nil {
		defaultScaleIO(&s.StorageMode, &s.FSType)
	}
	defaultHostPath(spec.HostPath)
	defaultAzureDisk(spec.AzureDisk)
}

// DefaultClaim fills in a claim, and drops its alpha fields.
func DefaultClaim(claim *corev1.PersistentVolumeClaim) {
	DefaultClaimSpec(&claim.Spec)
	check.Fill(&claim.Status.Phase, corev1.ClaimPending)
	check.RoundResources(claim.Status.Capacity, claim.Status.AllocatedResources)
	claim.Status.HealthStatus = nil
}

// DefaultClaimSpec fills in what a claim asks for.
func DefaultClaimSpec(spec *corev1.PersistentVolumeClaimSpec) {
	check.Default(&spec.VolumeMode, corev1.PersistentVolumeFilesystem)
	check.RoundResources(spec.Resources.Limits, spec.Resources.Requests)
}

// DefaultFieldRef fills in a reference to a field of the pod, which may be nil.
func DefaultFieldRef(ref *corev1.ObjectFieldSelector) {
	if ref != nil {
		check.Fill(&ref.APIVersion, "v1")
	}
}

func defaultFiles(v *corev1.VolumeSource) {
	if s := v.Secret; s != nil {
		check.Default(&s.DefaultMode, corev1.SecretVolumeSourceDefaultMode)
		s.DefaultUser = nil
		dropOwners(s.Items)
	}
	if s := v.ConfigMap; s != nil {
		check.Default(&s.DefaultMode, corev1.ConfigMapVolumeSourceDefaultMode)
		s.DefaultUser = nil
		dropOwners(s.Items)
	}
	if s := v.DownwardAPI; s != nil {
		check.Default(&s.DefaultMode, corev1.DownwardAPIVolumeSourceDefaultMode)
		s.DefaultUser = nil
		defaultDownwardFiles(s.Items)
	}
	if s := v.Projected; s != nil {
		check.Default(&s.DefaultMode, corev1.ProjectedVolumeSourceDefaultMode)
		s.DefaultUser = nil
		check.NilIfEmpty(&s.Sources)
		for i := range s.Sources {
			defaultProjection(&s.Sources[i])
		}
	}
}

func defaultProjection(p *corev1.VolumeProjection) {
	if s := p.Secret; s != nil {
		dropOwners(s.Items)
	}
	if s := p.ConfigMap; s != nil {
		dropOwners(s.Items)
	}
	if s := p.DownwardAPI; s != nil {
		defaultDownwardFiles(s.Items)
	}
	if s := p.ServiceAccountToken; s != nil {
		check.Default(&s.ExpirationSeconds, 3600)
		s.User = nil
	}
	if s := p.ClusterTrustBundle; s != nil {
		s.User = nil
	}
	if s := p.PodCertificate; s != nil {
		s.User = nil
	}
}

func dropOwners(items []corev1.KeyToPath) {
	for i := range items {
		items[i].User = nil
	}
}

func defaultDownwardFiles(files []corev1.DownwardAPIVolumeFile) {
	for i := range files {
		DefaultFieldRef(files[i].FieldRef)
		files[i].User = nil
	}
}

func defaultHostPath(s *corev1.HostPathVolumeSource) {
	if s != nil {
		check.Default(&s.Type, corev1.HostPathUnset)
	}
}

func defaultAzureDisk(s *corev1.AzureDiskVolumeSource) {
	if s != nil {
		check.Default(&s.CachingMode, corev1.AzureDataDiskCachingReadWrite)
		check.Default(&s.FSType, "ext4")
		check.Default(&s.ReadOnly, false)
		check.Default(&s.Kind, corev1.AzureSharedBlobDisk)
	}
}

func defaultISCSI(iface *string) { check.Fill(iface, "default") }

func defaultRBD(pool, user, keyring *string) {
	check.Fill(pool, "rbd")
	check.Fill(user, "admin")
	check.Fill(keyring, "/etc/ceph/keyring")
}

func defaultScaleIO(mode, fsType *string) {
	check.Fill(mode, "ThinProvisioned")
	check.Fill(fsType, "xfs")
}
