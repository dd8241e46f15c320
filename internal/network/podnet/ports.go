//go:build linux

package podnet

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/google/nftables"
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/network/nft"
	"github.com/proa-run/proa/internal/network/ports"
)

// portsTable leads host ports to pods.
func portsTable(id string) *nftables.Table { return nft.Table(ownName(id) + "-ports") }

var loopback = netip.MustParsePrefix("127.0.0.0/8")

// Publish leads a port of the host to a pod, until Detach. Rules carry the traffic and keep its source.
// A TCP port also gets a listener: that finds a port in use, and serves loopback, which rules cannot.
func (n *Network) Publish(sandboxID, protocol string, host, pod netip.AddrPort) error {
	switch {
	case !host.Addr().Is4():
		return errors.New("pods have no IPv6 addresses")
	case protocol == "tcp":
		listener, err := net.Listen("tcp4", host.String())
		if err != nil {
			return err
		}
		n.mu.Lock()
		n.listeners[sandboxID] = append(n.listeners[sandboxID], listener)
		n.mu.Unlock()
		go ports.Forward(listener, func(net.Conn) (netip.AddrPort, bool) { return pod, true })
	case host.Addr().IsLoopback():
		return errors.New("only TCP can be published on loopback")
	}
	rule := nft.All(nft.ToThisHost(), nft.NotIn(nft.Destination, loopback), nft.ToPort(nft.Protocols[corev1.Protocol(strings.ToUpper(protocol))], host.Port()))
	if !host.Addr().IsUnspecified() {
		rule = nft.All(rule, nft.In(nft.Destination, netip.PrefixFrom(host.Addr(), 32)))
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.published[sandboxID] = append(n.published[sandboxID], nft.All(rule, nft.SendTo(pod)))
	return n.writePorts()
}

func (n *Network) writePorts() error {
	rules := slices.Concat(slices.Collect(maps.Values(n.published))...)
	if len(rules) == 0 {
		return nft.DeleteTable(portsTable(n.cfg.ID))
	}
	return nft.Rewrite(portsTable(n.cfg.ID).Name, func(d *nft.Draft) {
		d.NAT("prerouting", nftables.ChainHookPrerouting, nftables.ChainPriorityNATDest, rules...)
		d.NAT("output", nftables.ChainHookOutput, nftables.ChainPriorityNATDest, rules...)
	})
}

// KeepPorts removes the host ports of an earlier process, whose pods have ended with it. It then
// restores this one's whenever they are flushed, until ctx ends.
func (n *Network) KeepPorts(ctx context.Context) {
	for stale := true; ctx.Err() == nil; time.Sleep(nft.CheckInterval) {
		n.mu.Lock()
		if stale || len(n.published) > 0 && !nft.Intact(portsTable(n.cfg.ID).Name, "prerouting", "output") {
			stale = n.writePorts() != nil
		}
		n.mu.Unlock()
	}
}

func (n *Network) unpublish(sandboxID string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, listener := range n.listeners[sandboxID] {
		_ = listener.Close()
	}
	delete(n.listeners, sandboxID)
	if n.published[sandboxID] == nil {
		return nil
	}
	delete(n.published, sandboxID)
	return n.writePorts()
}
