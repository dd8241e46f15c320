// Package manifest applies a user's files with kubectl's own code, so that `proa up --apply PATH`
// reads and merges exactly as a later `kubectl apply -f PATH` does.
package manifest

import (
	"io"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/kubectl/pkg/cmd/apply"
	cmdutil "k8s.io/kubectl/pkg/cmd/util"
)

// Apply applies a file, the files of a folder, or "-" for standard input. It writes a line to out
// for each object.
func Apply(config *rest.Config, path string, out io.Writer) error {
	server, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	factory := cmdutil.NewFactory(clients{config, memory.NewMemCacheClient(server)})
	flags := apply.NewApplyFlags(genericiooptions.IOStreams{In: os.Stdin, Out: out, ErrOut: out})
	cmd := &cobra.Command{} // kubectl keeps its defaults in its flags
	flags.AddFlags(cmd)
	*flags.DeleteFlags.FileNameFlags.Filenames = []string{path}
	options, err := flags.ToOptions(factory, cmd, "kubectl", nil)
	if err != nil {
		return err
	}
	// kubectl would apply the files that it can read, and only then report the others.
	if _, err := options.GetObjects(); err != nil {
		return err
	}
	return options.Run()
}

// clients gives kubectl the cluster without a kubeconfig, and keeps its cache out of the user's home.
type clients struct {
	config    *rest.Config
	discovery discovery.CachedDiscoveryInterface
}

func (c clients) ToRESTConfig() (*rest.Config, error) { return rest.CopyConfig(c.config), nil }

func (c clients) ToDiscoveryClient() (discovery.CachedDiscoveryInterface, error) {
	return c.discovery, nil
}

func (c clients) ToRESTMapper() (meta.RESTMapper, error) {
	return restmapper.NewDeferredDiscoveryRESTMapper(c.discovery), nil
}

// ToRawKubeConfigLoader is asked only for the namespace, which is "default".
func (c clients) ToRawKubeConfigLoader() clientcmd.ClientConfig {
	return clientcmd.NewDefaultClientConfig(clientcmdapi.Config{},
		&clientcmd.ConfigOverrides{ClusterInfo: clientcmdapi.Cluster{Server: c.config.Host}})
}
