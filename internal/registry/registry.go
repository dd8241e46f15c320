// Package registry owns the verbs, written once for every kind: what a get, a list, a watch, a
// write and a delete mean. The HTTP API and the cluster's own parts both come through here.
package registry

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/utils/clock"

	"github.com/proa-run/proa/internal/codec"
	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/store"
)

// Object is any API object that has metadata.
type Object = store.Object

// Registry serves a set of kinds from a store.
type Registry struct {
	store   *store.Store
	clock   clock.PassiveClock
	plugins []Plugin
	custom  custom

	// The rest is about the built-in kinds.
	kinds     []*kinds.Kind
	endpoints []*Endpoint
	byPath    map[endpointPath]*Endpoint
	byKind    map[schema.GroupVersionKind]*kinds.Kind
	builtIn   map[schema.GroupResource]bool
}

type endpointPath struct {
	resource    schema.GroupVersionResource
	subresource string
}

// Endpoint is a resource, or one subresource of it.
type Endpoint struct {
	Kind        *kinds.Kind
	Subresource string
	// Body is the kind that the endpoint takes and gives, and New makes one. For a subresource
	// such as scale, it is not the resource's kind.
	Body  schema.GroupVersionKind
	New   func() Object
	Verbs []string

	registry *Registry
	stored   *store.Collection
	// part is set for a subresource that changes one part of the object.
	part *kinds.Part[Object]
	// action is set for an endpoint that is posted to and stores no object of its own.
	action Action
	// computed is set for a resource whose objects are made when asked for.
	computed func() []Object
	// retired is closed when the definition of a custom kind changes or goes.
	retired chan struct{}
	owners  func() (*managedfields.FieldManager, error)
	// shortcut is nil where only owners can track a write.
	shortcut func() *shortcut
}

// Item is an object to be served. It may be shared, and must not be changed.
type Item struct {
	Object runtime.Object
	// JSON is Object's encoding, if it is at hand.
	JSON []byte
	// Protobuf is set if Object is the cache's.
	Protobuf *codec.Memo
}

// Stored returns what a store must hold to serve some kinds.
func Stored(served []*kinds.Kind) []store.Resource {
	var resources []store.Resource
	for _, k := range served {
		if !k.Stores() {
			continue
		}
		resource := store.Resource{
			Name: k.Plural, Namespaced: k.Namespaced, New: k.New, Fields: k.Fields,
			Encrypted: k.Resource().GroupResource() == schema.GroupResource{Resource: "secrets"},
		}
		if k.View != nil {
			resource.New, resource.Fields = k.View.NewStored, nil
		}
		resources = append(resources, resource)
	}
	return resources
}

// New returns a registry on a store that holds [Stored] of the kinds. The clock stamps objects.
// Add admission plugins and actions before the first request.
func New(s *store.Store, served []*kinds.Kind, clock clock.PassiveClock) *Registry {
	r := &Registry{
		store: s, clock: clock, kinds: served,
		byPath: map[endpointPath]*Endpoint{}, byKind: map[schema.GroupVersionKind]*kinds.Kind{},
		builtIn: map[schema.GroupResource]bool{},
	}
	r.custom.current.Store(&catalog{})
	for _, k := range served {
		r.byKind[k.GroupVersionKind()], r.builtIn[k.Resource().GroupResource()] = k, true
		for _, e := range r.endpointsOf(k) {
			r.list(e)
		}
	}
	r.addPodActions()
	return r
}

// endpointsOf returns the endpoint of a kind's resource, and then those of its subresources.
func (r *Registry) endpointsOf(k *kinds.Kind) []*Endpoint {
	whole := Endpoint{Kind: k, Body: k.GroupVersionKind(), New: k.New, Verbs: k.Verbs(), stored: r.store.Collection(collectionOf(k))}
	if k.Custom != nil {
		whole.retired = make(chan struct{})
	}
	endpoints := []*Endpoint{r.complete(whole)}
	parts := slices.Clone(k.Parts)
	if k.Status != nil {
		parts = append(parts, *k.Status)
	}
	for _, part := range parts {
		e := whole
		e.Subresource, e.part, e.Verbs = part.Name, &part, []string{"get", "patch", "update"}
		if part.UpdateOnly {
			e.Verbs = []string{"update"}
		}
		endpoints = append(endpoints, r.complete(e))
	}
	if k.Scale != nil {
		e := whole
		e.Subresource, e.Body, e.New, e.Verbs = scaleSubresource, scaleKind, newScale, []string{"get", "patch", "update"}
		endpoints = append(endpoints, r.complete(e))
	}
	return endpoints
}

func (r *Registry) complete(e Endpoint) *Endpoint {
	e.registry = r
	e.owners, e.shortcut = sync.OnceValues(e.newFieldManager), sync.OnceValue(e.newShortcut)
	return &e
}

func (r *Registry) add(e Endpoint) { r.list(r.complete(e)) }

func (r *Registry) list(e *Endpoint) {
	r.endpoints = append(r.endpoints, e)
	r.byPath[e.path()] = e
}

func (e *Endpoint) path() endpointPath { return endpointPath{e.Kind.Resource(), e.Subresource} }

// Custom returns the definition of the endpoint's Body, if that is a custom kind.
func (e *Endpoint) Custom() *kinds.Custom {
	if e.Subresource == scaleSubresource {
		return nil
	}
	return e.Kind.Custom
}

// Len returns the number of objects of a stored resource.
func (r *Registry) Len(resource schema.GroupVersionResource) int {
	if e := r.endpoint(resource, ""); e != nil && e.stored != nil {
		return e.stored.Len()
	}
	return 0
}

// Now is the time by the clock that stamps objects.
func (e *Endpoint) Now() time.Time { return e.registry.clock.Now() }

func (e *Endpoint) groupResource() schema.GroupResource { return e.Kind.Resource().GroupResource() }
