//go:build linux

package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/proa-run/proa/internal/host"
)

func newDownCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "down",
		Short:   "Stop the cluster and its pods, and keep its data",
		Example: "  sudo proa down",
		Args:    cobra.NoArgs,
	}
	var path string
	addDataDirFlag(cmd, &path)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		dir, err := host.Find(path)
		if err != nil {
			return err
		}
		done := working(cmd, "Stopping the pods")
		err = host.Down(dir)
		if done(); err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "The cluster is stopped. Its data stays in %s.\n", dir.Path)
		return nil
	}
	return cmd
}
