//go:build linux

package podnet

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/userdata"
	"golang.org/x/sys/unix"

	"github.com/proa-run/proa/internal/network/nft"
	"github.com/proa-run/proa/internal/network/relay"
)

// portsTable leads host ports to pods. Each rule bears the ID of its sandbox.
func portsTable(id string) *nftables.Table { return nft.Table(ownName(id) + "-ports") }

func portChains(id string) []*nftables.Chain {
	chain := func(name string, hook *nftables.ChainHook) *nftables.Chain {
		return &nftables.Chain{Table: portsTable(id), Name: name, Type: nftables.ChainTypeNAT, Hooknum: hook, Priority: nftables.ChainPriorityNATDest}
	}
	return []*nftables.Chain{chain("prerouting", nftables.ChainHookPrerouting), chain("output", nftables.ChainHookOutput)}
}

var (
	loopback  = netip.MustParsePrefix("127.0.0.0/8")
	protocols = map[string]byte{"tcp": unix.IPPROTO_TCP, "udp": unix.IPPROTO_UDP, "sctp": unix.IPPROTO_SCTP}
)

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
		go forward(listener, pod)
	case host.Addr().IsLoopback():
		return errors.New("only TCP can be published on loopback")
	}
	conn, err := nft.Dial()
	if err != nil {
		return err
	}
	defer conn.CloseLasting()
	rule := nft.All(nft.ToThisHost(), nft.NotIn(nft.Destination, loopback), nft.ToPort(protocols[protocol], host.Port()))
	if !host.Addr().IsUnspecified() {
		rule = nft.All(rule, nft.In(nft.Destination, netip.PrefixFrom(host.Addr(), 32)))
	}
	conn.AddTable(portsTable(n.cfg.ID))
	for _, chain := range portChains(n.cfg.ID) {
		conn.AddChain(chain)
		conn.AddRule(&nftables.Rule{Table: chain.Table, Chain: chain, Exprs: nft.All(rule, nft.SendTo(pod)), UserData: mark(sandboxID)})
	}
	return nft.Commit(conn)
}

func mark(sandboxID string) []byte {
	return userdata.AppendString(nil, userdata.TypeComment, sandboxID)
}

func forward(listener net.Listener, pod netip.AddrPort) {
	for {
		client, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(time.Second) // for descriptors to come free
			continue
		}
		go func() {
			defer client.Close()
			if server, err := net.DialTimeout("tcp", pod.String(), time.Minute); err == nil {
				relay.Join(client, server)
			}
		}()
	}
}

// unpublish also finds the rules that an earlier process made.
func (n *Network) unpublish(sandboxID string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, listener := range n.listeners[sandboxID] {
		_ = listener.Close()
	}
	delete(n.listeners, sandboxID)
	conn, err := nft.Dial()
	if err != nil {
		return err
	}
	defer conn.CloseLasting()
	if _, err := conn.ListTableOfFamily(portsTable(n.cfg.ID).Name, nftables.TableFamilyIPv4); errors.Is(err, unix.ENOENT) {
		return nil
	}
	for _, chain := range portChains(n.cfg.ID) {
		rules, err := conn.GetRules(chain.Table, chain)
		for _, rule := range rules {
			if bytes.Equal(rule.UserData, mark(sandboxID)) {
				err = errors.Join(err, conn.DelRule(rule))
			}
		}
		if err != nil {
			return fmt.Errorf("withdraw the pod's host ports: %w", err)
		}
	}
	return nft.Commit(conn)
}
