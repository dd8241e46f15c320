package volume

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/kinds/check"
)

func trustBundle(at check.Field, s *corev1.ClusterTrustBundleProjection) {
	filePath(at.Child("path"), s.Path)
	switch {
	case s.Name != nil && s.SignerName != nil:
		at.Invalid(*s.Name, "takes name or signerName, not both")
	case s.Name != nil:
		// A signer's bundles are named SIGNER:NAME, with colons for the signer's slashes.
		check.Required(at.Child("name"), *s.Name)
		check.DNSSubdomain(at.Child("name"), (*s.Name)[strings.LastIndex(*s.Name, ":")+1:])
		if s.LabelSelector != nil {
			at.Child("labelSelector").Invalid(s.LabelSelector, "selects among a signer's bundles, so it needs signerName instead of name")
		}
	case s.SignerName != nil:
		check.SignerName(at.Child("signerName"), *s.SignerName)
		check.LabelSelector(at.Child("labelSelector"), s.LabelSelector)
	default:
		at.Required("needs name or signerName")
	}
}

func podCertificate(at check.Field, s *corev1.PodCertificateProjection) {
	const hour, day = 3600, 86400
	check.SignerName(at.Child("signerName"), s.SignerName)
	check.Enum(at.Child("keyType"), s.KeyType, "RSA3072", "RSA4096", "ECDSAP256", "ECDSAP384", "ECDSAP521", "ED25519")
	if s.MaxExpirationSeconds != nil {
		check.Range(at.Child("maxExpirationSeconds"), *s.MaxExpirationSeconds, hour, 91*day)
	}
	optionalPath := func(name, path string) {
		if path != "" {
			filePath(at.Child(name), path)
		}
	}
	optionalPath("credentialBundlePath", s.CredentialBundlePath)
	optionalPath("keyPath", s.KeyPath)
	optionalPath("certificateChainPath", s.CertificateChainPath)
	if s.CredentialBundlePath+s.KeyPath+s.CertificateChainPath == "" {
		at.Required("needs credentialBundlePath, keyPath or certificateChainPath")
	}
	check.Annotations(at.Child("userAnnotations"), s.UserAnnotations)
	for key := range s.UserAnnotations {
		if !strings.Contains(key, "/") {
			at.Child("userAnnotations").Invalid(key, "a key needs a domain, as in example.com/%s", key)
		}
	}
}
