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

// forgetStaleFlows makes the UDP clients of changed Frontends choose again, unless their endpoint is
// still there. UDP has no end of connection, so a client that keeps sending from one port would keep
// a dead endpoint, or the lack of one, for ever.
func forgetStaleFlows(before, after Plan) error {
	stale := staleFlows{}
	for _, plan := range []Plan{before, after} {
		for frontend := range plan {
			if frontend.Protocol == corev1.ProtocolUDP {
				stale[frontend.Address] = after[frontend].Endpoints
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

// staleFlows holds the endpoints that each address still has.
type staleFlows map[netip.AddrPort][]netip.AddrPort

// MatchConntrackFlow implements [netlink.CustomConntrackFilter].
func (s staleFlows) MatchConntrackFlow(flow *netlink.ConntrackFlow) bool {
	endpoints, changed := s[addrPort(flow.Forward.DstIP, flow.Forward.DstPort)]
	return changed && flow.Forward.Protocol == unix.IPPROTO_UDP && !slices.Contains(endpoints, addrPort(flow.Reverse.SrcIP, flow.Reverse.SrcPort))
}

func addrPort(ip net.IP, port uint16) netip.AddrPort {
	addr, _ := netip.AddrFromSlice(ip)
	return netip.AddrPortFrom(addr.Unmap(), port)
}
