package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/proa-run/proa/internal/explain"
)

// addSnapshotFlags adds the flags of the commands that read a cluster once, and returns what reads it.
func addSnapshotFlags(cmd *cobra.Command) func() (*explain.Snapshot, error) {
	cluster := addConnectionFlags(cmd)
	file := cmd.Flags().String("scheduler-config", "", "the `file` that the cluster's scheduler runs with, if any")
	return func() (*explain.Snapshot, error) {
		config, namespace, err := cluster.open()
		if err != nil {
			return nil, err
		}
		return explain.Load(cmd.Context(), config, namespace, *file)
	}
}

func newWhyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "why KIND/NAME",
		Short:   "Explain why a pod is Pending, or why it is where it is, on any cluster",
		Example: "  proa why pod/web-0\n  proa why deployment/web -n shop --context production",
		Args:    cobra.RangeArgs(1, 2),
	}
	load, wantsJSON := addSnapshotFlags(cmd), addOutputFlag(cmd)
	all := cmd.Flags().Bool("all", false, "show every node, not one for each group")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		snapshot, err := load()
		if err != nil {
			return err
		}
		answer, err := snapshot.Why(cmd.Context(), strings.Join(args, "/"))
		if err != nil {
			return err
		}
		return report(cmd.OutOrStdout(), answer, wantsJSON(), *all)
	}
	return cmd
}
