package cli

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/internal/standin"
)

func newEnvtestCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "envtest DIR",
		Short:   "Fill a folder with stand-ins for envtest's programs, and print its path",
		Example: `  KUBEBUILDER_ASSETS=$(proa envtest bin/assets) go test ./...`,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			program, err := os.Executable()
			if err != nil {
				return err
			}
			dir, err := filepath.Abs(args[0])
			if err == nil {
				err = standin.Install(dir, program)
			}
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), dir)
			}
			return err
		},
	}
	cmd.AddCommand(&cobra.Command{
		Use: standin.Command, Hidden: true, DisableFlagParsing: true, Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[0] == "etcd" {
				return standin.Etcd(cmd.Context(), args[1:])
			}
			var config cluster.Config
			flags := standin.Flags()
			addSecurityFlags(flags, &config.Security)
			return standin.APIServer(cmd.Context(), flags, &config, args[1:])
		},
	})
	return cmd
}
