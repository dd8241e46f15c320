//go:build linux

package podnet

import (
	"net"

	"github.com/vishvananda/netlink"
)

// uplinkMTU returns the largest packet that the host's way out carries. Pods that send larger ones
// stall wherever ICMP is filtered.
func uplinkMTU() int {
	// This only asks the routing table. The address is reserved for documentation, so no host has a
	// route of its own for it.
	routes, err := netlink.RouteGet(net.IPv4(203, 0, 113, 1))
	if err != nil || len(routes) == 0 {
		return defaultMTU
	}
	link, err := netlink.LinkByIndex(routes[0].LinkIndex)
	if err != nil {
		return defaultMTU
	}
	return min(link.Attrs().MTU, defaultMTU)
}
