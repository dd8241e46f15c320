package cluster

import (
	"github.com/proa-run/proa/internal/loop"
	"github.com/proa-run/proa/internal/node/simulated"
	"github.com/proa-run/proa/internal/node/usage"
	"github.com/proa-run/proa/internal/version"
)

// simulatedNodes returns the part that plays them, and the source of their usage.
func (c *Cluster) simulatedNodes() ([]loop.Part, usage.Source, error) {
	fleet := simulated.New(simulated.Config{Nodes: c.config.Simulate, PodCIDR: c.config.PodCIDR, Version: version.Kubernetes})
	if c.config.Simulate == 0 {
		return nil, fleet, nil
	}
	for _, name := range fleet.Names() {
		c.AttachNode(name, fleet.Handler())
	}
	err := c.ServeGroup(usage.Resources(), usage.Handler(c.Client("metrics"), fleet))
	return []loop.Part{{Name: "simulated-nodes", Start: fleet.Start}}, fleet, err
}
