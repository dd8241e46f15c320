//go:build linux

package cli

import (
	"github.com/spf13/cobra"

	"github.com/proa-run/proa/internal/host"
)

// newRuntimeCommand is what `proa up` starts in the background.
func newRuntimeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "runtime", Short: "Run a node's containers", Args: cobra.NoArgs, Hidden: true}
	var path string
	addDataDirFlag(cmd, &path)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return host.ServeRuntime(cmd.Context(), path) }
	return cmd
}

func runtimeArguments(dataDir string) []string { return []string{"runtime", dataDirFlag, dataDir} }
