//go:build linux

package proxy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/network/nft"
)

// elementsPerMessage keeps a list of elements within the 64 KiB of a netlink attribute.
const elementsPerMessage = 500

var protocolNumbers = map[corev1.Protocol]byte{
	corev1.ProtocolTCP: unix.IPPROTO_TCP, corev1.ProtocolUDP: unix.IPPROTO_UDP, corev1.ProtocolSCTP: unix.IPPROTO_SCTP,
}

// NFTables is the Backend that keeps all Services in two maps:
//
//	services:  address . protocol . port         → jump one-of-N
//	endpoints: address . protocol . port . index → address . port
//
// The chain one-of-N draws an index below N, and serves every port that has N endpoints. So a
// connection costs two lookups and a change a few elements, however many Services there are.
type NFTables struct {
	table               *nftables.Table
	services, endpoints *nftables.Set

	conn *nftables.Conn
	// pickers holds each N whose chain the kernel has.
	pickers map[int]bool
}

// NewNFTables returns the backend of the cluster id. It touches nothing until it is used.
func NewNFTables(id string) *NFTables {
	table := nft.Table("proa-" + id + "-services")
	addr, protocol, port := nftables.TypeIPAddr, nftables.TypeInetProto, nftables.TypeInetService
	index := nftables.TypeMark // a 32-bit number that the nft program knows how to print
	return &NFTables{
		table: table,
		services: &nftables.Set{
			Table: table, ID: 1, Name: "services", IsMap: true,
			KeyType: nftables.MustConcatSetType(addr, protocol, port), DataType: nftables.TypeVerdict,
		},
		endpoints: &nftables.Set{
			Table: table, ID: 2, Name: "endpoints", IsMap: true,
			KeyType: nftables.MustConcatSetType(addr, protocol, port, index), DataType: nftables.MustConcatSetType(addr, port),
		},
	}
}

// Replace implements [Backend]. It empties the table and does not delete it, so that its hooks
// never miss a packet.
func (b *NFTables) Replace(all Plan) error {
	// A failed transaction may have left answers unread on the old connection.
	err := b.Close()
	if err != nil {
		return err
	}
	if b.conn, err = nft.Dial(); err != nil {
		return err
	}
	b.pickers = map[int]bool{}
	b.conn.AddTable(b.table)
	b.conn.FlushTable(b.table)
	for _, set := range []*nftables.Set{b.services, b.endpoints} {
		if err := b.conn.AddSet(set, nil); err != nil {
			return err
		}
		b.conn.FlushSet(set)
	}
	hooks := map[string]*nftables.ChainHook{"prerouting": nftables.ChainHookPrerouting, "output": nftables.ChainHookOutput}
	for name, hook := range hooks {
		chain := &nftables.Chain{
			Table: b.table, Name: name, Type: nftables.ChainTypeNAT, Hooknum: hook, Priority: nftables.ChainPriorityNATDest,
		}
		// A commit can fall between a packet's two lookups, and take away the index that it drew.
		// The second rule gives such a packet the first endpoint.
		nft.AddChain(b.conn, chain, nft.Dispatch(b.services, nft.Destination, nft.Protocol, nft.Port), b.pick(1))
	}
	return b.Update(nil, all)
}

// Update implements [Backend].
func (b *NFTables) Update(before, after Plan) error {
	for _, route := range after {
		if n := len(route.Endpoints); !b.pickers[n] {
			nft.AddChain(b.conn, &nftables.Chain{Table: b.table, Name: pickerName(n)}, b.pick(n))
			b.pickers[n] = true
		}
	}
	oldServices, oldEndpoints := elementsOnlyIn(before, after)
	newServices, newEndpoints := elementsOnlyIn(after, before)
	err := errors.Join(
		inMessages(b.conn.SetDeleteElements, b.services, oldServices),
		inMessages(b.conn.SetDeleteElements, b.endpoints, oldEndpoints),
		inMessages(b.conn.SetAddElements, b.endpoints, newEndpoints),
		inMessages(b.conn.SetAddElements, b.services, newServices),
	)
	if err == nil {
		err = nft.Commit(b.conn)
	}
	if err != nil {
		return fmt.Errorf("write the nftables table %s (the kernel needs nftables with NAT and numgen): %w", b.table.Name, err)
	}
	return forgetStaleFlows(before, after)
}

// Close lets go of the kernel, and leaves the rules in force.
func (b *NFTables) Close() error {
	if b.conn == nil {
		return nil
	}
	return b.conn.CloseLasting()
}

// Remove takes the rules out of the kernel.
func (b *NFTables) Remove() error { return nft.DeleteTable(b.table) }

func (b *NFTables) pick(n int) nft.Rule {
	return nft.TranslateDestination(b.endpoints, nft.Destination, nft.Protocol, nft.Port, nft.Random(n))
}

func pickerName(n int) string { return fmt.Sprintf("one-of-%d", n) }

// elementsOnlyIn returns the elements of the two maps that plan needs and other does not.
func elementsOnlyIn(plan, other Plan) (services, endpoints []nftables.SetElement) {
	for frontend, route := range plan {
		// Each field of a key or a value is padded to four bytes.
		key := slices.Concat(frontend.Address.Addr().AsSlice(), []byte{protocolNumbers[frontend.Protocol], 0, 0, 0}, portField(frontend.Address))
		others := other[frontend].Endpoints
		if len(others) != len(route.Endpoints) {
			jump := &expr.Verdict{Kind: expr.VerdictJump, Chain: pickerName(len(route.Endpoints))}
			services = append(services, nftables.SetElement{Key: key, VerdictData: jump})
		}
		for i, endpoint := range route.Endpoints {
			if i >= len(others) || others[i] != endpoint {
				endpoints = append(endpoints, nftables.SetElement{
					Key: binary.NativeEndian.AppendUint32(slices.Clone(key), uint32(i)),
					Val: append(endpoint.Addr().AsSlice(), portField(endpoint)...),
				})
			}
		}
	}
	return services, endpoints
}

func portField(a netip.AddrPort) []byte {
	return append(binary.BigEndian.AppendUint16(nil, a.Port()), 0, 0)
}

func inMessages(queue func(*nftables.Set, []nftables.SetElement) error, set *nftables.Set, elements []nftables.SetElement) error {
	for some := range slices.Chunk(elements, elementsPerMessage) {
		if err := queue(set, some); err != nil {
			return err
		}
	}
	return nil
}
