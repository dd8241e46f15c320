package registry

import (
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/store"
)

// Definer returns the kinds that some stored definitions add. For as long as a definition means
// the same, it must give the same pointers. Calls do not overlap.
type Definer func(definitions []*store.Entry) []*kinds.Kind

// custom holds the kinds that come and go. They are worked out from the cache when asked for, so
// whoever has seen a definition also finds its kinds.
type custom struct {
	definitions *store.Collection
	define      Definer
	mu          sync.Mutex
	current     atomic.Pointer[catalog]
}

// catalog is the custom kinds at one moment. It never changes.
type catalog struct {
	// changes is the count of the definitions' changes that it follows from.
	changes    int64
	generation int64
	kinds      []*kinds.Kind
	endpoints  map[*kinds.Kind][]*Endpoint
	byPath     map[endpointPath]*Endpoint
	byKind     map[schema.GroupVersionKind]*kinds.Kind
}

// Define makes the objects of a resource add kinds. Call it before the first request.
func (r *Registry) Define(definitions schema.GroupVersionResource, define Definer) {
	r.custom.definitions, r.custom.define = r.Endpoint(definitions, "").stored, define
}

// Generation changes whenever kinds come or go. Asking also ends the watches of those that went.
func (r *Registry) Generation() int64 { return r.catalog().generation }

func (r *Registry) catalog() *catalog {
	c := &r.custom
	if known := c.current.Load(); c.define == nil || known.changes == c.definitions.Changes() {
		return known
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	known, changes := c.current.Load(), c.definitions.Changes()
	if known.changes == changes {
		return known
	}
	page, _ := c.definitions.List(store.Query{}, store.Range{})
	defined := slices.DeleteFunc(c.define(page.Entries), func(k *kinds.Kind) bool { return r.builtIn[k.Resource().GroupResource()] })
	next := *known
	if !slices.Equal(defined, known.kinds) {
		next = r.succeed(known, defined)
	}
	next.changes = changes
	c.current.Store(&next)
	return &next
}

// succeed returns the catalog of some kinds. Those that known has too keep their endpoints.
func (r *Registry) succeed(known *catalog, defined []*kinds.Kind) catalog {
	next := catalog{
		generation: known.generation + 1, kinds: defined, endpoints: map[*kinds.Kind][]*Endpoint{},
		byPath: map[endpointPath]*Endpoint{}, byKind: map[schema.GroupVersionKind]*kinds.Kind{},
	}
	for _, k := range defined {
		if next.endpoints[k] = known.endpoints[k]; next.endpoints[k] == nil {
			next.endpoints[k] = r.endpointsOf(k)
		}
		next.byKind[k.GroupVersionKind()] = k
		for _, e := range next.endpoints[k] {
			next.byPath[e.path()] = e
		}
	}
	for k, endpoints := range known.endpoints {
		if next.endpoints[k] == nil {
			close(endpoints[0].retired)
		}
	}
	return next
}

// Kinds returns the kinds that the API offers now.
func (r *Registry) Kinds() []*kinds.Kind {
	return slices.DeleteFunc(r.allKinds(), func(k *kinds.Kind) bool { return !k.Served() })
}

func (r *Registry) allKinds() []*kinds.Kind { return slices.Concat(r.kinds, r.catalog().kinds) }

// Endpoints returns every endpoint that the API offers now.
func (r *Registry) Endpoints() []*Endpoint {
	all, c := slices.Clone(r.endpoints), r.catalog()
	for _, k := range c.kinds {
		if k.Served() {
			all = append(all, c.endpoints[k]...)
		}
	}
	return all
}

// Endpoint returns a resource's endpoint or a subresource's, or nil if it is not served.
func (r *Registry) Endpoint(resource schema.GroupVersionResource, subresource string) *Endpoint {
	if e := r.endpoint(resource, subresource); e != nil && e.Kind.Served() {
		return e
	}
	return nil
}

// endpoint also finds the versions that are not served.
func (r *Registry) endpoint(resource schema.GroupVersionResource, subresource string) *Endpoint {
	path := endpointPath{resource, subresource}
	if e := r.byPath[path]; e != nil {
		return e
	}
	return r.catalog().byPath[path]
}

// kind returns the kind of a name, served or not, or nil.
func (r *Registry) kind(name schema.GroupVersionKind) *kinds.Kind {
	if k := r.byKind[name]; k != nil {
		return k
	}
	return r.catalog().byKind[name]
}

// Versions returns the served kinds that show the same objects as k, which is among them.
func (r *Registry) Versions(k *kinds.Kind) []*kinds.Kind {
	name := collectionOf(k)
	return slices.DeleteFunc(r.Kinds(), func(other *kinds.Kind) bool { return collectionOf(other) != name })
}

// collectionOf names the store's collection for a kind.
func collectionOf(k *kinds.Kind) string {
	switch {
	case k.Custom != nil:
		return k.Resource().GroupResource().String()
	case k.View != nil:
		return k.View.Of.Resource
	}
	return k.Plural
}
