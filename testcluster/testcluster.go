// Package testcluster runs a Kubernetes cluster inside a Go test: the API, the controllers, the
// scheduler and simulated nodes, on which pods become ready without containers. It needs no root,
// no cgo and no download, and one process can run many.
//
//	func TestOperator(t *testing.T) {
//		clients := kubernetes.NewForConfigOrDie(testcluster.Start(t))
//		...
//	}
package testcluster

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/internal/datadir"
	"github.com/proa-run/proa/internal/loop"
)

// Cluster is a running cluster.
type Cluster struct {
	cluster  *cluster.Cluster
	clock    *loop.MovableClock
	webhooks WebhookServer
}

// Start returns the administrator's credentials for a new cluster, which stops with the test and
// logs its warnings there. The cluster has one node unless an option says otherwise.
func Start(t testing.TB, options ...Option) *rest.Config {
	t.Helper()
	log := slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	c, err := New(context.Background(), append([]Option{Log(log)}, options...)...)
	if err != nil {
		t.Fatalf("testcluster: %v", err)
	}
	t.Cleanup(func() {
		if err := c.Stop(); err != nil {
			t.Errorf("testcluster: %v", err)
		}
	})
	return c.Config()
}

// New is Start for TestMain and Ginkgo, and for tests that move the clock. ctx bounds only the
// start; call [Cluster.Stop] at the end.
func New(ctx context.Context, options ...Option) (*Cluster, error) {
	dir, err := os.MkdirTemp("", "proa-testcluster-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{clock: &loop.MovableClock{}}
	config := settings{Config: cluster.Config{DataDir: dir, Listen: "127.0.0.1:0", Simulate: 1, Clock: c.clock}}
	for _, option := range options {
		if option.apply != nil {
			option.apply(&config)
		}
	}
	if c.cluster, err = cluster.Start(ctx, config.Config); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	if err := c.install(ctx, config); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

// Config returns the administrator's credentials, with no limit on the client's rate.
func (c *Cluster) Config() *rest.Config { return c.cluster.RESTConfig() }

// ConfigFor returns the credentials of a user, who has only the rights that roles give.
func (c *Cluster) ConfigFor(user string, groups ...string) (*rest.Config, error) {
	return c.cluster.UserConfig(user, groups...)
}

// Kubeconfig returns the path of a file with the same credentials, for kubectl and Helm.
func (c *Cluster) Kubeconfig() string { return c.cluster.Dir().Join(datadir.Kubeconfig) }

// Advance moves the cluster's clock forward, and lets it run on from there. Controllers, nodes and
// objects' timestamps follow that clock, so a CronJob fires and a toleration ends without a wait.
func (c *Cluster) Advance(d time.Duration) { c.clock.Advance(max(d, 0)) }

// Now returns the time on the cluster's clock, for a controller under test to share.
func (c *Cluster) Now() time.Time { return c.clock.Now() }

// Stop stops the cluster and removes its data. A second call does nothing.
func (c *Cluster) Stop() error {
	return errors.Join(c.cluster.Stop(), os.RemoveAll(c.cluster.Dir().Path))
}
