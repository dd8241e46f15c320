//go:build linux

package podnet

import (
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
)

// wayOut returns the route that leads to the rest of the world, if the host has one.
func wayOut() (route netlink.Route, ok bool) {
	// This only asks the routing table. The address is reserved for documentation, so no host has a
	// route of its own for it.
	routes, err := netlink.RouteGet(net.IPv4(203, 0, 113, 1))
	if err != nil || len(routes) == 0 {
		return route, false
	}
	return routes[0], true
}

// NodeIP returns the host's address on its way out, or the gateway if it has no way out.
func (c Config) NodeIP() netip.Addr {
	route, _ := wayOut()
	if addr, ok := netip.AddrFromSlice(route.Src.To4()); ok {
		return addr
	}
	return c.Gateway()
}

// uplinkMTU returns the largest packet that the host's way out carries. Pods that send larger ones
// stall wherever ICMP is filtered.
func uplinkMTU() int {
	route, ok := wayOut()
	if !ok {
		return defaultMTU
	}
	link, err := netlink.LinkByIndex(route.LinkIndex)
	if err != nil {
		return defaultMTU
	}
	return min(link.Attrs().MTU, defaultMTU)
}
