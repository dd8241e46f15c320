//go:build !linux

package cli

import (
	"fmt"

	"github.com/spf13/cobra"
)

// nodeCommands are those that need Linux.
func nodeCommands() []*cobra.Command {
	return []*cobra.Command{needsLinux("up"), needsLinux("agent"), needsLinux("down"), needsLinux("reset")}
}

func newImageCommand() *cobra.Command { return needsLinux("image") }

func needsLinux(name string) *cobra.Command {
	return &cobra.Command{Use: name, Hidden: true, DisableFlagParsing: true, RunE: func(*cobra.Command, []string) error {
		return fmt.Errorf("`proa %s` is for real containers, which need Linux or a Linux VM; `proa server --simulate 3` runs a cluster here", name)
	}}
}
