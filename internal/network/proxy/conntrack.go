//go:build linux

package proxy

import (
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
)

// forgetStaleFlows makes UDP clients of a removed endpoint choose again. UDP has no end of
// connection, so a client that keeps sending from one port would keep its dead endpoint for ever.
func forgetStaleFlows(before, after Plan) error {
	stale := staleFlows{}
	for frontend, route := range before {
		for _, endpoint := range route.Endpoints {
			if frontend.Protocol == corev1.ProtocolUDP && !slices.Contains(after[frontend].Endpoints, endpoint) {
				stale[translation{frontend.Address, endpoint}] = true
			}
		}
	}
	if len(stale) == 0 {
		return nil
	}
	if _, err := netlink.ConntrackDeleteFilters(netlink.ConntrackTable, unix.AF_INET, stale); err != nil {
		return fmt.Errorf("forget the UDP flows of removed endpoints: %w", err)
	}
	return nil
}

type translation struct{ frontend, endpoint netip.AddrPort }

type staleFlows map[translation]bool

// MatchConntrackFlow implements [netlink.CustomConntrackFilter].
func (s staleFlows) MatchConntrackFlow(flow *netlink.ConntrackFlow) bool {
	return flow.Forward.Protocol == unix.IPPROTO_UDP && s[translation{
		frontend: addrPort(flow.Forward.DstIP, flow.Forward.DstPort),
		endpoint: addrPort(flow.Reverse.SrcIP, flow.Reverse.SrcPort),
	}]
}

func addrPort(ip net.IP, port uint16) netip.AddrPort {
	addr, _ := netip.AddrFromSlice(ip)
	return netip.AddrPortFrom(addr.Unmap(), port)
}
