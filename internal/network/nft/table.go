//go:build linux

package nft

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/google/nftables"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
)

const (
	// ElementsPerMessage keeps a list of elements within the 64 KiB of a netlink attribute.
	ElementsPerMessage = 500
	// CheckInterval is how often the owner of a table looks whether someone has flushed it.
	CheckInterval = 2 * time.Second
)

// Protocols holds the number of each protocol, by its name in the API.
var Protocols = map[corev1.Protocol]byte{corev1.ProtocolTCP: unix.IPPROTO_TCP, corev1.ProtocolUDP: unix.IPPROTO_UDP, corev1.ProtocolSCTP: unix.IPPROTO_SCTP}

// Draft is the coming content of a table.
type Draft struct {
	conn  *nftables.Conn
	table *nftables.Table
	err   error
}

// Rewrite replaces a table's rules in one transaction. Its chains stay, so that no packet slips past them.
func Rewrite(name string, write func(*Draft)) error {
	conn, err := Dial()
	if err != nil {
		return err
	}
	defer conn.CloseLasting()
	d := &Draft{conn: conn, table: conn.AddTable(Table(name))}
	conn.FlushTable(d.table)
	if write(d); d.err == nil {
		d.err = Commit(conn)
	}
	if d.err != nil {
		return fmt.Errorf("cannot write the nftables table %s (the kernel needs nftables with NAT, masquerade, conntrack, fib and reject): %w", name, d.err)
	}
	return nil
}

// Chain adds a chain to jump to.
func (d *Draft) Chain(name string, rules ...Rule) {
	AddChain(d.conn, &nftables.Chain{Table: d.table, Name: name}, rules...)
}

// Filter adds a chain that the kernel calls at a hook. Lower priorities come first.
func (d *Draft) Filter(name string, hook *nftables.ChainHook, priority nftables.ChainPriority, rules ...Rule) {
	AddChain(d.conn, &nftables.Chain{Table: d.table, Name: name, Type: nftables.ChainTypeFilter, Hooknum: hook, Priority: &priority}, rules...)
}

// NAT adds a chain that the kernel calls for the first packet of each connection.
func (d *Draft) NAT(name string, hook *nftables.ChainHook, priority *nftables.ChainPriority, rules ...Rule) {
	AddChain(d.conn, &nftables.Chain{Table: d.table, Name: name, Type: nftables.ChainTypeNAT, Hooknum: hook, Priority: priority}, rules...)
}

// Set gives a set of joined fields exactly these keys.
func (d *Draft) Set(name string, keys [][]byte, fields ...nftables.SetDatatype) *nftables.Set {
	set := &nftables.Set{Table: d.table, Name: name, KeyType: fields[0]}
	if len(fields) > 1 {
		set.KeyType = nftables.MustConcatSetType(fields...)
	}
	d.err = errors.Join(d.err, d.conn.AddSet(set, nil))
	d.conn.FlushSet(set)
	for some := range slices.Chunk(keys, ElementsPerMessage) {
		var elements []nftables.SetElement
		for _, key := range some {
			elements = append(elements, nftables.SetElement{Key: key})
		}
		d.err = errors.Join(d.err, d.conn.SetAddElements(set, elements))
	}
	return set
}

// Hairpins holds for a packet from one of the addresses to itself, as a Service can send it. nftables
// cannot compare two fields, so a set lists each address twice.
func (d *Draft) Hairpins(addresses []netip.Addr) Rule {
	var pairs [][]byte
	for _, addr := range addresses {
		pairs = append(pairs, slices.Repeat(addr.AsSlice(), 2))
	}
	return Member(d.Set("hairpins", pairs, nftables.TypeIPAddr, nftables.TypeIPAddr), Source, Destination)
}

// Among holds if an address lies in one of at most [ElementsPerMessage] sorted ranges that do not
// touch. It serves one rule.
func (d *Draft) Among(address Field, ranges []netipx.IPRange) Rule {
	set := &nftables.Set{Table: d.table, Anonymous: true, Constant: true, Interval: true, KeyType: nftables.TypeIPAddr}
	var bounds []nftables.SetElement
	for _, r := range ranges {
		if bounds = append(bounds, nftables.SetElement{Key: r.From().AsSlice()}); r.To().Next().IsValid() {
			bounds = append(bounds, nftables.SetElement{Key: r.To().Next().AsSlice(), IntervalEnd: true})
		}
	}
	d.err = errors.Join(d.err, d.conn.AddSet(set, bounds))
	return Member(set, address)
}

// Intact reports whether each of these chains of a table still has rules.
func Intact(table string, chains ...string) bool {
	var conn nftables.Conn
	return !slices.ContainsFunc(chains, func(chain string) bool {
		rules, _ := conn.GetRules(Table(table), &nftables.Chain{Name: chain})
		return len(rules) == 0
	})
}
