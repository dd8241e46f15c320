package diagnose

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/explain/reader"
	"github.com/proa-run/proa/internal/screen"
)

// keyList is what a Secret or a ConfigMap holds. If that cannot be read, it is neither known nor missing.
type keyList struct {
	keys           []string
	known, missing bool
}

func (e *exam) keysOf(ref Ref) keyList {
	if _, asked := e.keys[ref]; !asked {
		resource := map[string]client.Resource{"Secret": reader.Secrets, "ConfigMap": reader.ConfigMaps}[ref.Kind]
		keys, err := e.reader.Keys(e.ctx, resource, client.Key{Namespace: ref.Namespace, Name: ref.Name})
		if e.keys[ref] = (keyList{keys, err == nil, apierrors.IsNotFound(err)}); !e.keys[ref].missing {
			e.note(err, "get", resource.Resource, ref.Namespace)
		}
	}
	return e.keys[ref]
}

// need returns the fault of a Secret or a ConfigMap that does not exist, or lacks one of some keys.
func (e *exam) need(ref Ref, keys ...string) *Cause {
	has := e.keysOf(ref)
	switch {
	case has.missing && ref.Kind == "Secret":
		return absent[*corev1.Secret](e, ref.Namespace, ref.Name)
	case has.missing:
		return absent[*corev1.ConfigMap](e, ref.Namespace, ref.Name)
	}
	for _, key := range keys {
		if has.known && !slices.Contains(has.keys, key) {
			hint := "Its keys are: " + cmp.Or(screen.Some(has.keys), "none") + "."
			if near := screen.Closest(key, has.keys); near != "" {
				hint = "It has the key " + near + "."
			}
			return fault("MissingKey", ref, "has no key %s", key).quoting(hint).then("Add the key, or name one that it has.")
		}
	}
	return nil
}

// references returns the faults of the Secrets and ConfigMaps that a pod cannot start without.
func (e *exam) references(pod *corev1.Pod) (causes []*Cause) {
	need := func(kind, name string, optional *bool, items ...corev1.KeyToPath) {
		var keys []string
		for _, item := range items {
			keys = append(keys, item.Key)
		}
		if !ptr.Deref(optional, false) {
			causes = append(causes, alone(e.need(Ref{Kind: kind, Namespace: pod.Namespace, Name: name}, keys...))...)
		}
	}
	for _, v := range pod.Spec.Volumes {
		if s := v.ConfigMap; s != nil {
			need("ConfigMap", s.Name, s.Optional, s.Items...)
		}
		if s := v.Secret; s != nil {
			need("Secret", s.SecretName, s.Optional, s.Items...)
		}
		for _, source := range ptr.Deref(v.Projected, corev1.ProjectedVolumeSource{}).Sources {
			// Every pod has that one, from a controller.
			if s := source.ConfigMap; s != nil && s.Name != "kube-root-ca.crt" {
				need("ConfigMap", s.Name, s.Optional, s.Items...)
			}
			if s := source.Secret; s != nil {
				need("Secret", s.Name, s.Optional, s.Items...)
			}
		}
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, from := range container.EnvFrom {
			if s := from.ConfigMapRef; s != nil {
				need("ConfigMap", s.Name, s.Optional)
			}
			if s := from.SecretRef; s != nil {
				need("Secret", s.Name, s.Optional)
			}
		}
		for _, variable := range container.Env {
			from := ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{})
			if s := from.ConfigMapKeyRef; s != nil {
				need("ConfigMap", s.Name, s.Optional, corev1.KeyToPath{Key: s.Key})
			}
			if s := from.SecretKeyRef; s != nil {
				need("Secret", s.Name, s.Optional, corev1.KeyToPath{Key: s.Key})
			}
		}
	}
	return causes
}
