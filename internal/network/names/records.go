// Package names is a node's name server. It answers for the cluster as the Kubernetes DNS
// specification says, and asks the host's resolvers about all else.
package names

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/network/catalog"
)

// Domain is the cluster's.
const Domain = "cluster.local"

const (
	zone          = Domain + "."
	specification = "1.1.0"
	// ttl is short, as a headless Service changes with its pods.
	ttl = 5
)

// records derives answers from the catalog.
type records struct {
	catalog catalog.Catalog

	mu sync.RWMutex
	// owners holds the names of each address, and namespaces how many Services each has.
	owners     map[netip.Addr][]string
	namespaces map[string]int
}

// host is an address with its name.
type host struct {
	name string
	addr netip.Addr
}

func nameOf(s *corev1.Service) string { return s.Name + "." + s.Namespace + ".svc." + zone }

func headless(s *corev1.Service) bool { return s.Spec.ClusterIP == corev1.ClusterIPNone }

// readyHosts returns the ready endpoints of a slice.
func readyHosts(service *corev1.Service, slice *discoveryv1.EndpointSlice) (hosts []host) {
	for _, e := range slice.Endpoints {
		if addr, ok := catalog.Address(e); ok && ptr.Deref(e.Conditions.Ready, true) {
			hosts = append(hosts, host{cmp.Or(ptr.Deref(e.Hostname, ""), strings.ReplaceAll(addr.String(), ".", "-")) + "." + nameOf(service), addr})
		}
	}
	return hosts
}

func endpoints(e catalog.Entry) (hosts []host) {
	for _, slice := range e.Slices {
		hosts = append(hosts, readyHosts(e.Service, slice)...)
	}
	return hosts
}

// hostsOf returns what a Service's own name leads to.
func hostsOf(e catalog.Entry) []host {
	if e.Service == nil {
		return nil
	}
	if addr, _ := netip.ParseAddr(e.Service.Spec.ClusterIP); addr.Is4() {
		return []host{{nameOf(e.Service), addr}}
	} else if !headless(e.Service) {
		return nil
	}
	return endpoints(e)
}

func (r *records) changed(key client.Key, before, after catalog.Entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, h := range hostsOf(before) {
		if r.owners[h.addr] = slices.DeleteFunc(r.owners[h.addr], func(name string) bool { return name == h.name }); len(r.owners[h.addr]) == 0 {
			delete(r.owners, h.addr)
		}
	}
	for _, h := range hostsOf(after) {
		r.owners[h.addr] = append(r.owners[h.addr], h.name)
	}
	if before.Service == nil && after.Service != nil {
		r.namespaces[key.Namespace]++
	} else if before.Service != nil && after.Service == nil {
		if r.namespaces[key.Namespace]--; r.namespaces[key.Namespace] == 0 {
			delete(r.namespaces, key.Namespace)
		}
	}
}

func header(name string, kind uint16) dns.RR_Header {
	return dns.RR_Header{Name: name, Rrtype: kind, Class: dns.ClassINET, Ttl: ttl}
}

func addressRecord(name string, addr netip.Addr) dns.RR {
	return &dns.A{Hdr: header(name, dns.TypeA), A: addr.AsSlice()}
}

func authority() dns.RR {
	return &dns.SOA{Hdr: header(zone, dns.TypeSOA), Ns: "kube-dns.kube-system.svc." + zone, Mbox: "hostmaster." + zone, Serial: 1, Refresh: 7200, Retry: 1800, Expire: 86400, Minttl: ttl}
}

// pointers returns the names of an address.
func (r *records) pointers(name string, addr netip.Addr) (all []dns.RR) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, owner := range r.owners[addr] {
		all = append(all, &dns.PTR{Hdr: header(name, dns.TypePTR), Ptr: owner})
	}
	return all
}

// lookUp returns the records of every type that a name in the zone has. A name without any may still
// exist, for the sake of those below it.
func (r *records) lookUp(name string) (all []dns.RR, exists bool) {
	labels := dns.SplitDomainName(strings.TrimSuffix(strings.ToLower(name), zone))
	slices.Reverse(labels)
	switch n := len(labels); {
	case n == 0:
		return []dns.RR{authority()}, true
	case n == 1 && labels[0] == "dns-version":
		return []dns.RR{&dns.TXT{Hdr: header(name, dns.TypeTXT), Txt: []string{specification}}}, true
	case labels[0] == "pod" && n == 3:
		if addr, _ := netip.ParseAddr(strings.ReplaceAll(labels[2], "-", ".")); addr.Is4() {
			return []dns.RR{addressRecord(name, addr)}, true
		}
	case labels[0] == "pod" && n < 3, labels[0] == "svc" && n == 1:
		return nil, true
	case labels[0] == "svc" && n == 2:
		r.mu.RLock()
		defer r.mu.RUnlock()
		return nil, r.namespaces[labels[1]] > 0
	case labels[0] == "svc":
		if e := r.catalog.Get(client.Key{Namespace: labels[1], Name: labels[2]}); e.Service != nil {
			all = serviceRecords(name, e, labels[3:])
			return all, len(all) > 0
		}
	}
	return nil, false
}

// serviceRecords takes the labels below the Service's name, from the top.
func serviceRecords(name string, e catalog.Entry, below []string) (all []dns.RR) {
	switch {
	case len(below) == 0 && e.Service.Spec.Type == corev1.ServiceTypeExternalName:
		return []dns.RR{&dns.CNAME{Hdr: header(name, dns.TypeCNAME), Target: dns.Fqdn(e.Service.Spec.ExternalName)}}
	case len(below) == 0:
		for _, h := range hostsOf(e) {
			all = append(all, addressRecord(name, h.addr))
		}
		return append(all, locations(name, e, func(string, corev1.Protocol) bool { return true })...)
	case len(below) == 1 && !strings.HasPrefix(below[0], "_"):
		for _, h := range endpoints(e) {
			if strings.HasPrefix(h.name, below[0]+".") {
				all = append(all, addressRecord(name, h.addr))
			}
		}
	case len(below) <= 2:
		return locations(name, e, func(port string, protocol corev1.Protocol) bool {
			return port != "" && strings.EqualFold(below[0], "_"+string(protocol)) && (len(below) == 1 || below[1] == "_"+port)
		})
	}
	return all
}

// locations returns the SRV records of the wanted ports.
func locations(name string, e catalog.Entry, wanted func(port string, protocol corev1.Protocol) bool) (all []dns.RR) {
	add := func(target string, port int32) {
		all = append(all, &dns.SRV{Hdr: header(name, dns.TypeSRV), Weight: 100, Port: uint16(port), Target: target})
	}
	if !headless(e.Service) {
		for _, port := range e.Service.Spec.Ports {
			if wanted(port.Name, port.Protocol) {
				add(nameOf(e.Service), port.Port)
			}
		}
		return all
	}
	for _, slice := range e.Slices {
		for _, port := range slice.Ports {
			if port.Port != nil && wanted(ptr.Deref(port.Name, ""), ptr.Deref(port.Protocol, corev1.ProtocolTCP)) {
				for _, h := range readyHosts(e.Service, slice) {
					add(h.name, *port.Port)
				}
			}
		}
	}
	return all
}
