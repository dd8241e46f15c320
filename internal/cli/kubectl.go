package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	basecli "k8s.io/component-base/cli"
	kubectl "k8s.io/kubectl/pkg/cmd"
	kubectlutil "k8s.io/kubectl/pkg/cmd/util"

	"github.com/proa-run/proa/internal/datadir"
)

const dataDirFlag = "--data-dir"

// newKubectlCommand is for the list of commands. Main runs kubectl before cobra sees its flags.
func newKubectlCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "kubectl [--data-dir DIR] ARGS...",
		Short:   "Run kubectl on the cluster",
		Long:    "Run kubectl on the cluster of --kubeconfig or --data-dir, or else of KUBECONFIG, or else of the default data directory.",
		Example: "  proa kubectl get pods -A",
		Run:     func(_ *cobra.Command, args []string) { os.Exit(runKubectl(args)) },
	}
}

// cutKubectl splits a command line around the word kubectl, if that is its command.
func cutKubectl(args []string) (before, after []string, ok bool) {
	at := 0
	if len(args) > 0 && args[0] == dataDirFlag {
		at = 2
	} else if len(args) > 0 && strings.HasPrefix(args[0], dataDirFlag+"=") {
		at = 1
	}
	if at >= len(args) || args[at] != "kubectl" {
		return nil, nil, false
	}
	return slices.Clone(args[:at]), args[at+1:], true
}

// takeDataDir removes --data-dir from kubectl's arguments, and returns its value.
func takeDataDir(args []string) (dir string, others []string, err error) {
	for i, arg := range args {
		switch value, joined := strings.CutPrefix(arg, dataDirFlag+"="); {
		case arg == "--":
			return "", args, nil
		case joined:
			return value, slices.Delete(args, i, i+1), nil
		case arg == dataDirFlag && i+1 == len(args):
			return "", nil, errors.New(dataDirFlag + " needs a directory")
		case arg == dataDirFlag:
			dir = args[i+1]
			return dir, slices.Delete(args, i, i+2), nil
		}
	}
	return "", args, nil
}

// chooseKubeconfig points KUBECONFIG at the cluster to use, so that kubectl never falls back on
// ~/.kube/config and some other cluster. A --kubeconfig flag still wins.
func chooseKubeconfig(dir string) (missing string, err error) {
	if dir == "" && os.Getenv(clientcmd.RecommendedConfigPathEnvVar) != "" {
		return "", nil
	}
	if dir == "" {
		dir = defaultDataDir()
	}
	path := filepath.Join(dir, datadir.Kubeconfig)
	if _, err := os.Stat(path); err != nil {
		missing = dir
	}
	return missing, os.Setenv(clientcmd.RecommendedConfigPathEnvVar, path)
}

func runKubectl(args []string) int {
	dir, args, err := takeDataDir(args)
	if err != nil {
		return fail(err)
	}
	missing, err := chooseKubeconfig(dir)
	if err != nil {
		return fail(err)
	}
	setKubectlVersion()
	streams := genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}
	flags := genericclioptions.NewConfigFlags(true).WithDeprecatedPasswordFlag().WithDiscoveryBurst(300).WithDiscoveryQPS(50).WithWarningPrinter(streams)
	flags.WrapConfigFn = func(config *rest.Config) *rest.Config {
		// Without any configuration kubectl would try localhost:8080.
		if missing != "" && *flags.KubeConfig == "" && *flags.APIServer == "" {
			config.Dial = func(context.Context, string, string) (net.Conn, error) {
				os.Exit(fail(fmt.Errorf("no cluster in %s can be read: start one with `proa up`", missing)))
				return nil, nil
			}
		}
		return config
	}
	// kubectl reads its plugins' and aliases' arguments from here.
	os.Args = append([]string{"kubectl"}, args...)
	cmd := kubectl.NewKubectlCommand(kubectl.KubectlOptions{Arguments: os.Args, ConfigFlags: flags, IOStreams: streams})
	kubectlutil.CheckErr(basecli.RunNoErrOutput(cmd))
	return 0
}
