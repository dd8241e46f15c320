package admission

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilrand "k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/registry"
)

const (
	defaultAccount = "default"
	// accountWait is how long a pod in a new namespace waits for the default account to be made.
	accountWait = 2 * time.Second

	tokenVolumePrefix = "kube-api-access-"
	tokenPath         = "/var/run/secrets/kubernetes.io/serviceaccount"
	// tokenSeconds is upstream's odd hour, by which a server knows an injected token.
	tokenSeconds = 3607
)

// serviceAccount gives a pod its account, with the account's token and pull secrets.
func serviceAccount(c client.Interface) registry.Plugin {
	accounts := client.For[*corev1.ServiceAccount](c)
	return registry.Plugin{Name: "ServiceAccount", Mutate: onCreate(func(ctx context.Context, w *registry.Write, pod *corev1.Pod) error {
		if _, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]; mirror {
			return checkMirrorPod(w, pod)
		}
		pod.Spec.ServiceAccountName = cmp.Or(pod.Spec.ServiceAccountName, defaultAccount)
		account, err := findAccount(ctx, accounts, client.Key{Namespace: pod.Namespace, Name: pod.Spec.ServiceAccountName})
		if apierrors.IsNotFound(err) {
			return forbid(w, "error looking up service account %s/%s: %v", pod.Namespace, pod.Spec.ServiceAccountName, err)
		}
		if err != nil {
			return err
		}
		if ptr.Deref(cmp.Or(pod.Spec.AutomountServiceAccountToken, account.AutomountServiceAccountToken), true) {
			mountToken(&pod.Spec)
		}
		if len(pod.Spec.ImagePullSecrets) == 0 {
			pod.Spec.ImagePullSecrets = slices.Clone(account.ImagePullSecrets)
		}
		return nil
	})}
}

// checkMirrorPod keeps a node from using a mirror pod to reach credentials.
func checkMirrorPod(w *registry.Write, pod *corev1.Pod) error {
	usesCredentials := pod.Spec.ServiceAccountName != "" || len(pod.Spec.ImagePullSecrets) > 0
	for _, volume := range pod.Spec.Volumes {
		usesCredentials = usesCredentials || volume.Secret != nil || volume.Projected != nil &&
			slices.ContainsFunc(volume.Projected.Sources, func(s corev1.VolumeProjection) bool { return s.Secret != nil || s.ServiceAccountToken != nil })
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		usesCredentials = usesCredentials ||
			slices.ContainsFunc(container.EnvFrom, func(s corev1.EnvFromSource) bool { return s.SecretRef != nil }) ||
			slices.ContainsFunc(container.Env, func(v corev1.EnvVar) bool { return v.ValueFrom != nil && v.ValueFrom.SecretKeyRef != nil })
	}
	if usesCredentials {
		return forbid(w, "a mirror pod may use no service account and no Secret")
	}
	return nil
}

func findAccount(ctx context.Context, accounts client.Typed[*corev1.ServiceAccount], key client.Key) (*corev1.ServiceAccount, error) {
	if account, ok := accounts.Get(key); ok {
		return account, nil
	}
	if key.Name == defaultAccount {
		waiting, found := context.WithTimeout(ctx, accountWait)
		defer found()
		query := client.Named(key.Name)
		query.Namespace = key.Namespace
		if err := accounts.WatchEach(waiting, query, func(*corev1.ServiceAccount) { found() }); err != nil {
			return nil, err
		}
		<-waiting.Done()
	}
	return accounts.Fetch(ctx, key)
}

// mountToken gives the token to each container that has nothing else at its path.
func mountToken(spec *corev1.PodSpec) {
	name := tokenVolumePrefix + utilrand.String(5)
	existing := slices.IndexFunc(spec.Volumes, func(v corev1.Volume) bool { return strings.HasPrefix(v.Name, tokenVolumePrefix) })
	if existing >= 0 {
		name = spec.Volumes[existing].Name
	}
	used := false
	eachContainer(spec, func(c *corev1.Container) {
		if !slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == tokenPath }) {
			c.VolumeMounts, used = append(c.VolumeMounts, corev1.VolumeMount{Name: name, ReadOnly: true, MountPath: tokenPath}), true
		}
	})
	if used && existing < 0 {
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{Projected: tokenVolume()}})
	}
}

func eachContainer(spec *corev1.PodSpec, visit func(*corev1.Container)) {
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			visit(&containers[i])
		}
	}
}

func tokenVolume() *corev1.ProjectedVolumeSource {
	return &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{
		{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: corev1.ServiceAccountTokenKey, ExpirationSeconds: ptr.To[int64](tokenSeconds)}},
		{ConfigMap: &corev1.ConfigMapProjection{
			LocalObjectReference: corev1.LocalObjectReference{Name: "kube-root-ca.crt"},
			Items:                []corev1.KeyToPath{{Key: corev1.ServiceAccountRootCAKey, Path: corev1.ServiceAccountRootCAKey}},
		}},
		{DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{{
			Path: corev1.ServiceAccountNamespaceKey, FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.namespace"},
		}}}},
	}}
}
