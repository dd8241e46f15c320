package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/discovery"

	"github.com/proa-run/proa/internal/cluster"
)

func newSecretsCommand() *cobra.Command {
	rotate := &cobra.Command{
		Use:   "rotate-key",
		Short: "Encrypt every Secret with a new key, while the cluster serves",
		Args:  cobra.NoArgs,
	}
	connection, wantsJSON := addConnectionFlags(rotate), addOutputFlag(rotate)
	rotate.RunE = func(cmd *cobra.Command, _ []string) error {
		config, _, err := connection.open()
		if err != nil {
			return err
		}
		// Discovery would otherwise give up after half a minute.
		config.Timeout = cmp.Or(config.Timeout, time.Hour)
		server, err := discovery.NewDiscoveryClientForConfig(config)
		if err != nil {
			return err
		}
		result := server.RESTClient().Post().AbsPath(cluster.RotationPath).Do(cmd.Context())
		if err := result.Error(); err != nil {
			return fmt.Errorf("the rotation did not finish; no Secret is lost, and it can be run again: %w", err)
		}
		answer, _ := result.Raw()
		var rotation cluster.Rotation
		if err := json.Unmarshal(answer, &rotation); err != nil {
			return err
		}
		if wantsJSON() {
			return json.NewEncoder(cmd.OutOrStdout()).Encode(rotation)
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "The key is new, and every Secret (%d) is encrypted with it. Older backups need the former key.\n", rotation.Secrets)
		return err
	}
	cmd := &cobra.Command{Use: "secrets", Short: "Look after the encryption of Secrets"}
	cmd.AddCommand(rotate)
	return cmd
}
