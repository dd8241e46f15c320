package cluster

import (
	"github.com/proa-run/proa/internal/controller/accounts"
	"github.com/proa-run/proa/internal/controller/endpoints"
	"github.com/proa-run/proa/internal/controller/garbage"
	"github.com/proa-run/proa/internal/controller/namespace"
	"github.com/proa-run/proa/internal/loop"
	"github.com/proa-run/proa/internal/node/usage"
	"github.com/proa-run/proa/internal/registry"
)

// healingControllers keep the cluster around the workloads in order.
func (c *Cluster) healingControllers(_ usage.Source) []loop.Part {
	return []loop.Part{
		{Name: accountsPart, Start: accounts.Start},
		{Name: "root-ca", Start: accounts.PublishRootCA(c.keys.CA.PEM)},
		{Name: "endpointslice", Start: endpoints.StartSlices},
		{Name: "endpoints", Start: endpoints.StartLegacy},
		{Name: "endpointslice-mirroring", Start: endpoints.StartMirroring},
		{Name: "garbage-collector", Start: garbage.Start},
		{Name: "namespace", Start: namespace.Start},
	}
}

// healingPlugins come last in admission.
func (*Cluster) healingPlugins() []registry.Plugin { return nil }
