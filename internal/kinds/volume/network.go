package volume

import (
	"net"
	"regexp"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/kinds/check"
)

// The sources in this file are storage servers. Where a persistent volume has a type of its own
// for one, the function with the suffix PV checks it.

func nfs(at check.Field, s *corev1.NFSVolumeSource) {
	check.Required(at.Child("server"), s.Server)
	check.Required(at.Child("path"), s.Path)
	if !strings.HasPrefix(s.Path, "/") {
		at.Child("path").Invalid(s.Path, `an exported path starts with "/"`)
	}
}

var iscsiNames = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(iqn\.\d{4}-\d{2}\.[[:alnum:].-]+:[^\s,;*&$|]+|eui.[[:alnum:]]{16}|naa.[[:alnum:]]{32})$`)
})

func iscsiName(at check.Field, name string) bool {
	valid := iscsiNames().MatchString(name)
	if !valid {
		at.Invalid(name, "must look like iqn.2001-04.com.example:disk, eui.16_HEX_DIGITS or naa.32_HEX_DIGITS")
	}
	return valid
}

func iscsi(at check.Field, s *corev1.ISCSIVolumeSource) {
	check.Required(at.Child("targetPortal"), s.TargetPortal)
	check.RequiredAs(at.Child("iqn"), s.IQN, iscsiName)
	check.Range(at.Child("lun"), s.Lun, 0, 255)
	if (s.DiscoveryCHAPAuth || s.SessionCHAPAuth) && s.SecretRef == nil {
		at.Child("secretRef").Required("CHAP needs a secret")
	}
	check.Optional(at.Child("initiatorname"), s.InitiatorName, iscsiName)
}

func iscsiPV(at check.Field, s *corev1.ISCSIPersistentVolumeSource) {
	inline := corev1.ISCSIVolumeSource{TargetPortal: s.TargetPortal, IQN: s.IQN, Lun: s.Lun,
		DiscoveryCHAPAuth: s.DiscoveryCHAPAuth, SessionCHAPAuth: s.SessionCHAPAuth, InitiatorName: s.InitiatorName}
	if s.SecretRef != nil {
		inline.SecretRef = &corev1.LocalObjectReference{Name: s.SecretRef.Name}
	}
	iscsi(at, &inline)
	secretName(at, inline.SecretRef)
}

// iscsiInterface checks the name of the interface that a volume with its own initiator gets.
func iscsiInterface(at check.Field, volume, portal string) {
	if name := volume + ":" + portal; len(name) > 64 {
		at.Invalid(name, "with an initiatorName, VOLUME:PORTAL can have at most 64 characters")
	}
}

func fibreChannel(at check.Field, s *corev1.FCVolumeSource) {
	if len(s.TargetWWNs) == 0 {
		if len(s.WWIDs) == 0 {
			at.Child("targetWWNs").Required("needs targetWWNs or wwids")
		}
		return
	}
	if len(s.WWIDs) > 0 {
		at.Child("targetWWNs").Invalid(s.TargetWWNs, "takes targetWWNs or wwids, not both")
	}
	if check.Required(at.Child("lun"), s.Lun) {
		check.Range(at.Child("lun"), *s.Lun, 0, 255)
	}
}

func glusterfs(at check.Field, s *corev1.GlusterfsVolumeSource) {
	check.Required(at.Child("endpoints"), s.EndpointsName)
	check.Required(at.Child("path"), s.Path)
}

func glusterfsPV(at check.Field, s *corev1.GlusterfsPersistentVolumeSource) {
	glusterfs(at, &corev1.GlusterfsVolumeSource{EndpointsName: s.EndpointsName, Path: s.Path})
	check.Optional(at.Child("endpointsNamespace"), s.EndpointsNamespace, check.DNSLabel)
}

func flocker(at check.Field, s *corev1.FlockerVolumeSource) {
	switch check.CountSet(s.DatasetName != "", s.DatasetUUID != "") {
	case 0:
		at.Required("needs datasetName or datasetUUID")
	case 2:
		at.Invalid(s.DatasetName, "takes datasetName or datasetUUID, not both")
	}
	if strings.Contains(s.DatasetName, "/") {
		at.Child("datasetName").Invalid(s.DatasetName, `cannot have a "/"`)
	}
}

func rbd(at check.Field, s *corev1.RBDVolumeSource) {
	check.NotEmpty(at.Child("monitors"), s.CephMonitors)
	check.Required(at.Child("image"), s.RBDImage)
}

func rbdPV(at check.Field, s *corev1.RBDPersistentVolumeSource) {
	rbd(at, &corev1.RBDVolumeSource{CephMonitors: s.CephMonitors, RBDImage: s.RBDImage})
}

func cephFS(at check.Field, s *corev1.CephFSVolumeSource) {
	check.NotEmpty(at.Child("monitors"), s.Monitors)
}

func cephFSPV(at check.Field, s *corev1.CephFSPersistentVolumeSource) {
	check.NotEmpty(at.Child("monitors"), s.Monitors)
}

func quobyte(at check.Field, s *corev1.QuobyteVolumeSource) {
	check.Required(at.Child("volume"), s.Volume)
	if !check.Required(at.Child("registry"), s.Registry) {
		return
	}
	if len(s.Tenant) > 64 {
		at.Child("tenant").Required("needs a UUID of at most 64 characters")
		return
	}
	for address := range strings.SplitSeq(s.Registry, ",") {
		if _, _, err := net.SplitHostPort(address); err != nil {
			at.Child("registry").Invalid(address, "each registry is HOST:PORT")
		}
	}
}

func portworx(at check.Field, s *corev1.PortworxVolumeSource) {
	check.Required(at.Child("volumeID"), s.VolumeID)
}

func scaleIO(at check.Field, s *corev1.ScaleIOVolumeSource) {
	check.Required(at.Child("gateway"), s.Gateway)
	check.Required(at.Child("system"), s.System)
	check.Required(at.Child("volumeName"), s.VolumeName)
}

func scaleIOPV(at check.Field, s *corev1.ScaleIOPersistentVolumeSource) {
	scaleIO(at, &corev1.ScaleIOVolumeSource{Gateway: s.Gateway, System: s.System, VolumeName: s.VolumeName})
}

func storageOS(at check.Field, s *corev1.StorageOSVolumeSource) {
	check.RequiredAs(at.Child("volumeName"), s.VolumeName, check.DNSLabel)
	check.IfSet(at.Child("volumeNamespace"), s.VolumeNamespace, check.DNSLabel)
	secretName(at, s.SecretRef)
}

func storageOSPV(at check.Field, s *corev1.StorageOSPersistentVolumeSource) {
	storageOS(at, &corev1.StorageOSVolumeSource{VolumeName: s.VolumeName, VolumeNamespace: s.VolumeNamespace})
	if s.SecretRef != nil {
		secretAddress(at, s.SecretRef.Namespace, s.SecretRef.Name)
	}
}

func secretName(source check.Field, ref *corev1.LocalObjectReference) {
	if ref != nil {
		check.Required(source.Child("secretRef", "name"), ref.Name)
	}
}

func secretAddress(source check.Field, namespace, name string) {
	check.Required(source.Child("secretRef", "name"), name)
	check.Required(source.Child("secretRef", "namespace"), namespace)
}
