//go:build linux

package host

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"strings"

	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/internal/datadir"
	"github.com/proa-run/proa/internal/loop"
	"github.com/proa-run/proa/internal/network/podnet"
	"github.com/proa-run/proa/internal/network/policy"
)

// defaultGuests is the range of a machine's further nodes.
var defaultGuests = netip.MustParsePrefix("10.243.0.0/24")

// startReal runs the control plane, its own node and the machine's further nodes.
func (h *Host) startReal(ctx context.Context, config Config) error {
	resolved, err := config.Cluster.Resolve()
	if err != nil {
		return err
	}
	network := podnet.Config{Pods: resolved.PodCIDR, Services: resolved.ServiceCIDR, Foreign: config.Node.foreign()}
	if config.Nodes = cmp.Or(config.Nodes, countNodes(resolved.DataDir)); config.Nodes > 1 {
		if network.Guests = cmp.Or(config.NodeCIDR, defaultGuests); network.Foreign {
			return errors.New("--nodes needs proa's own runtime and network: leave out --cri-endpoint and --cni-conf-dir")
		}
	}
	// This comes before the data directory is made, which fixes the ranges.
	if err := config.Node.check(resolved.DataDir, network); err != nil {
		return err
	}
	if err := makeParents(resolved.DataDir); err != nil {
		return err
	}
	resolved.ExtraIPs = append(resolved.ExtraIPs, network.Gateway())
	if h.Cluster, err = cluster.Start(ctx, resolved); err == nil {
		h.adopt(h.Cluster.Dir(), h.Cluster.Stop)
		err = h.startOwnNode(ctx, config, network)
	}
	// Even a failed start may have made the directory, and it should not stay root's.
	if dir, unmade := datadir.Inspect(resolved.DataDir); unmade == nil {
		err = errors.Join(err, handOver(dir))
	}
	return err
}

func (h *Host) startOwnNode(ctx context.Context, config Config, network podnet.Config) (err error) {
	c := h.Cluster
	network.ID, network.Address = h.dir.ID, cmp.Or(config.Node.Address, ownAddress(c, network))
	if err := retireSimulatedNodes(ctx, c.Client(clientName)); err != nil {
		return err
	}
	if h.NodeName, err = keptName(h.dir); err != nil {
		return err
	}
	c.Fleet().SetOwnNode(h.NodeName, disk(h.dir))
	m := member{
		NodeConfig: config.Node, dir: h.dir, name: h.NodeName, terms: c.Fleet().Terms, network: network,
		policy: func(ctx context.Context, r policy.Request) (policy.Answer, error) {
			return c.Fleet().Planner.Await(ctx, h.NodeName, r)
		},
		run: func(part loop.Part) error {
			stop, err := c.Run(part)
			if err == nil {
				h.undo = append(h.undo, func() error { stop(); return nil })
			}
			return err
		},
		connected: func() error { return c.ServePodsAt(network.Gateway()) },
	}
	if m.ports, err = c.AddOwnNode(network.Address); err != nil {
		return err
	}
	agent, err := h.startNode(ctx, m)
	if err != nil {
		return err
	}
	c.AttachNode(h.NodeName, agent.Handler())
	if err := c.ReportUsage(agent); err != nil {
		return err
	}
	return h.startGuests(ctx, config, network)
}

// ownAddress is the one at which other machines reach the server, if they can. Else it is one that lasts, if guests need it.
func ownAddress(c *cluster.Cluster, network podnet.Config) netip.Addr {
	wayOut := podnet.AddressTowards(netip.Addr{})
	advertised, open := c.Advertised()
	everywhere, _, _ := net.SplitHostPort(c.Config().Listen)
	switch {
	case open && !c.Config().Advertise.IsValid() && wayOut.IsValid() && (everywhere == "" || net.ParseIP(everywhere).IsUnspecified()):
		return wayOut
	case open && podnet.IsOwn(advertised) && !network.Pods.Contains(advertised):
		return advertised
	case network.Guests.IsValid():
		return network.Guest(1)
	}
	return cmp.Or(wayOut, network.Gateway())
}

// keptName is the host's name at the first start. It is kept, because pods are bound to it and a
// laptop's name changes with its network.
func keptName(dir *datadir.Dir) (string, error) {
	path := dir.Join(datadir.Node, "name")
	if kept, err := os.ReadFile(path); !errors.Is(err, fs.ErrNotExist) {
		return strings.TrimSpace(string(kept)), err
	}
	if err := os.MkdirAll(dir.Join(datadir.Node), 0o700); err != nil {
		return "", err
	}
	return hostName(dir), datadir.WriteFile(path, []byte(hostName(dir)+"\n"))
}
