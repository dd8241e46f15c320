package cli

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/proa-run/proa/internal/servers"
)

func newMemberCommand() *cobra.Command {
	return newGroup("member", "List and remove a cluster's servers", newMemberListCommand(), newMemberRemoveCommand())
}

func newMemberListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "ls", Aliases: []string{"list"}, Short: "List the servers, as the one that is asked sees them", Example: "  proa member ls", Args: cobra.NoArgs}
	connection, wantsJSON := addConnectionFlags(cmd), addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		members, err := call[memberList](cmd.Context(), connection, http.MethodGet, servers.MembersPath, nil)
		if err != nil {
			return err
		}
		return report(cmd.OutOrStdout(), members, wantsJSON(), false)
	}
	return cmd
}

type memberList []servers.Member

func (l memberList) Text(bool) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	address := func(a netip.AddrPort) string {
		text, _ := a.MarshalText()
		return cmp.Or(string(text), "-")
	}
	fmt.Fprintln(table, "NAME\tHOST\tAPI\tPEER\tETCD\tSTATUS\tVERSION")
	for _, m := range l {
		status := map[bool]string{true: "Ready", false: "NotReady"}[m.Ready]
		if m.Leader {
			status += ",Leader"
		}
		if m.EtcdLeader {
			m.Role += ",leader"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", m.Name, cmp.Or(strings.Trim(strconv.Quote(m.Host), `"`), "-"), address(m.API), address(m.Peer), m.Role, status, cmp.Or(m.Version, "-"))
	}
	_ = table.Flush()
	return text.String()
}

func newMemberRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rm NAME", Aliases: []string{"remove"}, Short: "Remove a server for good, by its name or its host's",
		Long: `Remove a server for good, by its name or its host's. If it still runs, it stops.
Remove a server that is gone before its replacement joins.`,
		Example: "  proa member rm 3f2a9c1e", Args: cobra.ExactArgs(1),
	}
	connection, wantsJSON := addConnectionFlags(cmd), addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		gone, err := call[removedMember](cmd.Context(), connection, http.MethodDelete, servers.MembersPath+"/"+url.PathEscape(args[0]), nil)
		if err != nil {
			return fmt.Errorf("no server was removed: %w", err)
		}
		return report(cmd.OutOrStdout(), gone, wantsJSON(), false)
	}
	return cmd
}

type removedMember servers.Member

func (m removedMember) Text(bool) string {
	return fmt.Sprintf("The server %s is removed. Its disk still holds the cluster's keys, until `proa reset` is run there.\n", m.Name)
}
