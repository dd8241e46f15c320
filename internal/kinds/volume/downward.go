package volume

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/kinds/check"
)

// podFields are the fields of a pod that a reference can name somewhere. Naming one where it
// is not offered is another type of error than naming an unknown one.
var podFields = []string{
	"metadata.annotations", "metadata.labels", "metadata.name", "metadata.namespace", "metadata.uid",
	"spec.nodeName", "spec.restartPolicy", "spec.schedulerName", "spec.serviceAccountName",
	"status.hostIP", "status.hostIPs", "status.phase", "status.podIP", "status.podIPs",
}

// FieldRef checks a reference to a field of the pod: one label, one annotation, or one of those
// offered.
func FieldRef(at check.Field, ref *corev1.ObjectFieldSelector, offered ...string) {
	pathAt, path := at.Child("fieldPath"), ref.FieldPath
	if !check.Required(at.Child("apiVersion"), ref.APIVersion) || !check.Required(pathAt, path) {
		return
	}
	if path == "spec.host" {
		path = "spec.nodeName"
	}
	inner, closed := strings.CutSuffix(path, "']")
	base, key, _ := strings.Cut(inner, "['")
	keyed := closed && base != inner
	switch {
	case ref.APIVersion != "v1":
		pathAt.Invalid(path, `a pod's fields have the apiVersion "v1", not %q`, ref.APIVersion)
	case keyed && base == "metadata.labels":
		check.QualifiedName(at, key)
	case keyed && base == "metadata.annotations":
		check.QualifiedName(at, strings.ToLower(key))
	case !slices.Contains(podFields, path):
		pathAt.Invalid(path, "must be metadata.labels['KEY'], metadata.annotations['KEY'] or one of %s", strings.Join(offered, ", "))
	default:
		check.Enum(pathAt, path, offered...)
	}
}

// ResourceRef checks a reference to a container's request or limit.
func ResourceRef(at check.Field, ref *corev1.ResourceFieldSelector) {
	if !check.IsHugePages(referencedResource(ref)) {
		check.RequiredEnum(at.Child("resource"), ref.Resource,
			"limits.cpu", "limits.ephemeral-storage", "limits.memory",
			"requests.cpu", "requests.ephemeral-storage", "requests.memory")
	}
	divisor(at, ref)
}

func divisor(at check.Field, ref *corev1.ResourceFieldSelector) {
	var units []string
	switch name := referencedResource(ref); {
	case name == corev1.ResourceCPU:
		units = []string{"1m", "1"}
	case name == corev1.ResourceMemory, name == corev1.ResourceEphemeralStorage, check.IsHugePages(name):
		units = []string{"1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei"}
	}
	// String remembers its result, so it is asked of a copy.
	if unit := ref.Divisor; units != nil && !unit.IsZero() && !slices.Contains(units, unit.String()) {
		at.Child("divisor").Invalid(unit.String(), "%s can be divided by %s", ref.Resource, strings.Join(units, ", "))
	}
}

// referencedResource returns the resource that ref names a request or a limit of, if any.
func referencedResource(ref *corev1.ResourceFieldSelector) corev1.ResourceName {
	side, name, _ := strings.Cut(ref.Resource, ".")
	if side != "limits" && side != "requests" {
		return ""
	}
	return corev1.ResourceName(name)
}
