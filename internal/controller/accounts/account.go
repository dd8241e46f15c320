// Package accounts keeps, in every namespace, what a pod needs to talk to the cluster: the default
// ServiceAccount, and the ConfigMap that holds the cluster's certificate authority.
package accounts

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/refusal"
	"github.com/proa-run/proa/internal/loop"
)

const defaultAccount = "default"

// Start keeps a ServiceAccount named "default" in every namespace.
func Start(ctx context.Context, env *loop.Env) error {
	return keepEverywhere(ctx, env, defaultAccount, func(meta metav1.ObjectMeta, found *corev1.ServiceAccount) (*corev1.ServiceAccount, bool) {
		return &corev1.ServiceAccount{ObjectMeta: meta}, found == nil
	})
}

// keepEverywhere keeps an object of one name in every namespace that is not being deleted. plan is
// given the metadata for a new one and the one that exists, or nil. It returns what to write, if anything.
func keepEverywhere[T client.Object](ctx context.Context, env *loop.Env, name string, plan func(metav1.ObjectMeta, T) (T, bool)) error {
	namespaces, objects := client.For[*corev1.Namespace](env.Client), client.For[T](env.Client)
	queue := loop.New(ctx, env, func(ctx context.Context, namespace string) error {
		ns, ok := namespaces.Get(client.Key{Name: namespace})
		if !ok || ns.DeletionTimestamp != nil {
			return nil
		}
		found, exists := objects.Get(client.Key{Namespace: namespace, Name: name})
		wanted, write := plan(metav1.ObjectMeta{Namespace: namespace, Name: name}, found)
		var err error
		switch {
		case write && exists:
			_, err = objects.Update(ctx, wanted)
		case write:
			_, err = objects.Create(ctx, wanted)
		}
		if err == nil || apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
			return nil // Whichever write came first brings the namespace back here.
		}
		return refusal.Explain(ctx, env, ns, refusal.FailedCreate, "provide "+name, err)
	})
	err := errors.Join(
		namespaces.WatchEach(ctx, client.Query{}, func(ns *corev1.Namespace) { queue.Add(ns.Name) }),
		objects.WatchEach(ctx, client.Named(name), func(obj T) { queue.Add(obj.GetNamespace()) }),
	)
	if err != nil {
		return err
	}
	queue.Start(ctx, 4)
	return nil
}
