package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/explain/reader"
	"github.com/proa-run/proa/internal/kubeconfig"
	"github.com/proa-run/proa/internal/tunnel"
)

// connection is the flags with which a command finds any cluster.
type connection struct {
	dataDir string
	kubectl *genericclioptions.ConfigFlags
}

func addConnectionFlags(cmd *cobra.Command) *connection {
	c := &connection{kubectl: &genericclioptions.ConfigFlags{
		KubeConfig: new(""), Context: new(""), Namespace: new(""), Impersonate: new(""), ImpersonateGroup: new([]string{}), Timeout: new("0"),
	}}
	c.kubectl.AddFlags(cmd.Flags())
	cmd.Flags().StringVar(&c.dataDir, "data-dir", "", "the directory of a proa cluster")
	return c
}

// open returns the cluster of --kubeconfig, --data-dir, KUBECONFIG or the default data directory.
// Without any of those, or with --context, it is kubectl's own.
func (c *connection) open() (config *rest.Config, namespace string, err error) {
	if *c.kubectl.KubeConfig == "" && (c.dataDir != "" || *c.kubectl.Context == "") {
		missing, err := chooseKubeconfig(c.dataDir)
		if err == nil && missing != "" {
			if err = os.Unsetenv(clientcmd.RecommendedConfigPathEnvVar); c.dataDir != "" || !exists(clientcmd.RecommendedHomeFile) {
				err = fmt.Errorf("no cluster in %s can be read: start one with `proa up`, or name one with --kubeconfig", missing)
			}
		}
		// In a pod there is no kubeconfig.
		if own, outside := rest.InClusterConfig(); err != nil && outside == nil && c.dataDir == "" {
			return own, cmp.Or(*c.kubectl.Namespace, "default"), nil
		}
		if err != nil {
			return nil, "", err
		}
	}
	k := c.kubectl
	chosen := kubeconfig.Open(*k.KubeConfig, &clientcmd.ConfigOverrides{
		CurrentContext: *k.Context, Context: clientcmdapi.Context{Namespace: *k.Namespace}, Timeout: *k.Timeout,
		AuthInfo: clientcmdapi.AuthInfo{Impersonate: *k.Impersonate, ImpersonateGroups: *k.ImpersonateGroup},
	})
	if namespace, _, err = chosen.Namespace(); err == nil {
		config, err = chosen.ClientConfig()
	}
	if clientcmd.IsEmptyConfig(err) {
		err = errors.New("the kubeconfig names no cluster: start one with `proa up`, or choose one with --context")
	}
	return config, namespace, err
}

// reader is open for the commands that only look.
func (c *connection) reader(ctx context.Context, followed ...client.Resource) (*reader.Reader, error) {
	config, namespace, err := c.open()
	if err != nil {
		return nil, err
	}
	return reader.New(ctx, config, namespace, followed...)
}

// call asks one of the routes that only proa has.
func call[Out any](ctx context.Context, c *connection, method, path string, in any) (out Out, err error) {
	server, err := c.remote()
	if err != nil {
		return out, err
	}
	ctx, cancel := c.bound(ctx)
	defer cancel()
	return tunnel.Ask[Out](ctx, server, method, path, in)
}

func (c *connection) remote() (tunnel.Remote, error) {
	config, _, err := c.open()
	if err != nil {
		return tunnel.Remote{}, err
	}
	transport, err := rest.TransportFor(config)
	return tunnel.Remote{Transport: transport, Base: strings.TrimSuffix(config.Host, "/")}, err
}

// bound applies --request-timeout.
func (c *connection) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	timeout, _ := clientcmd.ParseTimeout(*c.kubectl.Timeout) // open has checked it
	return context.WithTimeout(ctx, cmp.Or(timeout, time.Hour))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
