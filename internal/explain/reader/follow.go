package reader

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/proa-run/proa/internal/client"
)

// follow returns what gives the objects as they are at any later time.
func (r *Reader) follow(resource client.Resource, q client.Query) (func() []client.Object, error) {
	var mu sync.Mutex
	var sorted []client.Object
	objects := map[client.Key]client.Object{}
	err := r.typed.Watch(r.life, resource, q, func(old, cur client.Object) {
		mu.Lock()
		if sorted = nil; cur == nil {
			delete(objects, client.KeyOf(old))
		} else {
			objects[client.KeyOf(cur)] = cur
		}
		mu.Unlock()
		r.announce()
	})
	return func() []client.Object {
		mu.Lock()
		defer mu.Unlock()
		if sorted == nil {
			sorted = slices.SortedFunc(maps.Values(objects), func(a, b client.Object) int {
				return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
			})
		}
		return sorted
	}, err
}

// Changed is closed when a followed object next changes.
func (r *Reader) Changed() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.changed == nil {
		r.changed = make(chan struct{})
	}
	return r.changed
}

func (r *Reader) announce() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.changed != nil {
		close(r.changed)
		r.changed = nil
	}
}

// Ping fails while the server does not answer, in which case followed lists are stale.
func (r *Reader) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return r.discovery.RESTClient().Get().AbsPath("/version").MaxRetries(0).Do(ctx).Error()
}
