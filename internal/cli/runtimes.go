//go:build linux

package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/proa-run/proa/internal/datadir"
	"github.com/proa-run/proa/internal/fleet"
	"github.com/proa-run/proa/internal/host"
	"github.com/proa-run/proa/internal/network/podnet"
	"github.com/proa-run/proa/internal/runtime"
	"github.com/proa-run/proa/internal/tunnel"
)

// imageStore is the images of one machine. node is "" for this one.
type imageStore struct {
	node string
	conn *grpc.ClientConn
}

// withStores gives cmd its --data-dir, and runs it with the images of this machine, if it has a node,
// and of each that has joined the cluster.
func withStores(cmd *cobra.Command, run func(stores []imageStore, args []string) error) *cobra.Command {
	var dataDir string
	addDataDirFlag(cmd, &dataDir)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		stores, unlisted := joinedStores(cmd.Context(), dataDir)
		conn, err := runtime.Dial(cmd.Context(), runtime.Config{Dir: runtime.DirIn(dataDir)})
		if err == nil {
			stores = slices.Insert(stores, 0, imageStore{conn: conn})
		} else if len(stores) == 0 {
			return err
		}
		if unlisted != nil {
			fmt.Fprintln(cmd.ErrOrStderr(), "Warning: only this machine is reached, as the server does not list its nodes:", unlisted)
		}
		return run(stores, args)
	}
	return cmd
}

func joinedStores(ctx context.Context, dataDir string) (stores []imageStore, err error) {
	path := filepath.Join(dataDir, datadir.Kubeconfig)
	if !exists(path) {
		return nil, nil
	}
	config, err := clientcmd.BuildConfigFromFlags("", path)
	if err != nil {
		return nil, err
	}
	config.NextProtos = []string{"http/1.1"}
	transport, err := rest.TransportFor(config)
	api, unmade := kubernetes.NewForConfig(config)
	if err := errors.Join(err, unmade); err != nil {
		return nil, err
	}
	nodes, err := api.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	// A user who ran sudo may not read the name. This machine is then loaded twice, which does no harm.
	kept, _ := host.KeptName(dataDir)
	own := func(node *corev1.Node) bool { return node.Name == kept }
	for _, node := range nodes.Items {
		if !fleet.IsOurs(&node) || podnet.IsGuest(&node) || own(&node) {
			continue
		}
		conn, err := runtime.DialThrough(func(ctx context.Context) (net.Conn, error) {
			return tunnel.Open(ctx, transport, config.Host+"/api/v1/nodes/"+node.Name+"/proxy"+fleet.RuntimePath)
		})
		if err != nil {
			return nil, err
		}
		stores = append(stores, imageStore{node.Name, conn})
	}
	return stores, nil
}

// onEach works on every store, whatever becomes of the others, and names the nodes on which that failed.
func onEach(stores []imageStore, work func(*grpc.ClientConn) error) error {
	failures := make([]error, len(stores))
	var group errgroup.Group
	group.SetLimit(8)
	for i, s := range stores {
		group.Go(func() error {
			if failures[i] = work(s.conn); failures[i] != nil && s.node != "" {
				failures[i] = fmt.Errorf("on the node %s: %w", s.node, failures[i])
			}
			return nil
		})
	}
	return errors.Join(group.Wait(), errors.Join(failures...))
}
