// Package cli is the command line: one file a command, with its flags and its printing. What a
// command does, a Go caller can do through the packages below.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	klog "k8s.io/klog/v2"
)

// Main runs the command that args name, and returns its exit code.
func Main(args []string) int {
	// kubectl has its own flags, signals and exit codes.
	if before, after, ok := cutKubectl(args); ok {
		return runKubectl(append(before, after...))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The first signal asks for a clean stop; a second one gets its usual effect.
	context.AfterFunc(ctx, stop)

	keepHeadroom()
	klog.SetLogger(logr.Discard()) // the libraries for streams report each client that hangs up
	root := &cobra.Command{
		Use:           "proa",
		Short:         "Kubernetes in one program",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w (see `%s --help`)", err, cmd.CommandPath())
	})
	root.AddCommand(newServerCommand(), newKubectlCommand(), newWhyCommand(), newWhatIfCommand(), newSchedulerCommand(), newSecretsCommand(), newTokenCommand(), newMemberCommand(), newSnapshotCommand(), newCRDCommand(), newEnvtestCommand(), newVersionCommand())
	root.AddCommand(nodeCommands()...)
	root.SetArgs(args)
	if err := root.ExecuteContext(ctx); err != nil {
		return fail(err)
	}
	return 0
}

func fail(err error) int {
	fmt.Fprintln(os.Stderr, "proa:", err)
	if errors.Is(err, errDoesNotFit) {
		return 2
	}
	return 1
}

// newGroup returns a command that only holds others.
func newGroup(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(commands...)
	return cmd
}
