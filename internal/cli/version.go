package cli

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/proa-run/proa/internal/datadir"
	"github.com/proa-run/proa/internal/version"
)

func newVersionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version", Example: "  proa version -o json", Args: cobra.NoArgs}
	wantsJSON := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		info := version.Info()
		if wantsJSON() {
			return json.NewEncoder(cmd.OutOrStdout()).Encode(info)
		}
		var release string
		if version.Release != "" {
			release = "release " + version.Release + ", "
		}
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "proa %s (%sdata format %d, %s, %s)\n", info.GitVersion, release, datadir.Format, info.GoVersion, info.Platform)
		return err
	}
	return cmd
}
