//go:build linux

// Package nft is the vocabulary in which the pod network and the Service proxy write nftables
// rules. Rules go to the kernel as netlink expressions, so no text is ever parsed as a rule.
package nft

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
)

// socketBuffer bounds one transaction, which the kernel takes in a single message. It is a limit
// and not an allocation.
const socketBuffer = 256 << 20

// Dial opens a connection that can carry the rules of a large cluster in one transaction. The
// caller ends it with CloseLasting.
func Dial() (*nftables.Conn, error) {
	conn, err := nftables.New(nftables.AsLasting(), nftables.WithSockOptions(func(c *netlink.Conn) error {
		return errors.Join(c.SetWriteBuffer(socketBuffer), c.SetReadBuffer(socketBuffer))
	}))
	if err != nil {
		return nil, fmt.Errorf("cannot reach nftables (the kernel needs CONFIG_NF_TABLES): %w", err)
	}
	return conn, nil
}

// Commit sends what conn has queued as one transaction. The kernel answers each message of a failed
// one; only the first answer is the cause, and only that is returned.
func Commit(conn *nftables.Conn) error {
	err := conn.Flush()
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return err
}

// Table names an IPv4 table.
func Table(name string) *nftables.Table {
	return &nftables.Table{Family: nftables.TableFamilyIPv4, Name: name}
}

// DeleteTable removes a table with all that it holds. That it is gone already is no error.
func DeleteTable(table *nftables.Table) error {
	conn, err := Dial()
	if err != nil {
		return err
	}
	defer conn.CloseLasting()
	conn.AddTable(table)
	conn.DelTable(table)
	if err := Commit(conn); err != nil {
		return fmt.Errorf("delete the nftables table %s: %w", table.Name, err)
	}
	return nil
}

// AddChain queues a chain and its rules.
func AddChain(conn *nftables.Conn, chain *nftables.Chain, rules ...Rule) {
	conn.AddChain(chain)
	for _, rule := range rules {
		conn.AddRule(&nftables.Rule{Table: chain.Table, Chain: chain, Exprs: rule})
	}
}
