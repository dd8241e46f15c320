package testcluster

import (
	"log/slog"

	"github.com/proa-run/proa/internal/cluster"
)

// Option changes what a cluster is started with.
type Option struct{ apply func(*cluster.Config) }

// Nodes sets the number of simulated nodes.
func Nodes(n int) Option {
	return Option{func(c *cluster.Config) { c.Simulate = n }}
}

// Disable leaves parts out, for suites that write status themselves. It takes what `proa server
// --disable` does: "scheduler", "nodes", "controllers", or the name of one controller or admission
// plugin. An unknown name fails the start with the list of names.
func Disable(names ...string) Option {
	return Option{func(c *cluster.Config) { c.Disable = append(c.Disable, names...) }}
}

// Envtest makes the cluster behave as controller-runtime's envtest: only the API runs, and pods
// need no ServiceAccount. Nothing is scheduled, collected or finalized.
func Envtest() Option {
	return Disable("scheduler", "nodes", "controllers", "ServiceAccount")
}

// EnvtestWithCleanup is [Envtest] with the two things that suites miss most: garbage collection by
// owner, and namespaces that really go when deleted. Claims lose the finalizer that admission gives
// them, which would otherwise hold up both.
func EnvtestWithCleanup() Option {
	return Option{func(c *cluster.Config) {
		Envtest().apply(c)
		c.Keep = append(c.Keep, "garbage-collector", "namespace", "pvc-protection")
	}}
}

// Log sends the cluster's log to a logger.
func Log(log *slog.Logger) Option {
	return Option{func(c *cluster.Config) { c.Log = log }}
}
