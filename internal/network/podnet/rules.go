//go:build linux

package podnet

import (
	"fmt"
	"slices"

	"github.com/google/nftables"

	"github.com/proa-run/proa/internal/network/nft"
)

// writeRules writes the cluster's table in one transaction. The rules depend on the ranges alone,
// so they hold for every pod, and for every way of translating Services.
func writeRules(cfg Config) error {
	conn, err := nft.Dial()
	if err != nil {
		return err
	}
	defer conn.CloseLasting()
	table := conn.AddTable(nft.Table(ownName(cfg.ID)))
	conn.FlushTable(table)
	hairpins, err := addHairpins(conn, table, cfg)
	if err != nil {
		return err
	}
	chain := func(name string, kind nftables.ChainType, hook *nftables.ChainHook, priority *nftables.ChainPriority, rules ...nft.Rule) {
		nft.AddChain(conn, &nftables.Chain{Table: table, Name: name, Type: kind, Hooknum: hook, Priority: priority}, rules...)
	}
	pods := podLinks(cfg.ID)
	fromOutside := nft.All(nft.NotFrom(pods), nft.NotFrom(nft.Loopback))
	// Filters run after translation, so what is still meant for the Service range has no endpoint.
	untranslated := nft.In(nft.Destination, cfg.Services)
	resetTCP, refuseOthers := nft.All(untranslated, nft.TCP(), nft.Reset()), nft.All(untranslated, nft.Refuse())

	// This runs before translation, when the answers to masqueraded pods still bear the host's address.
	if !cfg.Foreign {
		chain("prerouting", nftables.ChainTypeFilter, nftables.ChainHookPrerouting, nftables.ChainPriorityMangle,
			nft.All(fromOutside, nft.In(nft.Destination, cfg.Pods), nft.Drop()),
			nft.All(fromOutside, nft.In(nft.Destination, cfg.Services), nft.Drop()))
	}
	// An invalid packet would leave with a pod's address, or draw a reset that ends a sound connection.
	chain("forward", nftables.ChainTypeFilter, nftables.ChainHookForward, nftables.ChainPriorityFilter,
		nft.All(nft.From(pods), nft.Invalid(), nft.Drop()), resetTCP, refuseOthers)
	chain("output", nftables.ChainTypeFilter, nftables.ChainHookOutput, nftables.ChainPriorityFilter,
		resetTCP, refuseOthers)
	chain("postrouting", nftables.ChainTypeNAT, nftables.ChainHookPostrouting, nftables.ChainPriorityNATSource,
		nft.All(nft.Member(hairpins, nft.Source, nft.Destination), nft.TranslateSource(cfg.Gateway())),
		nft.All(nft.In(nft.Source, cfg.NodeRange()), nft.NotIn(nft.Destination, cfg.Pods), nft.NotTo(nft.Loopback), nft.Masquerade()))

	if err := nft.Commit(conn); err != nil {
		return fmt.Errorf("cannot write the nftables table %s (the kernel needs nftables with NAT, masquerade, conntrack and reject): %w",
			table.Name, err)
	}
	return nil
}

// addHairpins queues the set that recognises a pod which a Service has sent back to itself. Such a
// pod would answer itself directly, past the translation. nftables cannot compare two fields, so
// the set lists each address twice.
func addHairpins(conn *nftables.Conn, table *nftables.Table, cfg Config) (*nftables.Set, error) {
	set := &nftables.Set{
		Table: table, ID: 1, Name: "hairpins",
		KeyType: nftables.MustConcatSetType(nftables.TypeIPAddr, nftables.TypeIPAddr),
	}
	var pairs []nftables.SetElement
	for _, addr := range cfg.podAddresses() {
		pairs = append(pairs, nftables.SetElement{Key: slices.Repeat(addr.AsSlice(), 2)})
	}
	return set, conn.AddSet(set, pairs)
}
