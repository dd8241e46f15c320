// Package catalog keeps Services with their EndpointSlices, for the proxy and for DNS.
package catalog

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/proa-run/proa/internal/client"
)

// DNS names the Service whose address pods get as their name server.
var DNS = client.Key{Namespace: "kube-system", Name: "kube-dns"}

// LocalLabel is on that Service while each node answers for it itself.
const LocalLabel = "proa.run/served-by-nodes"

// Entry is a Service, which is nil if only its slices exist. It never changes.
type Entry struct {
	Service *corev1.Service
	Slices  []*discoveryv1.EndpointSlice
}

// Catalog is safe for concurrent use.
type Catalog struct {
	mu      sync.RWMutex
	entries map[client.Key]Entry
}

// Get returns what is known of a Service.
func (c *Catalog) Get(key client.Key) Entry {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.entries[key]
}

// Watch fills the catalog, and keeps it current until ctx ends. changed is called for one change at
// a time, and must not use the catalog.
func (c *Catalog) Watch(ctx context.Context, from client.Interface, changed func(key client.Key, before, after Entry)) error {
	c.entries = map[client.Key]Entry{}
	edit := func(key client.Key, change func(*Entry)) {
		before := c.entries[key]
		after := before
		change(&after)
		if c.entries[key] = after; after.Service == nil && len(after.Slices) == 0 {
			delete(c.entries, key)
		}
		changed(key, before, after)
	}
	owner := func(s *discoveryv1.EndpointSlice) client.Key {
		return client.Key{Namespace: s.Namespace, Name: s.Labels[discoveryv1.LabelServiceName]}
	}
	err := client.For[*corev1.Service](from).Watch(ctx, client.Query{}, func(old, cur *corev1.Service) {
		c.mu.Lock()
		defer c.mu.Unlock()
		edit(client.KeyOf(cmp.Or(cur, old)), func(e *Entry) { e.Service = cur })
	})
	if err != nil {
		return err
	}
	return client.For[*discoveryv1.EndpointSlice](from).Watch(ctx, client.Query{}, func(old, cur *discoveryv1.EndpointSlice) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if old != nil {
			edit(owner(old), func(e *Entry) {
				e.Slices = slices.DeleteFunc(slices.Clone(e.Slices), func(s *discoveryv1.EndpointSlice) bool { return s.Name == old.Name })
			})
		}
		if cur != nil {
			edit(owner(cur), func(e *Entry) { e.Slices = append(slices.Clip(e.Slices), cur) })
		}
	})
}

// Address returns an endpoint's first address, if that is IPv4. The API gives the others no meaning.
func Address(endpoint discoveryv1.Endpoint) (netip.Addr, bool) {
	if len(endpoint.Addresses) == 0 {
		return netip.Addr{}, false
	}
	addr, _ := netip.ParseAddr(endpoint.Addresses[0])
	return addr, addr.Is4()
}
