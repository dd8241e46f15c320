// Package dynamic is the admission that users configure through the API: webhooks, and policies in CEL.
package dynamic

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/proa-run/proa/internal/auth"
	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/registry"
	"github.com/proa-run/proa/internal/webhook"
)

// Config is what the plugins work with. Client must be local.
type Config struct {
	Registry   *registry.Registry
	Client     client.Interface
	Services   *webhook.Services
	Authorizer auth.Chain
}

// Plugins returns the plugins, in their order.
func (c Config) Plugins() []registry.Plugin {
	return []registry.Plugin{c.mutatingPolicies(), c.mutatingWebhooks(), c.validatingPolicies(), c.validatingWebhooks()}
}

// exempt keeps what configures admission out of its reach, so that a broken webhook or policy can
// always be repaired. So are the reviews, which a webhook may itself need.
func exempt(w *registry.Write) bool {
	group := w.Kind.GroupVersion.Group
	return group == admissionv1.GroupName || group == "authentication.k8s.io" || group == "authorization.k8s.io"
}

// shelf holds a resource's objects by name, each with what is made of it when first needed. It shows
// an object by the time that its write returns.
type shelf[O registry.Object, T any] struct {
	items atomic.Pointer[[]shelved[O, T]]
}

type shelved[O registry.Object, T any] struct {
	object O
	made   func() T
}

func follow[O registry.Object, T any](c Config, resource string, prepare func(O) T) *shelf[O, T] {
	s := &shelf[O, T]{}
	s.items.Store(new([]shelved[O, T]))
	c.Registry.Mirror(admissionv1.SchemeGroupVersion.WithResource(resource), func(old, cur registry.Object) {
		items := slices.Clone(s.all())
		i, found := s.find(cmp.Or(cur, old).GetName())
		if found {
			items = slices.Delete(items, i, i+1)
		}
		if obj, exists := cur.(O); exists {
			items = slices.Insert(items, i, shelved[O, T]{obj, sync.OnceValue(func() T { return prepare(obj) })})
		}
		s.items.Store(&items)
	})
	return s
}

func (s *shelf[O, T]) all() []shelved[O, T] { return *s.items.Load() }

func (s *shelf[O, T]) find(name string) (int, bool) {
	return slices.BinarySearchFunc(s.all(), name, func(item shelved[O, T], name string) int { return cmp.Compare(item.object.GetName(), name) })
}

// stored compiles what has been validated before. An expression that fails now fails each evaluation.
func stored[T any](compile func(check.Field) T) (compiled T) {
	check.Run(func(at check.Field) { compiled = compile(at) })
	return compiled
}
