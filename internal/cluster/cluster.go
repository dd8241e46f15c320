// Package cluster assembles a control plane from its parts, and gives them one life cycle: they
// start in order, and stop in reverse.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/proa-run/proa/internal/admission/quota"
	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/controller/bootstrap"
	"github.com/proa-run/proa/internal/crd"
	"github.com/proa-run/proa/internal/crd/custom"
	"github.com/proa-run/proa/internal/datadir"
	"github.com/proa-run/proa/internal/fleet"
	"github.com/proa-run/proa/internal/httpapi"
	"github.com/proa-run/proa/internal/kinds/apiextensions"
	"github.com/proa-run/proa/internal/kinds/builtin"
	"github.com/proa-run/proa/internal/loop"
	"github.com/proa-run/proa/internal/network/ports"
	"github.com/proa-run/proa/internal/node/usage"
	"github.com/proa-run/proa/internal/pki"
	"github.com/proa-run/proa/internal/registry"
	"github.com/proa-run/proa/internal/store"
	"github.com/proa-run/proa/internal/webhook"
)

// Cluster is a running control plane.
type Cluster struct {
	config      Config
	dir         *datadir.Dir
	keys        *pki.Keys
	store       *store.Store
	fence       *store.Fence
	registry    *registry.Registry
	metrics     *loop.Metrics
	api         *httpapi.Server
	front       *front
	bootstrap   *bootstrap.Keeper
	admin       atomic.Pointer[rest.Config]
	guards      guards
	rotating    sync.Mutex
	switches    switches
	scheduler   loop.Part
	services    *webhook.Services
	usage       usage.Sources
	fleet       *fleet.Fleet
	ports       ports.Book
	nodeAddress atomic.Pointer[netip.Addr]
	ready       atomic.Bool
	// quotaLocks are shared by the admission plugin and the controller.
	quotaLocks quota.Locks

	mu sync.Mutex
	// undo holds what stops each thing that has started, in the order of starting.
	undo    []func() error
	stopped bool
}

// Start returns a cluster that is ready. ctx bounds the start, not the cluster's life.
func Start(ctx context.Context, config Config) (*Cluster, error) {
	config, err := config.Resolve()
	if err != nil {
		return nil, err
	}
	c := &Cluster{config: config, metrics: loop.NewMetrics(), switches: switches{off: config.Disable, kept: config.Keep}}
	for _, step := range []func(context.Context) error{
		c.configureScheduler, c.readSecurity, c.openDir, c.listen, c.openStore, c.buildGuards, c.buildFleet, c.buildAPI, c.startParts, c.awaitDefaultAccount, c.serve,
	} {
		if err := step(ctx); err != nil {
			return nil, errors.Join(err, c.Stop())
		}
	}
	c.ready.Store(true)
	return c, nil
}

func (c *Cluster) openDir(context.Context) (err error) {
	if c.dir, err = datadir.Open(c.config.DataDir, c.config.ServiceCIDR, c.config.PodCIDR); err != nil {
		return err
	}
	c.onStop(c.dir.Close)
	if c.keys, err = pki.Load(c.dir, c.config.Security.SecretsKeyFile); err == nil {
		c.keys.CA.Life = cmp.Or(c.config.Security.CertificateLife, c.keys.CA.Life)
		c.keys.FrontProxy.Life = c.keys.CA.Life
	}
	return err
}

func (c *Cluster) openStore(ctx context.Context) (err error) {
	served := builtin.Kinds(builtin.Ranges{ServiceCIDR: c.config.ServiceCIDR, NodePorts: nodePorts})
	c.store, err = store.Open(ctx, store.Config{
		Dir: c.dir.Join(datadir.Etcd), Resources: registry.Stored(served), SecretKeys: c.keys.Secrets,
		NewCustom: func() store.Object { return &custom.Object{} },
		Quota:     c.config.StoreQuota, Retention: c.config.Retention, Log: c.config.Log, OnSharedChange: c.config.OnSharedChange,
	})
	if err != nil {
		return err
	}
	c.onStop(func() error { c.store.Close(); return nil })
	c.registry = registry.New(c.store, served, c.config.Clock)
	c.fence, err = c.store.NewFence(ctx)
	c.services = webhook.NewServices(c.Client("webhook"))
	c.registry.Define(apiextensions.Resource, crd.New(crd.Config{
		Services: c.services, CacheBytes: max(c.config.ConversionCache, 0), CacheTTL: c.config.ConversionTTL, Clock: c.config.Clock, Metrics: c.metrics,
	}).Define)
	return err
}

// onStop adds to what Stop does, and reports whether Stop is still to come.
func (c *Cluster) onStop(undo func() error) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.undo = append(c.undo, undo)
	return !c.stopped
}

// Stop stops everything, and returns once it has. A second call does nothing.
func (c *Cluster) Stop() (err error) {
	c.ready.Store(false)
	c.mu.Lock()
	undo := c.undo
	c.undo, c.stopped = nil, true
	c.mu.Unlock()
	for _, step := range slices.Backward(undo) {
		err = errors.Join(err, step())
	}
	return err
}

// Config returns the config that the cluster runs with, defaults included.
func (c *Cluster) Config() Config { return c.config }

// Dir returns the cluster's data directory.
func (c *Cluster) Dir() *datadir.Dir { return c.dir }

// RESTConfig returns the administrator's credentials, with no limit on the client's rate.
func (c *Cluster) RESTConfig() *rest.Config { return rest.CopyConfig(c.admin.Load()) }

// Client returns a local client, which writes as a field manager of the given name.
func (c *Cluster) Client(name string) client.Interface { return c.registry.Client(name, c.fence) }

// AttachNode makes a node's logs and streams reachable. The handler serves the routes of upstream's kubelet.
func (c *Cluster) AttachNode(name string, handler http.Handler) { c.api.AttachNode(name, handler) }

// ReportUsage feeds the metrics API and the autoscaler from source too.
func (c *Cluster) ReportUsage(source usage.Source) error {
	if !c.fleet.Includes(fleet.Metrics) {
		return nil
	}
	c.usage.Add(source)
	return c.ServeGroup(usage.Resources(), usage.Handler(c.Client("metrics"), &c.usage))
}

// ServeGroup lists an API group version in discovery, and passes its requests to handler.
func (c *Cluster) ServeGroup(resources metav1.APIResourceList, handler http.Handler) error {
	return c.api.ServeGroup(resources, handler)
}

// UserConfig returns the credentials of a user, who has no rights but those that roles give.
func (c *Cluster) UserConfig(name string, groups ...string) (*rest.Config, error) {
	pair, err := c.keys.CA.IssueClient(name, groups...)
	return &rest.Config{
		Host: "https://" + c.front.local().String(), QPS: -1,
		TLSClientConfig: rest.TLSClientConfig{CAData: c.keys.CA.PEM, CertData: pair.Certificate, KeyData: pair.Key},
	}, err
}

// Authority returns the cluster's CA.
func (c *Cluster) Authority() *pki.Authority { return c.keys.CA }

// Patterns lists the API's routes that are not resources.
func (c *Cluster) Patterns() []string { return c.api.Patterns() }

// Services leads the server's own calls to the endpoints of Services.
func (c *Cluster) Services() *webhook.Services { return c.services }
