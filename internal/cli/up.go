//go:build linux

package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/proa-run/proa/internal/datadir"
	"github.com/proa-run/proa/internal/host"
	"github.com/proa-run/proa/internal/host/detach"
	"github.com/proa-run/proa/internal/host/manifest"
	"github.com/proa-run/proa/internal/sudo"
)

type upCommand struct {
	*serverFlags
	host      host.Config
	detach    bool
	manifests []string
}

func newUpCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Run a cluster on this machine: the control plane and a node",
		Long: `Run a cluster on this machine: the control plane and a node.
As root the node runs real containers; otherwise it is simulated.

Ctrl-C stops the cluster and its pods. SIGTERM stops only proa, for a restart or an upgrade:
pods keep running, and the next start takes them over.`,
		Example: "  sudo proa up\n  sudo proa up --detach --apply manifests/",
		Args:    cobra.NoArgs,
	}
	up := &upCommand{serverFlags: addServerFlags(cmd)}
	addNodeFlags(cmd.Flags(), &up.host)
	cmd.Flags().BoolVarP(&up.detach, "detach", "d", false, "return once a pod can run, and go on in the background")
	cmd.Flags().StringArrayVar(&up.manifests, "apply", nil, "a `path` to apply once ready, as by kubectl apply -f; may be repeated")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		parent := detach.Waiting()
		if up.detach && parent == nil {
			return detach.Start(cmd.Context())
		}
		return up.run(cmd, parent)
	}
	return cmd
}

func (up *upCommand) run(cmd *cobra.Command, parent *detach.Parent) error {
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	h, err := up.start(cmd, parent)
	if err != nil && parent != nil {
		return parent.Fail(err)
	}
	if err != nil {
		return err
	}
	<-cmd.Context().Done()
	signal.Stop(interrupts)
	if len(interrupts) == 0 {
		return h.Stop()
	}
	fmt.Fprintln(cmd.ErrOrStderr(), "Stopping the cluster and its pods.")
	return h.Down()
}

func (up *upCommand) start(cmd *cobra.Command, parent *detach.Parent) (*host.Host, error) {
	began := time.Now()
	up.host.Cluster, up.host.RuntimeCommand = up.clusterConfig(cmd.ErrOrStderr()), runtimeArguments
	h, err := host.Start(cmd.Context(), up.host)
	if err != nil {
		return nil, err
	}
	took := time.Since(began)
	for _, path := range up.manifests {
		if err := manifest.Apply(h.Cluster.RESTConfig(), path, cmd.OutOrStdout()); err != nil {
			return nil, errors.Join(fmt.Errorf("--apply: %w", err), h.Abort())
		}
	}
	up.printReady(cmd.OutOrStdout(), h, took)
	if parent != nil {
		if err := leaveTerminal(h, parent); err != nil {
			return nil, errors.Join(err, h.Abort())
		}
	}
	return h, nil
}

func leaveTerminal(h *host.Host, parent *detach.Parent) error {
	log, err := h.OpenLog()
	if err != nil {
		return err
	}
	defer log.Close()
	return parent.Ready(log)
}

func (up *upCommand) printReady(out io.Writer, h *host.Host, took time.Duration) {
	dir := h.Cluster.Dir()
	where, asRoot, stop := "", "", "Ctrl-C"
	if dir.Path != defaultDataDir() {
		where = " --data-dir " + shellWord(dir.Path)
	}
	if _, _, sudoed := sudo.Invoker(); sudoed {
		asRoot = "sudo "
	}
	if up.detach {
		stop = asRoot + "proa down" + where
	}
	fmt.Fprintf(out, "Ready in %s at %s, with the node %s.\n", took.Round(time.Millisecond), h.Cluster.RESTConfig().Host, h.NodeName)
	if h.Simulated {
		fmt.Fprintln(out, "Without root the node is simulated: its pods run no containers. For real ones, use sudo.")
	}
	fmt.Fprintf(out, "  Try:      proa kubectl%s get nodes\n", where)
	fmt.Fprintf(out, "  Connect:  export KUBECONFIG=%s\n", shellWord(dir.Join(datadir.Kubeconfig)))
	fmt.Fprintf(out, "  Stop:     %s\n", stop)
}

var plainWord = regexp.MustCompile(`^[\w./-]+$`)

// shellWord spells text so that it can be pasted into a shell.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
