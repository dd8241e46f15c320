package builtin

import (
	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/coordination"
	"github.com/proa-run/proa/internal/kinds/core"
	"github.com/proa-run/proa/internal/kinds/discovery"
	"github.com/proa-run/proa/internal/kinds/events"
)

// platform lists what workloads stand on: nodes, networks, configuration, access and policy.
func platform(ranges Ranges) []*kinds.Kind {
	return []*kinds.Kind{
		core.ConfigMap(),
		core.Endpoints(),
		core.Event(),
		core.Namespace(),
		core.Node(),
		core.Secret(),
		core.Service(ranges.ServiceCIDR, ranges.NodePorts),
		core.ServiceAccount(),
		coordination.Lease(),
		discovery.EndpointSlice(),
		events.Event(),
	}
}
