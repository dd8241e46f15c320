package cli

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/proa-run/proa/scheduler"
)

func newSchedulerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "scheduler",
		Short:   "Run the scheduler alone, on any cluster, beside its own",
		Example: "  proa scheduler --kubeconfig ~/.kube/config --scheduler-name fast",
		Args:    cobra.NoArgs,
	}
	cluster, flags := addConnectionFlags(cmd), cmd.Flags()
	name := flags.String("scheduler-name", "", "the schedulerName of the pods to place (default "+scheduler.DefaultName+", or the configuration's profiles)")
	file := flags.String("scheduler-config", "", "a `file` with a KubeSchedulerConfiguration")
	metrics := flags.String("metrics-listen", "", "a `host:port` for /metrics, over plain HTTP")
	addSettings(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config, _, err := cluster.open()
		if err != nil {
			return err
		}
		return scheduler.Run(cmd.Context(), config, scheduler.Name(*name), scheduler.ConfigFile(*file), scheduler.Metrics(*metrics),
			scheduler.Log(slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))))
	}
	return cmd
}
