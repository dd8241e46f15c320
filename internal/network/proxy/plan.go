// Package proxy owns the translation of a Service's cluster IP to one of its endpoints. A pure plan
// says where each Service port leads, and a [Backend] makes the kernel agree.
package proxy

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/client"
)

// otherProxyLabel hands a Service to another implementation.
const otherProxyLabel = "service.kubernetes.io/service-proxy-name"

// Frontend is what a client connects to.
type Frontend struct {
	Address  netip.AddrPort
	Protocol corev1.Protocol
}

// Route is where a Frontend's new connections go.
type Route struct {
	Service client.Key
	// Endpoints is sorted, and never empty.
	Endpoints []netip.AddrPort
}

// Plan holds the Frontends that have endpoints. The pod network refuses connections to all others.
type Plan map[Frontend]Route

// plan returns the routes of one Service.
func plan(service *corev1.Service, endpointSlices []*discoveryv1.EndpointSlice) Plan {
	ip, err := netip.ParseAddr(service.Spec.ClusterIP) // headless and ExternalName Services have none
	if _, foreign := service.Labels[otherProxyLabel]; foreign || err != nil || !ip.Is4() {
		return nil
	}
	routes := Plan{}
	for _, port := range service.Spec.Ports {
		if endpoints := choose(port, endpointSlices); len(endpoints) > 0 {
			frontend := Frontend{Address: netip.AddrPortFrom(ip, uint16(port.Port)), Protocol: port.Protocol}
			routes[frontend] = Route{Service: client.KeyOf(service), Endpoints: endpoints}
		}
	}
	return routes
}

// choose returns a port's ready endpoints or, if it has none, those that still serve while they
// terminate.
func choose(port corev1.ServicePort, endpointSlices []*discoveryv1.EndpointSlice) []netip.AddrPort {
	var ready, draining []netip.AddrPort
	for _, slice := range endpointSlices {
		target, ok := targetPort(port, slice)
		if !ok {
			continue
		}
		for _, endpoint := range slice.Endpoints {
			addr, ok := address(endpoint)
			switch is := endpoint.Conditions; {
			case !ok:
			case ptr.Deref(is.Ready, true):
				ready = append(ready, netip.AddrPortFrom(addr, target))
			case ptr.Deref(is.Serving, true) && ptr.Deref(is.Terminating, false):
				draining = append(draining, netip.AddrPortFrom(addr, target))
			}
		}
	}
	if len(ready) == 0 {
		ready = draining
	}
	// An endpoint that moves between slices is in both for a moment.
	slices.SortFunc(ready, netip.AddrPort.Compare)
	return slices.Compact(ready)
}

func targetPort(port corev1.ServicePort, slice *discoveryv1.EndpointSlice) (uint16, bool) {
	if slice.AddressType != discoveryv1.AddressTypeIPv4 {
		return 0, false
	}
	for _, p := range slice.Ports {
		if p.Port != nil && ptr.Deref(p.Name, "") == port.Name && ptr.Deref(p.Protocol, corev1.ProtocolTCP) == port.Protocol {
			return uint16(*p.Port), true
		}
	}
	return 0, false
}

// address returns an endpoint's first address. The API gives the others no meaning.
func address(endpoint discoveryv1.Endpoint) (netip.Addr, bool) {
	if len(endpoint.Addresses) == 0 {
		return netip.Addr{}, false
	}
	addr, err := netip.ParseAddr(endpoint.Addresses[0])
	return addr, err == nil && addr.Is4()
}
