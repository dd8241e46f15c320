package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"
	"k8s.io/client-go/discovery"

	"github.com/proa-run/proa/internal/fleet"
)

func newTokenCommand() *cobra.Command {
	create := &cobra.Command{
		Use:     "create",
		Short:   "Print a token with which machines can join as nodes",
		Example: "  proa token create --ttl 1h",
		Args:    cobra.NoArgs,
	}
	var request fleet.TokenRequest
	create.Flags().DurationVar(&request.Life, "ttl", 24*time.Hour, "how long the token can be used")
	connection := addConnectionFlags(create)
	create.RunE = func(cmd *cobra.Command, _ []string) error {
		config, _, err := connection.open()
		if err != nil {
			return err
		}
		server, err := discovery.NewDiscoveryClientForConfig(config)
		if err != nil {
			return err
		}
		body, _ := json.Marshal(request)
		answer, err := server.RESTClient().Post().AbsPath(fleet.TokensPath).Body(body).DoRaw(cmd.Context())
		var grant fleet.Grant
		if err != nil {
			return fmt.Errorf("no token was made: %s", cmp.Or(gjson.GetBytes(answer, "message").Str, strings.TrimSpace(string(answer)), err.Error()))
		} else if err := json.Unmarshal(answer, &grant); err != nil {
			return err
		}
		if grant.LoopbackOnly {
			fmt.Fprintln(cmd.ErrOrStderr(), "Warning: the server listens only on loopback, so no other machine can join. Start it with --listen 0.0.0.0:6443.")
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), grant.Token)
		return err
	}
	cmd := &cobra.Command{Use: "token", Short: "Let machines join", Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(create)
	return cmd
}
