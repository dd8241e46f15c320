package volume

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/kinds/check"
)

// The sources in this file are written by the node, from objects of the API.

func secret(at check.Field, s *corev1.SecretVolumeSource) {
	check.Required(at.Child("secretName"), s.SecretName)
	fileMode(at.Child("defaultMode"), s.DefaultMode)
	keysToPaths(at, s.Items)
}

func configMap(at check.Field, s *corev1.ConfigMapVolumeSource) {
	check.Required(at.Child("name"), s.Name)
	fileMode(at.Child("defaultMode"), s.DefaultMode)
	keysToPaths(at, s.Items)
}

func keysToPaths(source check.Field, items []corev1.KeyToPath) {
	for at, item := range check.Items(source.Child("items"), items) {
		check.Required(at.Child("key"), item.Key)
		filePath(at.Child("path"), item.Path)
		fileMode(at.Child("mode"), item.Mode)
	}
}

func downwardAPI(at check.Field, s *corev1.DownwardAPIVolumeSource) {
	fileMode(at.Child("defaultMode"), s.DefaultMode)
	downwardFiles(at, s.Items)
}

// downwardFiles reports at the source itself: the paths of these errors name no item.
func downwardFiles(at check.Field, files []corev1.DownwardAPIVolumeFile) {
	for _, file := range files {
		filePath(at.Child("path"), file.Path)
		fileMode(at.Child("mode"), file.Mode)
		switch {
		case file.FieldRef != nil:
			FieldRef(at.Child("fieldRef"), file.FieldRef,
				"metadata.annotations", "metadata.labels", "metadata.name", "metadata.namespace", "metadata.uid")
			if file.ResourceFieldRef != nil {
				at.Invalid(file.Path, "a file takes fieldRef or resourceFieldRef, not both")
			}
		case file.ResourceFieldRef != nil:
			at := at.Child("resourceFieldRef")
			if check.Required(at.Child("containerName"), file.ResourceFieldRef.ContainerName) {
				ResourceRef(at, file.ResourceFieldRef)
			} else {
				divisor(at, file.ResourceFieldRef)
			}
		default:
			at.Required("the file %q needs fieldRef or resourceFieldRef", file.Path)
		}
	}
}

func projected(at check.Field, s *corev1.ProjectedVolumeSource) {
	fileMode(at.Child("defaultMode"), s.DefaultMode)
	written := map[string]bool{}
	for sourceAt, source := range check.Pointers(at.Child("sources"), s.Sources) {
		projection(sourceAt, source)
		for _, path := range projectedPaths(source) {
			if path != "" && written[path] {
				at.Invalid(path, "two of the volume's files have this path")
			}
			written[path] = true
		}
		if token := source.ServiceAccountToken; token != nil {
			filePath(at.Child("path"), token.Path)
		}
	}
}

func projection(at check.Field, s *corev1.VolumeProjection) {
	if s.Secret != nil {
		check.Required(at.Child("secret", "name"), s.Secret.Name)
		keysToPaths(at.Child("secret"), s.Secret.Items)
	}
	if s.ConfigMap != nil {
		check.Required(at.Child("configMap", "name"), s.ConfigMap.Name)
		keysToPaths(at.Child("configMap"), s.ConfigMap.Items)
	}
	if s.DownwardAPI != nil {
		downwardFiles(at.Child("downwardAPI"), s.DownwardAPI.Items)
	}
	if s.ServiceAccountToken != nil {
		check.Optional(at.Child("serviceAccountToken", "expirationSeconds"), s.ServiceAccountToken.ExpirationSeconds, TokenLifetime)
	}
	if s.ClusterTrustBundle != nil {
		trustBundle(at.Child("clusterTrustBundle"), s.ClusterTrustBundle)
	}
	if s.PodCertificate != nil {
		podCertificate(at.Child("podCertificate"), s.PodCertificate)
	}
	if check.CountSet(s.Secret != nil, s.ConfigMap != nil, s.DownwardAPI != nil,
		s.ServiceAccountToken != nil, s.ClusterTrustBundle != nil, s.PodCertificate != nil) > 1 {
		at.Forbidden("an item holds one source; give each its own item")
	}
}

// projectedPaths returns the paths that two sources may not share. A token's is not among them.
func projectedPaths(s *corev1.VolumeProjection) []string {
	var paths []string
	if s.Secret != nil {
		paths = appendKeyPaths(paths, s.Secret.Items)
	}
	if s.ConfigMap != nil {
		paths = appendKeyPaths(paths, s.ConfigMap.Items)
	}
	if s.DownwardAPI != nil {
		paths = appendDownwardPaths(paths, s.DownwardAPI.Items)
	}
	if s.ClusterTrustBundle != nil {
		paths = append(paths, s.ClusterTrustBundle.Path)
	}
	if c := s.PodCertificate; c != nil {
		paths = append(paths, c.CredentialBundlePath, c.KeyPath, c.CertificateChainPath)
	}
	return paths
}

func appendKeyPaths(paths []string, items []corev1.KeyToPath) []string {
	for _, item := range items {
		paths = append(paths, item.Path)
	}
	return paths
}

func appendDownwardPaths(paths []string, files []corev1.DownwardAPIVolumeFile) []string {
	for _, file := range files {
		paths = append(paths, file.Path)
	}
	return paths
}

// TokenLifetime checks the seconds for which a service account's token is asked.
func TokenLifetime(at check.Field, seconds int64) bool { return check.Range(at, seconds, 600, 1<<32) }
