// Package inventory follows the objects of every stored resource, for the controllers that treat
// all kinds alike. It notices when a CustomResourceDefinition adds a resource or takes one away.
package inventory

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/loop"
)

// definitions is the resource whose objects add resources. Each is named for the one that it adds.
var definitions = schema.GroupResource{Group: "apiextensions.k8s.io", Resource: "customresourcedefinitions"}

// Inventory reports the changes of all resources, once [Inventory.Follow] has been called.
type Inventory struct {
	ctx     context.Context
	client  client.Interface
	changed func(r client.ResourceInfo, old, cur client.Object)
	// redefined holds the resources whose definition came, changed or went.
	redefined *loop.Loop[schema.GroupResource]
	known     atomic.Pointer[catalog]
	following atomic.Bool

	mu      sync.Mutex
	watches map[client.Resource]context.CancelFunc
}

type catalog struct {
	all    []client.ResourceInfo
	byKind map[schema.GroupKind]client.ResourceInfo
}

// New returns an inventory that calls changed as [client.Interface.Watch] does, though from one
// goroutine for each resource. It may report an object as new more than once.
func New(ctx context.Context, env *loop.Env, changed func(r client.ResourceInfo, old, cur client.Object)) *Inventory {
	i := &Inventory{ctx: ctx, client: env.Client, changed: changed, watches: map[client.Resource]context.CancelFunc{}}
	i.known.Store(&catalog{})
	i.redefined = loop.New(ctx, env, func(_ context.Context, r schema.GroupResource) error { return i.refresh(r) })
	i.redefined.Start(ctx, 1)
	return i
}

// Follow starts the watches, which last as long as the context given to [New]. Later calls cost
// nothing, so a controller can put it off until it has work.
func (i *Inventory) Follow() error {
	if i.following.Load() {
		return nil
	}
	err := i.refresh(schema.GroupResource{})
	i.following.Store(err == nil)
	return err
}

// Resources lists what is followed.
func (i *Inventory) Resources() []client.ResourceInfo { return i.known.Load().all }

// OfKind returns the resource that stores a kind, in whichever version.
func (i *Inventory) OfKind(kind schema.GroupKind) (client.ResourceInfo, bool) {
	r, ok := i.known.Load().byKind[kind]
	return r, ok
}

// refresh watches every resource that is stored now. The redefined one is watched anew: it may be
// another resource than before, under the same name.
func (i *Inventory) refresh(redefined schema.GroupResource) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	now := &catalog{all: i.client.Resources(), byKind: map[schema.GroupKind]client.ResourceInfo{}}
	stored := make(map[client.Resource]bool, len(now.all))
	for _, r := range now.all {
		now.byKind[schema.GroupKind{Group: r.Resource.Group, Kind: r.Kind}] = r
		stored[r.Resource] = true
	}
	i.known.Store(now)

	var errs []error
	for r, stop := range i.watches {
		if !stored[r] {
			stop()
			delete(i.watches, r)
		}
	}
	for _, r := range now.all {
		if i.watches[r.Resource] == nil || r.Resource.GroupResource() == redefined {
			errs = append(errs, i.watch(r))
		}
	}
	return errors.Join(errs...)
}

// watch replaces any watch of r. The two overlap, so that no change falls between them.
func (i *Inventory) watch(r client.ResourceInfo) error {
	ctx, stop := context.WithCancel(i.ctx)
	defines := r.Resource.GroupResource() == definitions
	err := i.client.Watch(ctx, r.Resource, client.Query{}, func(old, cur client.Object) {
		if defines {
			i.redefined.Add(schema.ParseGroupResource(Latest(old, cur).GetName()))
		}
		i.changed(r, old, cur)
	})
	if err != nil {
		stop()
		return fmt.Errorf("watch %s: %w", r.Resource.GroupResource(), err)
	}
	if stopEarlier := i.watches[r.Resource]; stopEarlier != nil {
		stopEarlier()
	}
	i.watches[r.Resource] = stop
	return nil
}

// Latest returns the last state of a changed object: cur, or old if it is gone.
func Latest(old, cur client.Object) client.Object {
	if cur == nil {
		return old
	}
	return cur
}
