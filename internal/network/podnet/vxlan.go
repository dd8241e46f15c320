//go:build linux

package podnet

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/proa-run/proa/internal/network/nft"
)

const (
	overlayPort = 8472
	// overlayCost is the bytes that VXLAN adds to a packet.
	overlayCost = 50
)

func overlayName(id string) string  { return string(podLinks(id)) + "-vxlan" }
func overlayTable(id string) string { return ownName(id) + "-overlay" }

// overlayMAC is made of a node's address, so that nodes need not tell each other, nor broadcast.
func overlayMAC(node netip.Addr) net.HardwareAddr {
	return append([]byte{0x02, 'p'}, node.AsSlice()...)
}

// write makes the kernel send each range of pods to its hop. A node without peers opens no port.
func (o Overlay) write(peers map[string]peer, hops map[netip.Prefix]netip.Addr) error {
	link, _ := netlink.LinkByName(overlayName(o.ID)) // if it cannot be read, making it says why
	old, exists := link.(*netlink.Vxlan)
	if exists && (len(peers) == 0 || !old.SrcAddr.Equal(o.Address.AsSlice())) {
		if err := deleteLink(link); err != nil {
			return err
		}
		exists = false
	}
	if len(peers) == 0 {
		return nft.DeleteTable(nft.Table(overlayTable(o.ID)))
	}
	if o.Pods.Contains(o.Address) {
		return errors.New("other nodes cannot reach this one, which has no address outside the pod range: give it --node-ip")
	}
	if err := o.guard(peers); err != nil {
		return err
	}
	if !exists {
		attrs := netlink.NewLinkAttrs()
		attrs.Name, attrs.MTU, attrs.HardwareAddr, attrs.Group = overlayName(o.ID), o.uplinkMTU()-overlayCost, overlayMAC(o.Address), linkGroup
		link = &netlink.Vxlan{LinkAttrs: attrs, VxlanId: int(o.Network), SrcAddr: o.Address.AsSlice(), Port: overlayPort}
		if err := netlink.LinkAdd(link); err != nil {
			return linkError(attrs.Name, "CONFIG_VXLAN", err)
		}
	}
	if err := errors.Join(withoutIPv6(overlayName(o.ID)), netlink.LinkSetUp(link), o.route(link, hops)); err != nil {
		return fmt.Errorf("join the other nodes over UDP port %d: %w", overlayPort, err)
	}
	return nil
}

// guard takes VXLAN only from nodes, and keeps pods, which leave with their node's address, from sending any.
func (o Overlay) guard(peers map[string]peer) error {
	var addresses [][]byte
	for _, p := range peers {
		addresses = append(addresses, p.address.AsSlice())
	}
	return nft.Rewrite(overlayTable(o.ID), func(d *nft.Draft) {
		ours, nodes := nft.VXLAN(overlayPort, o.Network), d.Set("nodes", addresses, nftables.TypeIPAddr)
		d.Filter("input", nftables.ChainHookInput, afterIPVS,
			nft.All(ours, nft.Member(nodes, nft.Source), nft.Is(nft.Destination, o.Address), nft.Accept()), nft.All(ours, nft.Drop()))
		d.Filter("postrouting", nftables.ChainHookPostrouting, 0,
			nft.All(ours, nft.In(nft.Source, o.Pods), nft.Drop()), nft.All(ours, nft.Published(), nft.Drop()))
	})
}

func (o Overlay) route(link netlink.Link, hops map[netip.Prefix]netip.Addr) error {
	index := link.Attrs().Index
	routes, err := dump("routes", func() ([]netlink.Route, error) { return netlink.RouteList(link, netlink.FAMILY_V4) })
	for _, route := range routes {
		if _, wanted := hops[prefixOf(route.Dst)]; !wanted {
			err = errors.Join(err, netlink.RouteDel(&route))
		}
	}
	for pods, hop := range hops {
		gateway := pods.Addr().Next().AsSlice()
		err = errors.Join(err,
			netlink.NeighSet(&netlink.Neigh{LinkIndex: index, Family: unix.AF_BRIDGE, Flags: netlink.NTF_SELF, State: netlink.NUD_PERMANENT, IP: hop.AsSlice(), HardwareAddr: overlayMAC(hop)}),
			netlink.NeighSet(&netlink.Neigh{LinkIndex: index, State: netlink.NUD_PERMANENT, IP: gateway, HardwareAddr: overlayMAC(hop)}),
			netlink.RouteReplace(&netlink.Route{LinkIndex: index, Dst: ipNet(pods), Gw: gateway, Src: o.Gateway().AsSlice(), Flags: int(netlink.FLAG_ONLINK)}))
	}
	return err
}
