package cluster

import (
	"net"
	"net/netip"
	"os"
	"strconv"

	"github.com/proa-run/proa/internal/fleet"
	"github.com/proa-run/proa/internal/kinds/core"
	"github.com/proa-run/proa/internal/servers"
)

func (f *front) bound() netip.AddrPort {
	address := f.listener.Addr().(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(address.Addr().Unmap(), address.Port())
}

// local is where a client on this machine reaches the server.
func (f *front) local() netip.AddrPort {
	if address := f.bound(); !address.Addr().IsUnspecified() {
		return address
	}
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), f.bound().Port())
}

// addresses returns those that the server can be reached at.
func (f *front) addresses() []netip.Addr {
	if !f.bound().Addr().IsUnspecified() {
		return []netip.Addr{f.bound().Addr()}
	}
	var addresses []netip.Addr
	own, _ := net.InterfaceAddrs()
	for _, address := range own {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			addresses = append(addresses, prefix.Addr())
		}
	}
	return addresses
}

// advertised is where the `kubernetes` Service leads.
func (f *front) advertised() netip.AddrPort {
	for _, address := range append([]netip.Addr{f.advertise}, f.addresses()...) {
		if address.Is4() && address.IsGlobalUnicast() {
			return netip.AddrPortFrom(address, f.bound().Port())
		}
	}
	return f.local()
}

// hosts returns the names and addresses for the server's certificate.
func (c *Cluster) hosts() []string {
	hosts := []string{
		"localhost", "127.0.0.1", "::1", fleet.ServerName, c.front.advertised().Addr().String(), core.FirstServiceIP(c.config.ServiceCIDR).String(),
		"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local",
	}
	if name, err := os.Hostname(); err == nil && strconv.QuoteToASCII(name) == `"`+name+`"` {
		hosts = append(hosts, name)
	}
	if name, _, _ := net.SplitHostPort(c.config.Listen); name != "" {
		hosts = append(hosts, name)
	}
	for _, address := range c.front.addresses() {
		hosts = append(hosts, address.String())
	}
	for address := range c.front.also.Range {
		hosts = append(hosts, address.(netip.Addr).String())
	}
	return append(hosts, c.config.Security.Hosts...)
}

// ListenAlso serves the API at the same port of another address, and returns where that is.
func (c *Cluster) ListenAlso(address netip.Addr) (netip.AddrPort, error) {
	bound := c.front.bound()
	also := netip.AddrPortFrom(address, bound.Port())
	if !bound.Addr().IsUnspecified() && also != bound {
		listener, err := listenOn(also.String())
		if err != nil {
			return also, err
		}
		c.accept(listener)
	}
	return also, nil
}

// ServePodsAt makes the `kubernetes` Service lead to an address of the cluster's own, which outlasts
// the host's, unless the user has named one.
func (c *Cluster) ServePodsAt(address netip.Addr) error {
	c.front.also.Store(address, true)
	also, err := c.ListenAlso(address)
	if err == nil && !c.config.Advertise.IsValid() {
		c.server.Describe(func(r *servers.Record) { r.Endpoint = also })
	}
	return err
}

// Advertised returns the address at which other machines reach the server, if there is one.
func (c *Cluster) Advertised() (netip.Addr, bool) {
	address := c.front.advertised().Addr()
	return address, address.Is4() && address.IsGlobalUnicast()
}
