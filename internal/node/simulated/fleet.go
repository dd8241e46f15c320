// Package simulated runs nodes that keep the agent's contract without running containers.
// Annotations decide what their pods do. A whole fleet shares its watches and its workers.
package simulated

import (
	"context"
	"fmt"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/loop"
	"github.com/proa-run/proa/internal/node/presence"
)

const (
	// MaxNodes is the size of the largest fleet.
	MaxNodes = 100_000
	// workers is how many writes a loop has under way. etcd commits concurrent ones together.
	workers = 32
)

// Config describes a fleet.
type Config struct {
	Nodes int
	// PodCIDR holds the addresses of all the fleet's pods.
	PodCIDR netip.Prefix
	// Version is what the nodes report as their kubelet's version.
	Version string
	Labels  map[string]string
	Taints  []corev1.Taint
}

// Fleet is a set of simulated nodes. It is also the [usage.Source] for them and their pods.
type Fleet struct {
	config Config
	names  []string
	// addresses holds each node's own address, by name.
	addresses map[string]netip.Addr
	// running is nil until Start.
	running atomic.Pointer[simulation]
}

// New returns a fleet of nodes named simulated-1, simulated-2 and so on.
func New(config Config) *Fleet {
	f := &Fleet{config: config, addresses: map[string]netip.Addr{}}
	addr := netip.AddrFrom4([4]byte{198, 18, 0, 0}) // a range that is set aside for tests, and never routed
	for i := range min(config.Nodes, MaxNodes) {
		name := "simulated-" + strconv.Itoa(i+1)
		addr = addr.Next()
		f.names, f.addresses[name] = append(f.names, name), addr
	}
	return f
}

// Names returns the names of the nodes. The caller must not change the slice.
func (f *Fleet) Names() []string { return f.names }

// simulation is a fleet from one Start to the end of its context.
type simulation struct {
	*Fleet
	env      *loop.Env
	report   *presence.Reporter
	nodes    client.Typed[*corev1.Node]
	pods     client.Typed[*corev1.Pod]
	podIPs   *addressPool
	podLoop  *loop.Loop[client.Key]
	nodeLoop *loop.Loop[string]
	// endingSince maps the UID of a pod that takes time to stop to when it began.
	endingSince sync.Map
}

// Start is a [loop.Start]. It returns once every node is registered.
func (f *Fleet) Start(ctx context.Context, env *loop.Env) error {
	if f.config.Nodes < 0 || f.config.Nodes > MaxNodes {
		return fmt.Errorf("cannot simulate %d nodes: the number must be from 0 to %d", f.config.Nodes, MaxNodes)
	}
	if !f.config.PodCIDR.IsValid() {
		return fmt.Errorf("simulated nodes need a pod range, not %q", f.config.PodCIDR)
	}
	s := &simulation{
		Fleet: f, env: env, report: presence.NewReporter(env),
		nodes: client.For[*corev1.Node](env.Client), pods: client.For[*corev1.Pod](env.Client),
		podIPs: newAddressPool(f.config.PodCIDR),
	}
	// Two loops, so that a flood of pods cannot hold up a heartbeat.
	s.podLoop, s.nodeLoop = loop.New(ctx, env, s.syncPod), loop.New(ctx, env, s.syncNode)
	if err := s.report.WatchLeases(ctx, client.Query{}); err != nil {
		return err
	}
	if err := s.registerAll(ctx); err != nil {
		return err
	}
	if err := s.nodes.Watch(ctx, client.Query{}, s.nodeChanged); err != nil {
		return err
	}
	if err := s.pods.Watch(ctx, client.Query{}, s.podChanged); err != nil {
		return err
	}
	s.nodeLoop.Start(ctx, min(workers, len(f.names)))
	s.podLoop.Start(ctx, workers)
	f.running.Store(s)
	return nil
}
