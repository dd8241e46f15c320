package cli

import "github.com/spf13/cobra"

// nodeCommands are those that need Linux.
func nodeCommands() []*cobra.Command {
	return []*cobra.Command{newUpCommand(), newAgentCommand(), newDownCommand(), newResetCommand(), newRuntimeCommand()}
}
