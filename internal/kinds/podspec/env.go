package podspec

import (
	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/kinds/volume"
)

func envName(at check.Field, name string) bool {
	return at.Problems(name, validation.IsRelaxedEnvVarName(name))
}

func (v *validator) env(at check.Field, variables []corev1.EnvVar) {
	for at, variable := range check.Pointers(at, variables) {
		check.RequiredAs(at.Child("name"), variable.Name, envName)
		if variable.ValueFrom != nil {
			v.valueFrom(at.Child("valueFrom"), variable)
		}
	}
}

func (v *validator) valueFrom(at check.Field, variable *corev1.EnvVar) {
	from := variable.ValueFrom
	if from.FieldRef != nil {
		volume.FieldRef(at.Child("fieldRef"), from.FieldRef,
			"metadata.name", "metadata.namespace", "metadata.uid", "spec.nodeName", "spec.serviceAccountName",
			"status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs")
	}
	if from.ResourceFieldRef != nil {
		volume.ResourceRef(at.Child("resourceFieldRef"), from.ResourceFieldRef)
	}
	if ref := from.ConfigMapKeyRef; ref != nil {
		keyRef(at.Child("configMapKeyRef"), ref.Name, ref.Key)
	}
	if ref := from.SecretKeyRef; ref != nil {
		keyRef(at.Child("secretKeyRef"), ref.Name, ref.Key)
	}
	if from.FileKeyRef != nil {
		v.fileKeyRef(at.Child("fileKeyRef"), from.FileKeyRef)
	}
	sources := check.CountSet(from.FieldRef != nil, from.ResourceFieldRef != nil,
		from.ConfigMapKeyRef != nil, from.SecretKeyRef != nil, from.FileKeyRef != nil)
	if sources != 1 {
		at.Invalid(variable.Name, "needs exactly one of fieldRef, resourceFieldRef, configMapKeyRef, secretKeyRef and fileKeyRef")
	} else if variable.Value != "" {
		at.Invalid(variable.Name, "a variable takes value or valueFrom, not both")
	}
}

func keyRef(at check.Field, name, key string) {
	check.DNSSubdomain(at.Child("name"), name)
	check.RequiredAs(at.Child("key"), key, check.DataKey)
}

func (v *validator) fileKeyRef(at check.Field, ref *corev1.FileKeySelector) {
	check.RequiredAs(at.Child("key"), ref.Key, envName)
	check.RequiredAs(at.Child("path"), ref.Path, volume.NoBacksteps)
	nameAt := at.Child("volumeName")
	check.RequiredAs(nameAt, ref.VolumeName, check.DNSLabel)
	if source := v.volumes[ref.VolumeName]; source == nil {
		nameAt.NotFound(ref.VolumeName)
	} else if source.EmptyDir == nil {
		nameAt.Invalid(ref.VolumeName, "variables can only be read from an emptyDir volume")
	}
}

func envFrom(list check.Field, sources []corev1.EnvFromSource) {
	for at, source := range check.Items(list, sources) {
		check.IfSet(at.Child("prefix"), source.Prefix, envName)
		if ref := source.ConfigMapRef; ref != nil {
			check.RequiredAs(at.Child("configMapRef", "name"), ref.Name, envSourceName)
		}
		if ref := source.SecretRef; ref != nil {
			check.RequiredAs(at.Child("secretRef", "name"), ref.Name, envSourceName)
		}
		if (source.ConfigMapRef == nil) == (source.SecretRef == nil) {
			list.Invalid(source, "each item needs exactly one of configMapRef and secretRef")
		}
	}
}

// envSourceName is as lenient as a generateName: the name may end with a dash.
func envSourceName(at check.Field, name string) bool {
	return at.Problems(name, apivalidation.NameIsDNSSubdomain(name, true))
}
