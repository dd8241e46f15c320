// Package crd turns CustomResourceDefinitions into kinds, and shows their objects in any version.
package crd

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/utils/clock"

	"github.com/proa-run/proa/internal/crd/rules"
	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/apiextensions"
	"github.com/proa-run/proa/internal/store"
	"github.com/proa-run/proa/internal/webhook"
)

// The defaults of the conversion cache.
const (
	DefaultCacheBytes = 256 << 20
	DefaultCacheTTL   = 10 * time.Minute
)

// Config is what a Catalog works with.
type Config struct {
	Services *webhook.Services
	// CacheBytes bounds the converted objects that are kept. With 0, none is.
	CacheBytes int64
	// CacheTTL is how long a webhook's result counts as fresh.
	CacheTTL time.Duration
	Clock    clock.PassiveClock
	Metrics  prometheus.Registerer
}

// Catalog holds the resources that definitions add.
type Catalog struct {
	Config
	cache   *cache
	metrics *metrics
	// resources is by the definition's name. The map is replaced, never changed.
	resources atomic.Pointer[map[string]*resource]
}

// New returns an empty catalog.
func New(config Config) *Catalog {
	c := &Catalog{Config: config, cache: newCache(config.CacheBytes)}
	c.resources.Store(&map[string]*resource{})
	c.metrics = newMetrics(c)
	return c
}

// identityOf changes whenever what a definition means does.
func identityOf(d *apiextensions.Stored) string {
	generation := d.Generation
	// The start of a deletion raises it, and must not end the watches that are to see the objects go.
	if d.DeletionTimestamp != nil {
		generation--
	}
	return fmt.Sprintf("%s/%d/%x", d.UID, generation, sha256.Sum256([]byte(d.Annotations[rules.Annotation])))
}

// Define is the registry's Definer. A resource is served as soon as its names are free, so a
// definition that says Established is never ahead of discovery.
func (c *Catalog) Define(entries []*store.Entry) (defined []*kinds.Kind) {
	definitions := make([]*apiextensions.Stored, len(entries))
	for i, entry := range entries {
		definitions[i] = entry.Object.(*apiextensions.Stored)
	}
	known, next, verdicts := *c.resources.Load(), map[string]*resource{}, Judge(definitions)
	for i, d := range definitions {
		names := verdicts[d.Name].Names
		if names.Plural == "" {
			continue
		}
		r := known[d.Name]
		if r == nil || r.identity != identityOf(d) || r.names.String() != names.String() {
			r = c.newResource(d, names, entries[i].Revision)
		}
		next[d.Name], defined = r, append(defined, r.kinds...)
	}
	c.resources.Store(&next)
	for name := range known {
		if next[name] == nil {
			c.metrics.forget(name)
		}
	}
	return defined
}

// Verdict is the names under which a definition is served, if any, and why not under those it asks for.
type Verdict struct {
	Names           v1.CustomResourceDefinitionNames
	Reason, Message string
}

// Judge shares out the names of each group. A definition keeps those that it has been given, and
// then the older one wins.
func Judge(definitions []*apiextensions.Stored) map[string]Verdict {
	type name struct{ group, sort, text string }
	claims := func(d *apiextensions.Stored, n v1.CustomResourceDefinitionNames) map[name]string {
		g := d.Spec.Group
		all := map[name]string{{g, "kind", n.ListKind}: "ListKindConflict", {g, "resource", n.Singular}: "SingularConflict"}
		for _, short := range n.ShortNames {
			all[name{g, "resource", short}] = "ShortNamesConflict"
		}
		all[name{g, "kind", n.Kind}], all[name{g, "resource", n.Plural}] = "KindConflict", "PluralConflict"
		return all
	}
	holders, verdicts := map[name]string{}, map[string]Verdict{}
	hold := func(d *apiextensions.Stored, names v1.CustomResourceDefinitionNames) {
		for n := range claims(d, names) {
			holders[n] = d.Name
		}
	}
	for _, d := range definitions {
		hold(d, d.Status.AcceptedNames)
	}
	for _, d := range slices.SortedStableFunc(slices.Values(definitions), func(a, b *apiextensions.Stored) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }) {
		verdict := Verdict{Names: d.Spec.Names}
		for n, reason := range claims(d, d.Spec.Names) {
			message := fmt.Sprintf("%q is already in use by %s", n.text, holders[n])
			if holder := holders[n]; holder != "" && holder != d.Name && (verdict.Reason == "" || cmp.Less(message, verdict.Message)) {
				verdict = Verdict{d.Status.AcceptedNames, reason, message}
			}
		}
		hold(d, verdict.Names)
		verdicts[d.Name] = verdict
	}
	return verdicts
}
