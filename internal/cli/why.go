package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/proa-run/proa/internal/explain/diagnose"
)

func addSchedulerConfigFlag(cmd *cobra.Command, path *string) {
	cmd.Flags().StringVar(path, "scheduler-config", "", "the `file` that the cluster's scheduler runs with, if any")
}

func newWhyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why [KIND/NAME]",
		Short: "Find the root cause of what is unwell, on any cluster",
		Long: `Follow an object's owners and references to the root cause, and say what to do next.
For a pod, it also shows where it fits and why. Without an argument it looks at everything,
in all namespaces unless -n names one.`,
		Example: "  proa why\n  proa why deployment/web -n shop --context production\n  proa why service/web --exit-code -o json",
		Args:    cobra.MaximumNArgs(2),
	}
	var q diagnose.Question
	cluster, wantsJSON := addConnectionFlags(cmd), addOutputFlag(cmd)
	addSchedulerConfigFlag(cmd, &q.SchedulerConfig)
	all := cmd.Flags().Bool("all", false, "show every cause, object and node")
	exitCode := cmd.Flags().Bool("exit-code", false, "exit with 2 unless all is well")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		from, err := cluster.reader(cmd.Context())
		if err != nil {
			return err
		}
		if q.Target = strings.Join(args, "/"); len(args) > 0 || cmd.Flags().Changed("namespace") {
			q.Namespace = from.Namespace
		}
		done := working(cmd, "Reading the cluster")
		answer, err := diagnose.Ask(cmd.Context(), from, q)
		if done(); err == nil {
			err = show(cmd.OutOrStdout(), answer, answer.Print, wantsJSON(), *all)
		}
		if err == nil && *exitCode && !answer.Well {
			err = no("not all is well")
		}
		return err
	}
	return cmd
}
