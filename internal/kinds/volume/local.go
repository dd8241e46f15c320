package volume

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/kinds/check"
)

// The sources in this file are directories on the node.

func emptyDir(at check.Field, s *corev1.EmptyDirVolumeSource) {
	if s.SizeLimit != nil && s.SizeLimit.Sign() < 0 {
		at.Child("sizeLimit").Forbidden("cannot be negative")
	}
}

func hostPath(at check.Field, s *corev1.HostPathVolumeSource) {
	if !check.Required(at.Child("path"), s.Path) {
		return
	}
	NoBacksteps(at.Child("path"), s.Path)
	check.OptionalEnum(at.Child("type"), s.Type, corev1.HostPathUnset,
		corev1.HostPathBlockDev, corev1.HostPathCharDev, corev1.HostPathDirectory, corev1.HostPathDirectoryOrCreate,
		corev1.HostPathFile, corev1.HostPathFileOrCreate, corev1.HostPathSocket)
}

func local(at check.Field, s *corev1.LocalVolumeSource) {
	check.RequiredAs(at.Child("path"), s.Path, NoBacksteps)
}

func gitRepo(at check.Field, s *corev1.GitRepoVolumeSource) {
	check.Required(at.Child("repository"), s.Repository)
	RelativePath(at.Child("directory"), s.Directory)
}

func image(at check.Field, s *corev1.ImageVolumeSource) {
	PullPolicy(at.Child("pullPolicy"), s.PullPolicy)
}
