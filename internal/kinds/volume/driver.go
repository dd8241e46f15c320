package volume

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/proa-run/proa/internal/kinds/check"
)

// The sources in this file are served by a driver that is installed on the node.

// DriverName checks the name of a CSI driver.
func DriverName(at check.Field, name string) {
	check.Required(at, name)
	check.MaxLength(at, name, 63)
	at.Problems(name, validation.IsDNS1123Subdomain(strings.ToLower(name)))
}

func csi(at check.Field, s *corev1.CSIVolumeSource) {
	DriverName(at.Child("driver"), s.Driver)
	if ref := s.NodePublishSecretRef; ref != nil && check.Required(at.Child("nodePublishSecretRef", "name"), ref.Name) {
		check.DNSSubdomain(at.Child("name"), ref.Name)
	}
}

func csiPV(at check.Field, s *corev1.CSIPersistentVolumeSource) {
	DriverName(at.Child("driver"), s.Driver)
	check.Required(at.Child("volumeHandle"), s.VolumeHandle)
	csiSecret(at.Child("controllerPublishSecretRef"), s.ControllerPublishSecretRef)
	csiSecret(at.Child("controllerExpandSecretRef"), s.ControllerExpandSecretRef)
	csiSecret(at.Child("nodePublishSecretRef"), s.NodePublishSecretRef)
	csiSecret(at.Child("nodeExpandSecretRef"), s.NodeExpandSecretRef)
}

func csiSecret(at check.Field, ref *corev1.SecretReference) {
	if ref != nil {
		check.RequiredAs(at.Child("name"), ref.Name, check.DNSSubdomain)
		check.RequiredAs(at.Child("namespace"), ref.Namespace, check.DNSLabel)
	}
}

func flex(at check.Field, s *corev1.FlexVolumeSource) {
	check.Required(at.Child("driver"), s.Driver)
	for key := range s.Options {
		domain, _, _ := strings.Cut("."+strings.ToLower(key), "/")
		if strings.HasSuffix(domain, ".kubernetes.io") || strings.HasSuffix(domain, ".k8s.io") {
			at.Child("options").Key(key).Invalid(key, "options under kubernetes.io and k8s.io are set by the node")
		}
	}
}

func flexPV(at check.Field, s *corev1.FlexPersistentVolumeSource) {
	flex(at, &corev1.FlexVolumeSource{Driver: s.Driver, Options: s.Options})
}
