//go:build linux

package podnet

import (
	"cmp"
	"net/netip"

	"github.com/vishvananda/netlink"
)

// elsewhere is reserved for documentation, so no host has a route of its own for it.
var elsewhere = netip.MustParseAddr("203.0.113.1")

// AddressTowards returns the host's own address on its way to another, or with none given, on its
// way out. It only asks the routing table.
func AddressTowards(addr netip.Addr) (own netip.Addr) {
	if routes, err := netlink.RouteGet(cmp.Or(addr, elsewhere).AsSlice()); err == nil && len(routes) > 0 {
		own, _ = netip.AddrFromSlice(routes[0].Src.To4())
	}
	return own
}

func linkWith(addr netip.Addr) (netlink.Link, bool) {
	all, _ := dump("addresses", func() ([]netlink.Addr, error) { return netlink.AddrList(nil, netlink.FAMILY_V4) })
	for _, held := range all {
		if prefixOf(held.IPNet).Addr() == addr {
			link, err := netlink.LinkByIndex(held.LinkIndex)
			return link, err == nil
		}
	}
	return nil, false
}

// IsOwn reports whether the host has an address.
func IsOwn(addr netip.Addr) bool {
	_, ok := linkWith(addr)
	return ok
}

// uplink returns the link that leads to other machines.
func (c Config) uplink() (netlink.Link, bool) {
	if link, ok := linkWith(c.Address); ok && link.Attrs().Name != ownName(c.ID) {
		return link, true
	}
	return linkWith(AddressTowards(netip.Addr{}))
}

// uplinkMTU returns the largest packet that link carries. Pods that send larger ones stall wherever ICMP is filtered.
func (c Config) uplinkMTU() int {
	if link, ok := c.uplink(); ok {
		return min(link.Attrs().MTU, defaultMTU)
	}
	return defaultMTU
}
