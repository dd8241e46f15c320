package volume

import (
	"path"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/kinds/check"
)

// Warn remarks on a pod's valid volume.
func Warn(at check.Field, v *corev1.Volume) {
	switch {
	case v.EmptyDir != nil, v.HostPath != nil, v.PersistentVolumeClaim != nil:
	case v.Secret != nil:
		warnOverlaps(at, appendKeyPaths(nil, v.Secret.Items))
	case v.ConfigMap != nil:
		warnOverlaps(at, appendKeyPaths(nil, v.ConfigMap.Items))
	case v.DownwardAPI != nil:
		warnOverlaps(at, appendDownwardPaths(nil, v.DownwardAPI.Items))
	case v.Projected != nil:
		warnProjected(at, v.Projected)
	case v.Ephemeral != nil:
		if template := v.Ephemeral.VolumeClaimTemplate; template != nil {
			WarnClaim(at.Child("ephemeral", "volumeClaimTemplate", "spec"), &template.Spec)
		}
	default:
		warnNotMounted(at, &v.VolumeSource)
	}
}

// WarnPersistent remarks on the spec of a valid persistent volume.
func WarnPersistent(at check.Field, spec *corev1.PersistentVolumeSpec) {
	if spec.HostPath == nil && spec.Local == nil {
		warnNotMounted(at, &spec.PersistentVolumeSource)
	}
	if spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRecycle {
		at.Child("persistentVolumeReclaimPolicy").Warn("Recycle is deprecated; provision volumes from a storage class instead")
	}
}

// WarnClaim remarks on the spec of a valid claim.
func WarnClaim(at check.Field, spec *corev1.PersistentVolumeClaimSpec) {
	WarnFractionalBytes(at.Child("resources", "requests"), spec.Resources.Requests, corev1.ResourceStorage)
	WarnFractionalBytes(at.Child("resources", "limits"), spec.Resources.Limits, corev1.ResourceStorage)
}

// WarnFractionalBytes remarks on amounts such as "100m", which were usually meant as "100M".
func WarnFractionalBytes(at check.Field, amounts corev1.ResourceList, names ...corev1.ResourceName) {
	for _, name := range names {
		if amount, ok := amounts[name]; ok && amount.MilliValue()%1000 != 0 {
			at.Key(string(name)).Warn("%s is not a whole number of bytes; \"m\" means thousandths, and \"Mi\" mebibytes", new(amount))
		}
	}
}

// warnNotMounted remarks on the member of a union of sources that is set.
func warnNotMounted(at check.Field, sources any) {
	for member, value := range reflect.ValueOf(sources).Elem().Fields() {
		if !value.IsNil() {
			name, _, _ := strings.Cut(member.Tag.Get("json"), ",")
			at.Child(name).Warn("proa's nodes cannot mount this type of volume")
		}
	}
}

func warnProjected(volume check.Field, s *corev1.ProjectedVolumeSource) {
	var paths []string
	for at, source := range check.Pointers(volume.Child("projected", "sources"), s.Sources) {
		paths = append(paths, projectedPaths(source)...)
		switch {
		case source.ServiceAccountToken != nil:
			paths = append(paths, source.ServiceAccountToken.Path)
		case source.ClusterTrustBundle != nil, source.PodCertificate != nil:
			at.Warn("proa's nodes do not write trust bundles or pod certificates")
		case *source == corev1.VolumeProjection{}:
			at.Warn("names no source")
		}
	}
	warnOverlaps(volume, paths)
}

// warnOverlaps remarks on files that have the same path, or of which one is another's directory.
func warnOverlaps(at check.Field, paths []string) {
	if len(paths) < 2 {
		return
	}
	// With a slash at its end, a path sorts right before those below it.
	for i := range paths {
		paths[i] = path.Clean(paths[i]) + "/"
	}
	slices.Sort(paths)
	for i, next := range paths[1:] {
		if paths[i] != "./" && strings.HasPrefix(next, paths[i]) {
			at.Warn("the files %q and %q overlap, so one of them is lost", path.Clean(paths[i]), path.Clean(next))
		}
	}
}
