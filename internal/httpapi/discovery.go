package httpapi

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"maps"
	"slices"
	"strings"
	"sync"

	discoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"

	"github.com/proa-run/proa/internal/registry"
)

// groupOrder is upstream's. Of two groups with one resource name, kubectl takes the earlier.
var groupOrder = []string{
	"", "apiregistration.k8s.io", "apps", "events.k8s.io", "authentication.k8s.io", "authorization.k8s.io",
	"autoscaling", "batch", "certificates.k8s.io", "networking.k8s.io", "policy", "rbac.authorization.k8s.io",
	"storage.k8s.io", "admissionregistration.k8s.io", "apiextensions.k8s.io", "scheduling.k8s.io",
	"coordination.k8s.io", "node.k8s.io", "discovery.k8s.io", "resource.k8s.io", "flowcontrol.apiserver.k8s.io",
}

// discovery is what the server serves, at one moment.
type discovery struct {
	// groups begin with the core group, and each one's versions with the preferred.
	groups    []metav1.APIGroup
	resources map[schema.GroupVersion][]metav1.APIResource
	stale     map[schema.GroupVersion]bool
	// generation is the registry's.
	generation int64
}

// discovered returns a discovery that has every kind that the registry had before the call.
func (s *Server) discovered() *discovery {
	generation := s.Registry.Generation()
	s.mu.RLock()
	current := s.discovery
	s.mu.RUnlock()
	if d := current(); d.generation >= generation {
		return d
	}
	current = sync.OnceValue(s.discover)
	s.mu.Lock()
	s.discovery = current
	s.mu.Unlock()
	return current()
}

func (s *Server) discover() *discovery {
	d := &discovery{generation: s.Registry.Generation(), stale: map[schema.GroupVersion]bool{}, resources: map[schema.GroupVersion][]metav1.APIResource{}}
	for _, e := range s.Registry.Endpoints() {
		d.resources[e.Kind.GroupVersion] = append(d.resources[e.Kind.GroupVersion], describe(e))
	}
	for _, route := range coreRoutes() {
		d.resources[coreVersion] = append(d.resources[coreVersion], route.APIResource)
	}
	s.mu.RLock()
	others := maps.Clone(s.groups)
	maps.Copy(others, s.aggregated)
	for gv, group := range others {
		if d.resources[gv] == nil {
			d.resources[gv], d.stale[gv] = append([]metav1.APIResource{}, group.resources...), group.stale
		}
	}
	s.mu.RUnlock()

	for _, gv := range slices.SortedFunc(maps.Keys(d.resources), preferred) {
		slices.SortFunc(d.resources[gv], func(a, b metav1.APIResource) int { return strings.Compare(a.Name, b.Name) })
		listed := metav1.GroupVersionForDiscovery{GroupVersion: gv.String(), Version: gv.Version}
		if n := len(d.groups); n == 0 || d.groups[n-1].Name != gv.Group {
			d.groups = append(d.groups, metav1.APIGroup{Name: gv.Group, PreferredVersion: listed})
		}
		group := &d.groups[len(d.groups)-1]
		group.Versions = append(group.Versions, listed)
	}
	return d
}

func preferred(a, b schema.GroupVersion) int {
	// An unlisted group's -1 becomes the largest rank.
	rank := func(gv schema.GroupVersion) uint { return uint(slices.Index(groupOrder, gv.Group)) }
	return cmp.Or(cmp.Compare(rank(a), rank(b)), strings.Compare(a.Group, b.Group), version.CompareKubeAwareVersionStrings(b.Version, a.Version))
}

func describe(e *registry.Endpoint) metav1.APIResource {
	k := e.Kind
	r := metav1.APIResource{Name: k.Plural, Namespaced: k.Namespaced, Kind: e.Body.Kind, Verbs: e.Verbs}
	if e.Subresource != "" {
		r.Name += "/" + e.Subresource
		if e.Body.GroupVersion() != k.GroupVersion {
			r.Group, r.Version = e.Body.Group, e.Body.Version
		}
		return r
	}
	r.SingularName, r.ShortNames, r.Categories = k.Singular(), k.ShortNames, k.Categories
	if slices.Contains(e.Verbs, "watch") {
		stored := k.GroupVersion
		if k.View != nil {
			stored = k.View.Of.GroupVersion()
		}
		hash := sha256.Sum256([]byte(stored.Group + "/" + stored.Version + "/" + k.Kind))
		r.StorageVersionHash = base64.StdEncoding.EncodeToString(hash[:8])
	}
	return r
}

// aggregated returns some groups with all their resources, in one document.
func (d *discovery) aggregated(groups []metav1.APIGroup) *discoveryv2.APIGroupDiscoveryList {
	list := &discoveryv2.APIGroupDiscoveryList{TypeMeta: metav1.TypeMeta{APIVersion: discoveryv2.SchemeGroupVersion.String(), Kind: aggregatedKind}}
	for _, group := range groups {
		item := discoveryv2.APIGroupDiscovery{ObjectMeta: metav1.ObjectMeta{Name: group.Name}}
		for _, listed := range group.Versions {
			gv := schema.GroupVersion{Group: group.Name, Version: listed.Version}
			freshness := discoveryv2.DiscoveryFreshnessCurrent
			if d.stale[gv] {
				freshness = discoveryv2.DiscoveryFreshnessStale
			}
			item.Versions = append(item.Versions, discoveryv2.APIVersionDiscovery{Version: gv.Version, Resources: nest(d.resources[gv]), Freshness: freshness})
		}
		list.Items = append(list.Items, item)
	}
	return list
}

// nest puts subresources under their resources, which sort before them.
func nest(flat []metav1.APIResource) (nested []discoveryv2.APIResourceDiscovery) {
	for _, r := range flat {
		kind := &metav1.GroupVersionKind{Group: r.Group, Version: r.Version, Kind: r.Kind}
		name, subresource, _ := strings.Cut(r.Name, "/")
		if subresource == "" {
			scope := discoveryv2.ScopeCluster
			if r.Namespaced {
				scope = discoveryv2.ScopeNamespace
			}
			nested = append(nested, discoveryv2.APIResourceDiscovery{
				Resource: name, ResponseKind: kind, Scope: scope, SingularResource: r.SingularName,
				Verbs: r.Verbs, ShortNames: r.ShortNames, Categories: r.Categories,
			})
		} else if i := slices.IndexFunc(nested, func(parent discoveryv2.APIResourceDiscovery) bool { return parent.Resource == name }); i >= 0 {
			nested[i].Subresources = append(nested[i].Subresources, discoveryv2.APISubresourceDiscovery{Subresource: subresource, ResponseKind: kind, Verbs: r.Verbs})
		}
	}
	return nested
}
