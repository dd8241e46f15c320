//go:build linux

package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/proa-run/proa/internal/cgroup"
	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/internal/datadir"
	"github.com/proa-run/proa/internal/loop"
	"github.com/proa-run/proa/internal/network/podnet"
	"github.com/proa-run/proa/internal/network/proxy"
	"github.com/proa-run/proa/internal/node"
	"github.com/proa-run/proa/internal/node/localdisk"
	"github.com/proa-run/proa/internal/runtime"
	"github.com/proa-run/proa/internal/runtime/mounts"
	"github.com/proa-run/proa/internal/version"
)

func runtimeOf(dir *datadir.Dir) runtime.Config {
	return runtime.Config{Dir: runtime.DirIn(dir.Path), ClusterID: dir.ID}
}

func networkOf(marker datadir.Marker, foreign bool) podnet.Config {
	return podnet.Config{ID: marker.ID, Pods: marker.PodCIDR, Services: marker.ServiceCIDR, Foreign: foreign}
}

// preflight refuses what cannot work before the data directory is made, which fixes the ranges.
func preflight(config cluster.Config, foreign bool) (cluster.Config, error) {
	config, err := config.Resolve()
	if err != nil {
		return config, err
	}
	if err := errors.Join(runtime.Check(), checkOwner(config.DataDir)); err != nil {
		return config, err
	}
	network := podnet.Config{Pods: config.PodCIDR, Services: config.ServiceCIDR, Foreign: foreign}
	config.ExtraIPs = append(config.ExtraIPs, network.Gateway())
	dir, err := datadir.Inspect(config.DataDir)
	if errors.Is(err, datadir.ErrNoMarker) {
		return config, podnet.Check(network)
	}
	if err != nil {
		return config, err
	}
	if err := podnet.Check(networkOf(dir.Marker, foreign)); err != nil {
		return config, fmt.Errorf("%w, after `proa reset` or in another --data-dir", err)
	}
	return config, nil
}

// startNode starts the agent last, so that no pod runs before its network is whole.
func (h *Host) startNode(ctx context.Context, config Config) error {
	c, dir := h.Cluster, h.Cluster.Dir()
	network := networkOf(dir.Marker, config.CRIEndpoint != "")
	// The runtime goes first, because its directory tells removeNode that there is a node.
	conn, err := connectRuntime(ctx, dir, config)
	if err != nil {
		return err
	}
	h.undo = append(h.undo, conn.Close)
	if err := podnet.Setup(network); err != nil {
		return err
	}
	if err := c.ListenAlso(network.Gateway()); err != nil {
		return err
	}
	services := proxy.NewNFTables(dir.ID)
	h.undo = append(h.undo, services.Close)
	if err := h.run(proxy.Part(services)); err != nil {
		return err
	}
	if err := retireSimulatedNodes(ctx, c.Client(clientName)); err != nil {
		return err
	}
	if h.NodeName, err = nodeName(dir); err != nil {
		return err
	}
	agent := node.New(node.Config{
		Name: h.NodeName, ClusterID: dir.ID, Dir: dir.Join(datadir.Node), NodeIP: network.NodeIP(), PodCIDR: network.NodeRange(),
		Version: version.Kubernetes, Conn: conn, Foreign: network.Foreign, Cgroups: podGroups{cgroup.Pods(dir.ID)}, Options: config.Node,
	})
	c.AttachNode(h.NodeName, agent.Handler())
	if err := c.ReportUsage(agent); err != nil {
		return err
	}
	if err := h.run(loop.Part{Name: "local-volumes", Start: localdisk.Config{Node: h.NodeName, Dir: dir.Join(datadir.Node, "volumes")}.Start}); err != nil {
		return err
	}
	return h.run(loop.Part{Name: "kubelet", Start: agent.Start})
}

func (h *Host) run(part loop.Part) error {
	stop, err := h.Cluster.Run(part)
	if err == nil {
		h.undo = append(h.undo, func() error { stop(); return nil })
	}
	return err
}

// nodeName is the host's name at the first start. It is kept, because pods are bound to it and a
// laptop's name changes with its network.
func nodeName(dir *datadir.Dir) (string, error) {
	path := dir.Join(datadir.Node, "name")
	if kept, err := os.ReadFile(path); !errors.Is(err, fs.ErrNotExist) {
		return strings.TrimSpace(string(kept)), err
	}
	name, _ := os.Hostname()
	// The name is also a label's value.
	if name = strings.ToLower(name); len(validation.IsDNS1123Subdomain(name)) > 0 || len(name) > validation.LabelValueMaxLength {
		name = "node-" + dir.ID
	}
	if err := os.MkdirAll(dir.Join(datadir.Node), 0o700); err != nil {
		return "", err
	}
	return name, datadir.WriteFile(path, []byte(name+"\n"))
}

// removeNode stops the pods and undoes all that the node has done outside its directories, in
// whatever state a crash has left it. The caller holds the directory's lock.
func removeNode(dir *datadir.Dir) error {
	if _, err := os.Lstat(runtimeOf(dir).Dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	// The rules that confine pods must not go while any still runs.
	if err := removeForeignPods(dir); err != nil {
		return err
	}
	if err := runtime.Shutdown(context.Background(), runtimeOf(dir)); err != nil {
		return err
	}
	return errors.Join(
		mounts.UnmountAll(dir.Join(datadir.Node, "pods")),
		proxy.NewNFTables(dir.ID).Remove(),
		podnet.Remove(dir.ID),
	)
}

// ServeRuntime is the body of the container runtime's process.
func ServeRuntime(ctx context.Context, dataDir string) error {
	dir, err := datadir.Inspect(dataDir)
	if err != nil {
		return err
	}
	network, err := podnet.New(networkOf(dir.Marker, false))
	if err != nil {
		return err
	}
	return runtime.Serve(ctx, runtimeOf(dir), network)
}
