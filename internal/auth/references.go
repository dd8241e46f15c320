package auth

import (
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/client"
)

// reference names an object that a pod uses.
type reference struct {
	resource string
	client.Key
}

// needs reports whether some pod on a node uses an object, itself or through a claim.
func needs(c client.Interface, node string, wanted reference) bool {
	claims, volumes := client.For[*corev1.PersistentVolumeClaim](c), client.For[*corev1.PersistentVolume](c)
	for _, pod := range client.For[*corev1.Pod](c).List(client.OnNode(node)) {
		// A node makes its mirror pods itself, so they entitle it to nothing.
		if _, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]; mirror {
			continue
		}
		for _, used := range referencesOf(pod) {
			if used == wanted {
				return true
			}
			if used.resource != "persistentvolumeclaims" {
				continue
			}
			claim, exists := claims.Get(used.Key)
			if !exists {
				continue
			}
			volume, exists := volumes.Get(client.Key{Name: claim.Spec.VolumeName})
			// Only the volume's side of a binding is out of a tenant's reach.
			if exists && volume.Spec.ClaimRef != nil && volume.Spec.ClaimRef.Namespace == claim.Namespace && volume.Spec.ClaimRef.Name == claim.Name &&
				slices.Contains(volumeReferences(volume, claim.Namespace), wanted) {
				return true
			}
		}
	}
	return false
}

// UsesObjects reports whether a pod refers to any object of the API.
func UsesObjects(pod *corev1.Pod) bool {
	return len(referencesOf(pod)) > 0 || len(pod.Spec.ResourceClaims) > 0 || slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.Projected != nil && slices.ContainsFunc(v.Projected.Sources, func(s corev1.VolumeProjection) bool { return s.DownwardAPI == nil })
	})
}

func referencesOf(pod *corev1.Pod) (used []reference) {
	add := func(resource, name string) {
		if name != "" {
			used = append(used, reference{resource, client.Key{Namespace: pod.Namespace, Name: name}})
		}
	}
	add("serviceaccounts", pod.Spec.ServiceAccountName)
	for _, secret := range pod.Spec.ImagePullSecrets {
		add("secrets", secret.Name)
	}
	for _, claim := range pod.Spec.ResourceClaims {
		add("resourceclaims", ptr.Deref(claim.ResourceClaimName, ""))
	}
	for _, claim := range pod.Status.ResourceClaimStatuses {
		add("resourceclaims", ptr.Deref(claim.ResourceClaimName, ""))
	}
	containers := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	for _, c := range pod.Spec.EphemeralContainers {
		containers = append(containers, corev1.Container(c.EphemeralContainerCommon))
	}
	for _, c := range containers {
		for _, source := range c.EnvFrom {
			add("secrets", ptr.Deref(source.SecretRef, corev1.SecretEnvSource{}).Name)
			add("configmaps", ptr.Deref(source.ConfigMapRef, corev1.ConfigMapEnvSource{}).Name)
		}
		for _, variable := range c.Env {
			if from := variable.ValueFrom; from != nil {
				add("secrets", ptr.Deref(from.SecretKeyRef, corev1.SecretKeySelector{}).Name)
				add("configmaps", ptr.Deref(from.ConfigMapKeyRef, corev1.ConfigMapKeySelector{}).Name)
			}
		}
	}
	for _, v := range pod.Spec.Volumes {
		add("secrets", ptr.Deref(v.Secret, corev1.SecretVolumeSource{}).SecretName)
		add("secrets", ptr.Deref(v.AzureFile, corev1.AzureFileVolumeSource{}).SecretName)
		add("configmaps", ptr.Deref(v.ConfigMap, corev1.ConfigMapVolumeSource{}).Name)
		add("persistentvolumeclaims", ptr.Deref(v.PersistentVolumeClaim, corev1.PersistentVolumeClaimVolumeSource{}).ClaimName)
		if v.Ephemeral != nil {
			add("persistentvolumeclaims", ephemeral.VolumeClaimName(pod, &v))
		}
		for _, source := range ptr.Deref(v.Projected, corev1.ProjectedVolumeSource{}).Sources {
			add("secrets", ptr.Deref(source.Secret, corev1.SecretProjection{}).Name)
			add("configmaps", ptr.Deref(source.ConfigMap, corev1.ConfigMapProjection{}).Name)
		}
		used = append(used, driverSecrets(v.VolumeSource, pod.Namespace)...)
	}
	return used
}

func volumeReferences(volume *corev1.PersistentVolume, namespace string) []reference {
	return append(driverSecrets(volume.Spec.PersistentVolumeSource, namespace), reference{"persistentvolumes", client.Key{Name: volume.Name}})
}

// driverSecrets finds the Secrets with which a node mounts a volume. A dozen drivers each have a
// type of their own for the same few fields.
func driverSecrets(source any, namespace string) (secrets []reference) {
	for _, driver := range reflect.ValueOf(source).Fields() {
		if driver.IsNil() {
			continue
		}
		for _, name := range []string{"SecretRef", "NodePublishSecretRef", "NodeStageSecretRef", "NodeExpandSecretRef"} {
			field := driver.Elem().FieldByName(name)
			if !field.IsValid() || field.IsNil() {
				continue
			}
			key := client.Key{Namespace: namespace, Name: field.Elem().FieldByName("Name").String()}
			if ref, ok := field.Interface().(*corev1.SecretReference); ok && ref.Namespace != "" {
				key.Namespace = ref.Namespace
			}
			secrets = append(secrets, reference{"secrets", key})
		}
	}
	return secrets
}
