package volumes

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/refusal"
	"github.com/proa-run/proa/internal/loop"
)

var podKind = corev1.SchemeGroupVersion.WithKind("Pod")

// StartEphemeral creates the claims of pods' ephemeral volumes. Each is owned by its pod, and so goes with it.
func StartEphemeral(ctx context.Context, env *loop.Env) error {
	pods, claims := client.For[*corev1.Pod](env.Client), client.For[*claim](env.Client)
	queue := loop.New(ctx, env, func(ctx context.Context, key client.Key) error {
		pod, ok := pods.Get(key)
		if !ok {
			return nil
		}
		missing, err := planEphemeral(pod, claims.Get)
		for _, c := range missing {
			_, failure := claims.Create(ctx, c)
			err = errors.Join(err, failure)
		}
		return refusal.Explain(ctx, env, pod, "FailedBinding", "create an ephemeral volume's claim", err)
	})
	err := errors.Join(
		pods.Watch(ctx, client.Query{}, func(old, cur *corev1.Pod) {
			if old == nil && slices.ContainsFunc(cur.Spec.Volumes, func(v corev1.Volume) bool { return v.Ephemeral != nil }) {
				queue.Add(client.KeyOf(cur))
			}
		}),
		claims.Watch(ctx, client.Query{}, func(old, cur *claim) {
			if cur != nil {
				return
			}
			// The claim was a pod's own, or had taken the name that it needs: POD-VOLUME.
			for i, c := range old.Name {
				if c == '-' {
					queue.Add(client.Key{Namespace: old.Namespace, Name: old.Name[:i]})
				}
			}
		}),
	)
	if err != nil {
		return err
	}
	queue.Start(ctx, 2)
	return nil
}

// planEphemeral returns the claims that a pod lacks, and an error for each whose name is taken.
func planEphemeral(pod *corev1.Pod, get func(client.Key) (*claim, bool)) (missing []*claim, err error) {
	for _, v := range pod.Spec.Volumes {
		if v.Ephemeral == nil || pod.DeletionTimestamp != nil {
			continue
		}
		name := claimName(pod, &v)
		switch existing, exists := get(client.Key{Namespace: pod.Namespace, Name: name}); {
		case !exists:
			template := v.Ephemeral.VolumeClaimTemplate.DeepCopy()
			missing = append(missing, &claim{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
				Namespace: pod.Namespace, Name: name, Labels: template.Labels, Annotations: template.Annotations,
				OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(pod, podKind)},
			}})
		case !metav1.IsControlledBy(existing, pod):
			err = errors.Join(err, fmt.Errorf("volume %q needs the name %q, which a claim that is not this pod's has taken", v.Name, name))
		}
	}
	return missing, err
}
