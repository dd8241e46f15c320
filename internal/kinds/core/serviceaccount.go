package core

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
)

// ServiceAccount is an identity for pods.
func ServiceAccount() *kinds.Kind {
	return kinds.Define(kinds.Names{
		GroupVersion: corev1.SchemeGroupVersion, Kind: "ServiceAccount", Plural: "serviceaccounts", ShortNames: []string{"sa"}, Namespaced: true,
	}, kinds.Rules[*corev1.ServiceAccount]{
		Traits:  kinds.Traits{DeleteReturnsObject: true},
		Prepare: prepareServiceAccount,
		Warn:    serviceAccountWarnings,
		Columns: cell.Named(cell.CountAsString("Secrets", "The number of Secrets that the account lists.",
			func(a *corev1.ServiceAccount) int { return len(a.Secrets) })),
	})
}

// prepareServiceAccount keeps only the names of the Secrets, which are always in its own namespace.
func prepareServiceAccount(a, _ *corev1.ServiceAccount) {
	for i, secret := range a.Secrets {
		a.Secrets[i] = corev1.ObjectReference{Name: secret.Name}
	}
}

func serviceAccountWarnings(a, old *corev1.ServiceAccount) []string {
	const annotation = "kubernetes.io/enforce-mountable-secrets"
	if metav1.HasAnnotation(a.ObjectMeta, annotation) && (old == nil || !metav1.HasAnnotation(old.ObjectMeta, annotation)) {
		return []string{"the annotation " + annotation + " is deprecated; keep Secrets apart with namespaces"}
	}
	return nil
}
