package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"github.com/proa-run/proa/internal/datadir"
	"github.com/proa-run/proa/internal/kubeconfig"
	"github.com/proa-run/proa/internal/screen"
)

func newKubeconfigCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "kubeconfig",
		Short: "Print the administrator's kubeconfig, or merge it into yours",
		Long: `Print the administrator's kubeconfig, or merge it into yours. Merging keeps all else in the file,
comments too, and leaves a copy of it beside it, ending in ` + kubeconfig.BackupSuffix + `.`,
		Example: "  proa kubeconfig --merge --use\n  proa kubeconfig --server https://192.0.2.1:6443 > remote.yaml\n  proa kubeconfig --remove",
		Args:    cobra.NoArgs,
	}
	var entry kubeconfig.Entry
	flags, wantsJSON := cmd.Flags(), addOutputFlag(cmd)
	addDataDirFlag(cmd, &entry.DataDir)
	merge, remove := flags.Bool("merge", false, "add it to your kubeconfig, or renew it there"), flags.Bool("remove", false, "take it out again")
	path := flags.String("kubeconfig", "", "the `file` to change (default the first of $KUBECONFIG, or ~/.kube/config)")
	server := flags.String("server", "", "the `URL` to put in, for use on another machine")
	flags.StringVar(&entry.Name, "name", "proa", "the `name` of its context, cluster and user")
	flags.BoolVar(&entry.Use, "use", false, "with --merge, make it the current context")
	cmd.MarkFlagsMutuallyExclusive("merge", "remove")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if entry.DataDir, err = filepath.Abs(entry.DataDir); err != nil {
			return err
		}
		if entry.Name == "" || !*merge && (entry.Use || !*remove && *path != "") {
			return errors.New("--name must not be empty, and --use and --kubeconfig go with --merge")
		}
		own := filepath.Join(entry.DataDir, datadir.Kubeconfig)
		if !*remove {
			if entry.Config, err = readOwn(own, *server); err != nil {
				return err
			}
		}
		if !*merge && !*remove {
			return printKubeconfig(cmd.OutOrStdout(), entry, wantsJSON())
		}
		target := cmp.Or(*path, usersKubeconfig(own))
		if err := entry.Save(target); err != nil {
			return err
		}
		return report(cmd.OutOrStdout(), merged{target, entry.Name, *remove}, wantsJSON(), false)
	}
	return cmd
}

func readOwn(path, server string) (*clientcmdapi.Config, error) {
	config, err := kubeconfig.Load(path)
	if err != nil {
		return nil, fmt.Errorf("%w: start a cluster with `proa up`, name its --data-dir, or use sudo", err)
	}
	if u, err := url.Parse(server); server != "" && (err != nil || u.Scheme != "https" || u.Host == "") {
		return nil, fmt.Errorf("--server %q must be a URL such as https://192.0.2.1:6443", server)
	}
	for _, cluster := range config.Clusters {
		cluster.Server = cmp.Or(server, cluster.Server)
	}
	return config, nil
}

// usersKubeconfig is the file that kubectl would write to, unless that is the cluster's own.
func usersKubeconfig(own string) string {
	for _, path := range filepath.SplitList(os.Getenv(clientcmd.RecommendedConfigPathEnvVar)) {
		if absolute, _ := filepath.Abs(path); path != "" && absolute != own {
			return path
		}
	}
	return filepath.Join(home(), clientcmd.RecommendedHomeDir, clientcmd.RecommendedFileName)
}

func printKubeconfig(out io.Writer, entry kubeconfig.Entry, asJSON bool) error {
	config, err := entry.Named()
	if err != nil {
		return err
	}
	text, err := clientcmd.Write(*config)
	if asJSON && err == nil {
		text, err = yaml.YAMLToJSON(text)
	}
	if err == nil {
		_, err = fmt.Fprintf(out, "%s\n", bytes.TrimSpace(text))
	}
	return err
}

type merged struct {
	File    string `json:"file"`
	Context string `json:"context"`
	Removed bool   `json:"removed,omitempty"`
}

func (m merged) Text(bool) string {
	if m.Removed {
		return fmt.Sprintf("%s no longer has the context %s.\n", m.File, m.Context)
	}
	return fmt.Sprintf("%s has the context %s. Try: kubectl --context %s get nodes\n", m.File, m.Context, screen.ShellWord(m.Context))
}
