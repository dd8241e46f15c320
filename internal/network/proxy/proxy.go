package proxy

import (
	"context"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/loop"
)

// Backend is one way of making the kernel follow a Plan. Each call takes effect at once or not at
// all. What it wrote outlives the process, so that Services answer while proa restarts.
type Backend interface {
	// Replace makes all the whole truth, whatever the kernel held.
	Replace(all Plan) error
	// Update changes only the Frontends that it is given. It follows a call that succeeded.
	Update(before, after Plan) error
}

// Part returns the proxy. It is ready once backend holds every Service.
func Part(backend Backend) loop.Part {
	return loop.Part{Name: "proxy", Start: func(ctx context.Context, env *loop.Env) error {
		p := &proxy{
			backend:  backend,
			services: client.For[*corev1.Service](env.Client),
			slices:   client.For[*discoveryv1.EndpointSlice](env.Client),
			changed:  sets.New[client.Key](),
			applied:  Plan{},
			owned:    map[client.Key][]Frontend{},
		}
		return p.start(ctx, env)
	}}
}

type proxy struct {
	backend  Backend
	services client.Typed[*corev1.Service]
	slices   client.Typed[*discoveryv1.EndpointSlice]

	mu      sync.Mutex
	changed sets.Set[client.Key]

	// Only sync touches the rest, and never twice at a time.
	applied Plan
	owned   map[client.Key][]Frontend
	// inStep says that the kernel holds applied.
	inStep bool
}

func (p *proxy) start(ctx context.Context, env *loop.Env) error {
	// The loop has one key, so that the changes which gather during a transaction share the next.
	work := loop.New(ctx, env, func(context.Context, struct{}) error { return p.sync() })
	touch := func(service client.Key) {
		p.mu.Lock()
		p.changed.Insert(service)
		p.mu.Unlock()
		work.Add(struct{}{})
	}
	err := p.services.WatchEach(ctx, client.Query{}, func(s *corev1.Service) { touch(client.KeyOf(s)) })
	if err != nil {
		return err
	}
	err = p.slices.WatchEach(ctx, client.Query{}, func(s *discoveryv1.EndpointSlice) {
		touch(client.Key{Namespace: s.Namespace, Name: s.Labels[discoveryv1.LabelServiceName]})
	})
	if err != nil {
		return err
	}
	if err := p.sync(); err != nil {
		return err
	}
	work.Start(ctx, 1)
	return nil
}

// sync costs what has changed, not what there is, unless the kernel's state is in doubt.
func (p *proxy) sync() error {
	before, after := p.replan()
	var err error
	if p.inStep {
		err = p.backend.Update(before, after)
	} else {
		err = p.backend.Replace(p.applied)
	}
	p.inStep = err == nil
	return err
}

// replan brings applied up to date, and returns the routes that differ, as they were and as they are.
func (p *proxy) replan() (before, after Plan) {
	p.mu.Lock()
	changed := p.changed
	p.changed = sets.New[client.Key]()
	p.mu.Unlock()

	before, after = Plan{}, Plan{}
	for key := range changed {
		for _, frontend := range p.owned[key] {
			// A newer Service may have taken the address over already.
			if route := p.applied[frontend]; route.Service == key {
				before[frontend] = route
			}
		}
		delete(p.owned, key)
		for frontend, route := range p.planService(key) {
			if old, ok := p.applied[frontend]; ok {
				before[frontend] = old
			}
			after[frontend] = route
			p.owned[key] = append(p.owned[key], frontend)
		}
	}
	for frontend := range before {
		delete(p.applied, frontend)
	}
	maps.Copy(p.applied, after)
	for frontend, route := range after {
		if old := before[frontend]; old.Service == route.Service && slices.Equal(old.Endpoints, route.Endpoints) {
			delete(before, frontend)
			delete(after, frontend)
		}
	}
	return before, after
}

func (p *proxy) planService(key client.Key) Plan {
	service, ok := p.services.Get(key)
	if !ok {
		return nil
	}
	return plan(service, p.slices.List(client.Query{
		Namespace: key.Namespace,
		Labels:    labels.SelectorFromValidatedSet(labels.Set{discoveryv1.LabelServiceName: key.Name}),
	}))
}
