package cluster

import (
	"context"
	"net/netip"
	"strconv"
	"sync"

	"github.com/proa-run/proa/internal/fleet"
	"github.com/proa-run/proa/internal/loop"
	"github.com/proa-run/proa/internal/network/ingress"
	"github.com/proa-run/proa/internal/network/ports"
	"github.com/proa-run/proa/internal/network/proxy"
	"github.com/proa-run/proa/internal/node/localdisk"
)

// buildFleet readies the server for agents. What only real nodes need starts with the first of them.
func (c *Cluster) buildFleet(context.Context) error {
	id, err := strconv.ParseUint(c.dir.ID[:6], 16, 24)
	c.fleet = &fleet.Fleet{
		Terms:  fleet.Terms{Pods: c.config.PodCIDR, Services: c.config.ServiceCIDR, Overlay: uint32(id)},
		Client: c.Client("fleet"), Authority: c.keys.CA, Clock: c.config.Clock, LoopbackOnly: c.front.bound().Addr().IsLoopback(),
		Prepare: sync.OnceValue(c.startNodeParts), Attach: c.AttachNode,
	}
	for _, name := range []string{fleet.DNS, fleet.Ingress, fleet.Storage, fleet.Metrics, fleet.LoadBalancer} {
		if !c.switches.on(name, name) {
			c.fleet.Disabled = append(c.fleet.Disabled, name)
		}
	}
	c.services.DialWith(c.fleet.Dial)
	return err
}

func (c *Cluster) startNodeParts() error {
	address := c.front.advertised().Addr()
	if own := c.nodeAddress.Load(); own != nil && !c.config.Advertise.IsValid() {
		address = *own
	}
	for _, part := range []loop.Part{
		{Name: "provided", Start: c.fleet.Provide},
		{Name: "policy-planner", Start: c.fleet.Planner.Start},
		{Name: fleet.Storage, Start: localdisk.Config{DiskOf: c.fleet.DiskOf}.Start},
		{Name: fleet.LoadBalancer, Start: proxy.StartBalancer},
		{Name: fleet.Ingress, Start: ingress.Config{
			HTTPPort: c.config.IngressHTTPPort, HTTPSPort: c.config.IngressHTTPSPort, Address: address, Services: c.services, Ports: &c.ports,
		}.Start},
	} {
		if c.fleet.Includes(part.Name) {
			if _, err := c.Run(part); err != nil {
				return err
			}
		}
	}
	return c.ReportUsage(&c.fleet.Usage)
}

// Fleet returns the server's side of its real nodes.
func (c *Cluster) Fleet() *fleet.Fleet { return c.fleet }

// AddOwnNode prepares for a node in this process, and returns the book in which it holds ports.
func (c *Cluster) AddOwnNode(address netip.Addr) (*ports.Book, error) {
	c.nodeAddress.Store(&address)
	return &c.ports, c.fleet.Prepare()
}
