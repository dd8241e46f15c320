package cluster

import (
	"github.com/proa-run/proa/internal/loop"
	"github.com/proa-run/proa/internal/node/simulated"
	"github.com/proa-run/proa/internal/version"
)

// simulatedNodes returns the part that plays them.
func (c *Cluster) simulatedNodes() ([]loop.Part, error) {
	if c.config.Simulate == 0 {
		return nil, nil
	}
	fleet := simulated.New(simulated.Config{
		Nodes: c.config.Simulate, PodCIDR: c.config.PodCIDR, Version: version.Kubernetes, Labels: c.config.NodeLabels, Taints: c.config.NodeTaints,
	})
	for _, name := range fleet.Names() {
		c.AttachNode(name, fleet.Handler())
	}
	return []loop.Part{{Name: "simulated-nodes", Start: fleet.Start}}, c.ReportUsage(fleet)
}
