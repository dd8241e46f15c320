// Package ingress serves the Ingresses of proa's class, in the server.
package ingress

import (
	"cmp"
	"math"
	"net"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/client"
)

const (
	// Controller is what an IngressClass names to be served here.
	Controller = "proa.run/ingress"
	// ClassName is the class that a cluster gets.
	ClassName = "proa"
)

// route is one path of one host.
type route struct {
	path      string
	exact     bool
	namespace string
	backend   networkingv1.IngressBackend
}

// table says where requests go. It never changes. A host is a name, "*.DOMAIN", or "" for any.
type table struct {
	// routes has the most specific of each host first.
	routes   map[string][]route
	fallback *route
	secrets  map[string]client.Key
}

// newTable lets the older of two Ingresses win.
func newTable(ingresses []*networkingv1.Ingress) *table {
	t := &table{routes: map[string][]route{}, secrets: map[string]client.Key{}}
	slices.SortStableFunc(ingresses, func(a, b *networkingv1.Ingress) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	for _, ingress := range ingresses {
		t.add(ingress)
	}
	for _, routes := range t.routes {
		rank := func(r route) int {
			if r.exact {
				return math.MaxInt32
			}
			return len(r.path)
		}
		slices.SortStableFunc(routes, func(a, b route) int { return cmp.Compare(rank(b), rank(a)) })
	}
	return t
}

func (t *table) add(ingress *networkingv1.Ingress) {
	var hosts []string
	for _, rule := range ingress.Spec.Rules {
		if hosts = append(hosts, rule.Host); rule.HTTP == nil {
			continue
		}
		for _, p := range rule.HTTP.Paths {
			r := route{p.Path, ptr.Deref(p.PathType, "") == networkingv1.PathTypeExact, ingress.Namespace, p.Backend}
			if !r.exact {
				r.path = strings.TrimSuffix(r.path, "/") + "/"
			}
			t.routes[rule.Host] = append(t.routes[rule.Host], r)
		}
	}
	if backend := ingress.Spec.DefaultBackend; backend != nil {
		last := route{namespace: ingress.Namespace, backend: *backend}
		for _, host := range hosts {
			t.routes[host] = append(t.routes[host], last)
		}
		t.fallback = cmp.Or(t.fallback, &last)
	}
	for _, entry := range ingress.Spec.TLS {
		names := entry.Hosts
		if len(names) == 0 {
			names = append(hosts, "")
		}
		for _, name := range names {
			t.secrets[name] = cmp.Or(t.secrets[name], client.Key{Namespace: ingress.Namespace, Name: entry.SecretName})
		}
	}
}

// forHost returns the entry for a host itself, or else for its wildcard, or else for any.
func forHost[T any](entries map[string]T, host string) (entry T, ok bool) {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	_, domain, _ := strings.Cut(host, ".")
	for _, key := range []string{host, "*." + domain, ""} {
		if entry, ok = entries[key]; ok {
			break
		}
	}
	return entry, ok
}

// find returns nil if nothing serves a request.
func (t *table) find(host, path string) *route {
	routes, _ := forHost(t.routes, host)
	for i, r := range routes {
		if r.exact && path == r.path || !r.exact && strings.HasPrefix(path+"/", r.path) {
			return &routes[i]
		}
	}
	return t.fallback
}
