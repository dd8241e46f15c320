//go:build linux

package podnet

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Check reports whether [Setup] would accept the ranges, and changes nothing. A cluster that is yet
// to be made has no ID.
func Check(cfg Config) error {
	if err := cfg.validate(); err != nil {
		return err
	}
	links, err := listLinks()
	if err != nil {
		return err
	}
	return checkRanges(cfg, links)
}

// CheckOverlap is Check for one who does not know of the machine's further nodes.
func CheckOverlap(cfg Config) error {
	if gateway, err := netlink.LinkByName(ownName(cfg.ID)); err == nil {
		held, _ := recordOf(gateway)
		cfg.Guests = held.Guests
	}
	return Check(cfg)
}

// checkRanges fails if one of the cluster's ranges would hide something that the host can reach.
func checkRanges(cfg Config, links []netlink.Link) error {
	gateway, _ := findGateways(links, cfg.ID)
	held, claimed := recordOf(gateway)
	switch {
	case claimed && (held.Pods != cfg.Pods || held.Services != cfg.Services):
		return fmt.Errorf("the node still uses the pod range %s and the Service range %s; run `proa down` first", held.Pods, held.Services)
	case claimed && held.Guests != cfg.Guests:
		return errors.New("the range of this machine's further nodes would change; run `proa down` first")
	case claimed:
		return nil
	}
	// Every table counts: the local one holds the host's addresses, and VPNs keep their own.
	routes, err := dump("routes", func() ([]netlink.Route, error) {
		return netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{Table: unix.RT_TABLE_UNSPEC}, netlink.RT_FILTER_TABLE)
	})
	if err != nil {
		return err
	}
	for _, own := range cfg.ranges() {
		for _, route := range routes {
			if isDefault(route) || cfg.Foreign && own.Prefix == cfg.Pods || !own.Overlaps(prefixOf(route.Dst)) {
				continue
			}
			if cfg.Range.IsValid() {
				return fmt.Errorf("the cluster's %s range %s overlaps %s, %s", own.name, own.Prefix, route.Dst, holder(prefixOf(route.Dst), route.LinkIndex, links))
			}
			return fmt.Errorf("the %s range %s overlaps %s, %s; choose another with %s",
				own.name, own.Prefix, route.Dst, holder(prefixOf(route.Dst), route.LinkIndex, links), own.flag)
		}
	}
	return nil
}

// isDefault also knows the two halves with which a VPN overrides the default route.
func isDefault(route netlink.Route) bool {
	return route.Dst == nil || prefixOf(route.Dst).Bits() <= 1
}

// holder says whose a route is.
func holder(dst netip.Prefix, linkIndex int, links []netlink.Link) string {
	for _, link := range links {
		if r, ok := recordOf(link); ok && (r.Pods.Overlaps(dst) || r.Services.Overlaps(dst)) {
			return "which another proa cluster uses (link " + link.Attrs().Name + ")"
		}
	}
	for _, link := range links {
		if link.Attrs().Index == linkIndex {
			return "which the host reaches through " + link.Attrs().Name
		}
	}
	return "for which the host has a route"
}

// Capture has the host take the packets for a range as its own, which IPVS needs, or ends that.
func Capture(cfg Config, prefix netip.Prefix, on bool) error {
	gateway, err := netlink.LinkByName(ownName(cfg.ID))
	if err != nil && !on { // the route has gone with it
		return nil
	} else if err != nil {
		return err
	}
	route := &netlink.Route{
		Table: unix.RT_TABLE_LOCAL, Type: unix.RTN_LOCAL, Scope: netlink.SCOPE_HOST, Dst: ipNet(prefix), LinkIndex: gateway.Attrs().Index, Src: cfg.Gateway().AsSlice(),
	}
	if on {
		return netlink.RouteReplace(route)
	}
	if err := netlink.RouteDel(route); !errors.Is(err, unix.ESRCH) {
		return err
	}
	return nil
}
