package accounts

import (
	"context"
	"errors"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/loop"
)

const (
	rootCAName            = "kube-root-ca.crt"
	descriptionAnnotation = "kubernetes.io/description"
	rootCADescription     = "The certificate authority with which pods verify the API server. The cluster restores this object if it is changed."
)

// PublishRootCA returns a part that keeps the PEM bundle in every namespace, as the key ca.crt of
// the ConfigMap kube-root-ca.crt.
func PublishRootCA(pem []byte) loop.Start {
	bundle := string(pem)
	return func(ctx context.Context, env *loop.Env) error {
		if bundle == "" {
			return errors.New("there is no certificate authority to publish as " + rootCAName)
		}
		return keepEverywhere(ctx, env, rootCAName, func(meta metav1.ObjectMeta, found *corev1.ConfigMap) (*corev1.ConfigMap, bool) {
			return planRootCA(meta, found, bundle)
		})
	}
}

func planRootCA(meta metav1.ObjectMeta, found *corev1.ConfigMap, bundle string) (*corev1.ConfigMap, bool) {
	data := map[string]string{corev1.ServiceAccountRootCAKey: bundle}
	wanted := &corev1.ConfigMap{ObjectMeta: meta}
	if found != nil {
		if maps.Equal(found.Data, data) && found.Annotations[descriptionAnnotation] != "" {
			return nil, false
		}
		wanted = found.DeepCopy()
	}
	wanted.Data = data
	metav1.SetMetaDataAnnotation(&wanted.ObjectMeta, descriptionAnnotation, rootCADescription)
	return wanted, true
}
