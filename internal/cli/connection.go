package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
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
	if namespace, _, err = c.kubectl.ToRawKubeConfigLoader().Namespace(); err != nil {
		return nil, "", err
	}
	config, err = c.kubectl.ToRESTConfig()
	return config, namespace, err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// report prints an answer as JSON or as its text.
func report(out io.Writer, answer interface{ Text(all bool) string }, asJSON, all bool) error {
	if asJSON {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(answer)
	}
	_, err := io.WriteString(out, answer.Text(all))
	return err
}
