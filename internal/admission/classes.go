package admission

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/registry"
)

const legacyIngressClassAnnotation = "kubernetes.io/ingress.class"

func defaultStorageClass(c client.Interface) registry.Plugin {
	classes := client.For[*storagev1.StorageClass](c)
	return registry.Plugin{Name: "DefaultStorageClass", Mutate: onCreate(func(_ context.Context, _ *registry.Write, claim *corev1.PersistentVolumeClaim) error {
		if _, named := claim.Annotations[corev1.BetaStorageClassAnnotation]; !named && claim.Spec.StorageClassName == nil {
			claim.Spec.StorageClassName = newestDefault(classes, "storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class")
		}
		return nil
	})}
}

func defaultIngressClass(c client.Interface) registry.Plugin {
	classes := client.For[*networkingv1.IngressClass](c)
	return registry.Plugin{Name: "DefaultIngressClass", Mutate: onCreate(func(_ context.Context, _ *registry.Write, ingress *networkingv1.Ingress) error {
		if _, named := ingress.Annotations[legacyIngressClassAnnotation]; !named && ingress.Spec.IngressClassName == nil {
			ingress.Spec.IngressClassName = newestDefault(classes, networkingv1.AnnotationIsDefaultIngressClass)
		}
		return nil
	})}
}

// newestDefault returns the name of the newest class that an annotation marks as the default, or nil.
func newestDefault[T client.Object](classes client.Typed[T], annotations ...string) *string {
	var newest client.Object
	for _, class := range classes.List(client.Query{}) {
		for _, annotation := range annotations {
			if class.GetAnnotations()[annotation] == "true" && (newest == nil || class.GetCreationTimestamp().After(newest.GetCreationTimestamp().Time)) {
				newest = class
			}
		}
	}
	if newest == nil {
		return nil
	}
	return new(newest.GetName())
}
