package testcluster

import (
	"log/slog"

	"github.com/proa-run/proa/internal/cluster"
)

// Option changes what a cluster is started with.
type Option struct{ apply func(*settings) }

type settings struct {
	cluster.Config
	crds, webhooks, converted []string
}

// Nodes sets the number of simulated nodes.
func Nodes(n int) Option {
	return Option{func(c *settings) { c.Simulate = n }}
}

// Disable leaves parts out, for suites that write status themselves. It takes what `proa server
// --disable` does: "scheduler", "nodes", "controllers", or the name of one controller or admission
// plugin. An unknown name fails the start with the list of names.
func Disable(names ...string) Option {
	return Option{func(c *settings) { c.Disable = append(c.Disable, names...) }}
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
	return Option{func(c *settings) {
		Envtest().apply(c)
		c.Keep = append(c.Keep, "garbage-collector", "namespace", "pvc-protection")
	}}
}

// Log sends the cluster's log to a logger.
func Log(log *slog.Logger) Option {
	return Option{func(c *settings) { c.Log = log }}
}

// CRDs installs the CustomResourceDefinitions in some files and folders. They are served by the
// time that the cluster starts.
func CRDs(paths ...string) Option {
	return Option{func(c *settings) { c.crds = append(c.crds, paths...) }}
}

// Webhooks installs the webhook configurations in some files and folders, and leads each webhook that
// names a Service to [Cluster.WebhookServer].
func Webhooks(paths ...string) Option {
	return Option{func(c *settings) { c.webhooks = append(c.webhooks, paths...) }}
}

// ConvertByWebhook has the named CRDs converted at the path /convert of [Cluster.WebhookServer].
// Those that name a Service for that are led there anyway.
func ConvertByWebhook(crds ...string) Option {
	return Option{func(c *settings) { c.converted = append(c.converted, crds...) }}
}
