//go:build linux

package podnet_test

import (
	"net/netip"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/nftables"

	"github.com/proa-run/proa/internal/isolate"
	"github.com/proa-run/proa/internal/network/nettest"
	"github.com/proa-run/proa/internal/network/nft"
	"github.com/proa-run/proa/internal/network/podnet"
)

func TestPodsPassAFirewallThatDropsForwardedPackets(t *testing.T) {
	isolate.Require(t)
	forbidden := nft.All(nft.In(nft.Destination, netip.PrefixFrom(nettest.OutsideAddr, 32)), nft.Drop())
	for name, firewall := range map[string]struct {
		policy nftables.ChainPolicy
		rules  []nft.Rule
	}{
		"by policy":        {nftables.ChainPolicyDrop, []nft.Rule{forbidden}},
		"by its last rule": {nftables.ChainPolicyAccept, []nft.Rule{forbidden, nft.Refuse()}},
	} {
		t.Run(name, func(t *testing.T) {
			var conn nftables.Conn
			table := conn.AddTable(nft.Table("filter"))
			nft.AddChain(&conn, &nftables.Chain{
				Table: table, Name: "FORWARD", Type: nftables.ChainTypeFilter,
				Hooknum: nftables.ChainHookForward, Priority: nftables.ChainPriorityFilter, Policy: &firewall.policy,
			}, firewall.rules...)
			must(t, conn.Flush())
			t.Cleanup(func() { must(t, nft.DeleteTable(table)) })
			nettest.Outside(t).Serve(t, "outside", 80)

			network := setUp(t, first)
			a, b := startPod(t, network, "a"), startPod(t, network, "b")
			wantAnswer(t, a.Namespace, b.server(), "b", a.addr)
			wantSilence(t, a.Namespace, nettest.OutsideAddr.String()+":80")
		})
	}
}

// The rules must also leave the host's own tools able to read their tables.
func TestPodsPassIptables(t *testing.T) {
	isolate.Require(t)
	for _, program := range []string{"iptables-nft", "iptables-legacy"} {
		t.Run(program, func(t *testing.T) {
			if _, err := exec.LookPath(program); err != nil {
				t.Skipf("%s is not installed", program)
			}
			iptables := func(args ...string) string {
				out, err := exec.Command(program, args...).CombinedOutput()
				if err != nil {
					t.Fatalf("%s %s: %v: %s", program, args, err, out)
				}
				return string(out)
			}
			iptables("-P", "FORWARD", "DROP")
			t.Cleanup(func() { iptables("-P", "FORWARD", "ACCEPT") })

			network := setUp(t, first)
			must(t, podnet.Setup(first)) // a restart adds no second set
			a, b := startPod(t, network, "a"), startPod(t, network, "b")
			wantAnswer(t, a.Namespace, b.server(), "b", a.addr)
			if listing := iptables("-S"); strings.Count(listing, "proa-"+first.ID) != 2 {
				t.Errorf("want two marked rules in:\n%s", listing)
			}
			must(t, podnet.Remove(first.ID))
			if listing := iptables("-S"); strings.Contains(listing, first.ID) {
				t.Errorf("rules remain:\n%s", listing)
			}
		})
	}
}
