// Package admission holds the built-in admission plugins: the rules about a write that need other
// objects to decide. They bear the names of upstream's.
package admission

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/registry"
)

// Plugins returns the chain, in order.
func Plugins(c client.Interface) []registry.Plugin {
	return []registry.Plugin{
		namespaceLifecycle(c),
		limitRanger(c),
		serviceAccount(c),
		{Name: "TaintNodesByCondition", Mutate: onCreate(taintNewNode)},
		priority(c),
		{Name: "DefaultTolerationSeconds", Mutate: onWrite(tolerateBriefOutages)},
		defaultStorageClass(c),
		{Name: "StorageObjectInUseProtection", Mutate: onCreate(protectStorage)},
		claimResize(c),
		runtimeClass(c),
		defaultIngressClass(c),
		deviceAdminAccess(c),
	}
}

// step is one half of a plugin.
type step = func(context.Context, *registry.Write) error

// onWrite returns a step for the creates and updates of whole objects of type T.
func onWrite[T registry.Object](do func(context.Context, *registry.Write, T) error) step {
	return func(ctx context.Context, w *registry.Write) error {
		if obj, ok := w.Object.(T); ok && w.Subresource == "" {
			return do(ctx, w, obj)
		}
		return nil
	}
}

// onCreate returns a step for the creates of objects of type T.
func onCreate[T registry.Object](do func(context.Context, *registry.Write, T) error) step {
	return onWrite(func(ctx context.Context, w *registry.Write, obj T) error {
		if w.Operation != registry.Create {
			return nil
		}
		return do(ctx, w, obj)
	})
}

func forbid(w *registry.Write, format string, args ...any) *apierrors.StatusError {
	name := w.Name
	if w.Object != nil {
		name = w.Object.GetName()
	}
	return apierrors.NewForbidden(w.Kind.Resource().GroupResource(), name, fmt.Errorf(format, args...))
}
