//go:build linux

// Package host runs a whole cluster on this machine: the control plane and, with root, a real node
// made of the container runtime, the pod network, the Service proxy and the agent. It also stops
// such a cluster from outside, and removes it.
//
// The runtime is a process of its own and the network lives in the kernel, so pods outlast this
// process until something takes the node down.
package host

import (
	"context"
	"errors"
	"os"
	"slices"
	"syscall"

	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/internal/datadir"
	"github.com/proa-run/proa/internal/node"
	"github.com/proa-run/proa/internal/node/simulated"
	"github.com/proa-run/proa/internal/runtime"
	"github.com/proa-run/proa/internal/runtime/image"
)

// Config describes a cluster on this machine.
type Config struct {
	Cluster cluster.Config
	Node    node.Options
	// Registries says how proa's own runtime pulls.
	Registries image.Registries
	// CRIEndpoint is the socket of another runtime, to use in place of proa's own.
	CRIEndpoint string
	// RuntimeCommand returns the arguments with which this program calls [ServeRuntime].
	RuntimeCommand func(dataDir string) []string
}

// Host is a running cluster with its node.
type Host struct {
	Cluster *cluster.Cluster
	// NodeName is the node's name in the cluster.
	NodeName string
	// Simulated is set when, for lack of root, the node runs no containers.
	Simulated bool

	// inherited is set when the runtime was running before this start.
	inherited bool
	// undo holds what stops each of the node's parts in this process, in the order of starting.
	undo []func() error
}

// Start returns once a pod can run. If it fails, the machine is as it was but for the data directory.
func Start(ctx context.Context, config Config) (*Host, error) {
	h := &Host{Simulated: os.Geteuid() != 0}
	if slices.Contains(config.Cluster.Disable, "nodes") {
		return nil, errors.New("`proa up` always runs a node: for the control plane alone, use `proa server`")
	}
	if err := checkAccess(config.Cluster.DataDir); err != nil {
		return nil, err
	}
	start := h.startReal
	if h.Simulated && (config.CRIEndpoint != "" || config.Node.StaticPods != "") {
		return nil, errors.New("--cri-endpoint and --static-pods are for real containers, which need root: use sudo")
	}
	if h.Simulated {
		start = h.startSimulated
	}
	err := start(ctx, config)
	// Without the controller that lifts a new node's taint, there is nothing to wait for.
	if off := config.Cluster.Disable; err == nil && !slices.Contains(off, "controllers") && !slices.Contains(off, "node-lifecycle") {
		err = awaitNode(ctx, h.Cluster.Client(clientName), h.NodeName)
	}
	if err != nil && h.Cluster != nil {
		err = errors.Join(err, h.Abort())
	}
	if err != nil {
		return nil, err
	}
	return h, nil
}

func (h *Host) startSimulated(ctx context.Context, config Config) (err error) {
	config.Cluster.Simulate = 1
	config.Cluster.NodeLabels, config.Cluster.NodeTaints = config.Node.Labels, config.Node.Taints
	h.NodeName = simulated.New(simulated.Config{Nodes: 1}).Names()[0]
	h.Cluster, err = cluster.Start(ctx, config.Cluster)
	return err
}

func (h *Host) startReal(ctx context.Context, config Config) error {
	resolved, err := preflight(config.Cluster, config.CRIEndpoint != "")
	if err != nil {
		return err
	}
	if err := makeParents(resolved.DataDir); err != nil {
		return err
	}
	h.Cluster, err = cluster.Start(ctx, resolved)
	if err == nil {
		h.inherited = runtime.Running(runtimeOf(h.Cluster.Dir())) || foreignEndpoint(h.Cluster.Dir()) != ""
		err = h.startNode(ctx, config)
	}
	// Even a failed start may have made the directory, and it should not stay root's.
	if dir, unmade := datadir.Inspect(resolved.DataDir); unmade == nil {
		err = errors.Join(err, handOver(dir))
	}
	return err
}

// Stop ends what runs in this process. Pods keep running, and Services keep answering.
func (h *Host) Stop() error { return errors.Join(h.stopParts(), h.Cluster.Stop()) }

// Down also stops the pods, and takes the node off the machine.
func (h *Host) Down() error {
	// The cluster stops last: it holds the directory's lock.
	return errors.Join(h.stopParts(), removeNode(h.Cluster.Dir()), h.Cluster.Stop())
}

// Abort takes back a start. It spares the pods that were running before.
func (h *Host) Abort() error {
	if h.inherited {
		return h.Stop()
	}
	return h.Down()
}

func (h *Host) stopParts() (err error) {
	for _, undo := range slices.Backward(h.undo) {
		err = errors.Join(err, undo())
	}
	h.undo = nil
	return err
}

// OpenLog opens the cluster's log file for appending.
func (h *Host) OpenLog() (*os.File, error) {
	dir := h.Cluster.Dir()
	log, err := os.OpenFile(dir.Join(datadir.LogFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	if err := giveToInvoker(log.Name()); err != nil {
		return nil, errors.Join(err, log.Close())
	}
	return log, nil
}
