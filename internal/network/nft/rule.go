//go:build linux

package nft

import (
	"net"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// Rule is a rule or a part of one.
type Rule []expr.Any

// All joins conditions and a final action into one rule.
func All(parts ...Rule) Rule { return slices.Concat(parts...) }

// Field loads four bytes or fewer into a register.
type Field func(register uint32) expr.Any

// Source is the packet's source address.
func Source(register uint32) expr.Any {
	return &expr.Payload{DestRegister: register, Base: expr.PayloadBaseNetworkHeader, Offset: 12, Len: 4}
}

// Destination is the packet's destination address.
func Destination(register uint32) expr.Any {
	return &expr.Payload{DestRegister: register, Base: expr.PayloadBaseNetworkHeader, Offset: 16, Len: 4}
}

// Protocol is the packet's transport protocol.
func Protocol(register uint32) expr.Any {
	return &expr.Meta{Register: register, Key: expr.MetaKeyL4PROTO}
}

// Port is the packet's destination port, which TCP, UDP and SCTP keep in the same place.
func Port(register uint32) expr.Any {
	return &expr.Payload{DestRegister: register, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2}
}

// Random is a number from 0 to n-1.
func Random(n int) Field {
	return func(register uint32) expr.Any {
		return &expr.Numgen{Register: register, Type: unix.NFT_NG_RANDOM, Modulus: uint32(n)}
	}
}

// Conditions work in the first register. A lookup's key and result run on into the next ones.
const (
	first  = unix.NFT_REG32_00
	second = unix.NFT_REG32_01
)

// In holds if an address lies in prefix.
func In(address Field, prefix netip.Prefix) Rule { return inPrefix(address, expr.CmpOpEq, prefix) }

// NotIn holds if an address lies outside prefix.
func NotIn(address Field, prefix netip.Prefix) Rule { return inPrefix(address, expr.CmpOpNeq, prefix) }

func inPrefix(address Field, op expr.CmpOp, prefix netip.Prefix) Rule {
	return Rule{address(first), mask(net.CIDRMask(prefix.Bits(), 32)), compare(op, prefix.Addr().AsSlice())}
}

// TCP holds for a TCP segment.
func TCP() Rule { return Rule{Protocol(first), compare(expr.CmpOpEq, []byte{unix.IPPROTO_TCP})} }

// ToPort holds for a packet of a protocol that goes to a port.
func ToPort(protocol byte, port uint16) Rule {
	return Rule{Protocol(first), compare(expr.CmpOpEq, []byte{protocol}), Port(first), compare(expr.CmpOpEq, binaryutil.BigEndian.PutUint16(port))}
}

// ToThisHost holds for a packet to any of the host's own addresses.
func ToThisHost() Rule {
	return Rule{&expr.Fib{Register: first, FlagDADDR: true, ResultADDRTYPE: true}, compare(expr.CmpOpEq, binaryutil.NativeEndian.PutUint32(unix.RTN_LOCAL))}
}

// Invalid holds for a packet that fits no tracked connection, and which therefore skips NAT.
func Invalid() Rule {
	return Rule{
		&expr.Ct{Register: first, Key: expr.CtKeySTATE},
		mask(binaryutil.NativeEndian.PutUint32(expr.CtStateBitINVALID)),
		compare(expr.CmpOpNeq, make([]byte, 4)),
	}
}

// Links is the start of the names of some links.
type Links string

// Loopback is the loopback link alone: the terminator makes the name whole.
const Loopback Links = "lo\x00"

// From holds for a packet that came in on one of the links.
func From(links Links) Rule { return onLinks(expr.MetaKeyIIFNAME, expr.CmpOpEq, links) }

// NotFrom holds for a packet that came in on another link.
func NotFrom(links Links) Rule { return onLinks(expr.MetaKeyIIFNAME, expr.CmpOpNeq, links) }

// To holds for a packet that leaves on one of the links.
func To(links Links) Rule { return onLinks(expr.MetaKeyOIFNAME, expr.CmpOpEq, links) }

// NotTo holds for a packet that leaves on another link.
func NotTo(links Links) Rule { return onLinks(expr.MetaKeyOIFNAME, expr.CmpOpNeq, links) }

func onLinks(key expr.MetaKey, op expr.CmpOp, links Links) Rule {
	return Rule{&expr.Meta{Register: first, Key: key}, compare(op, []byte(links))}
}

// Member holds if the fields, joined, are in set.
func Member(set *nftables.Set, key ...Field) Rule {
	return append(load(key), &expr.Lookup{SourceRegister: first, SetName: set.Name, SetID: set.ID})
}

// Dispatch takes the verdict that a map holds for the joined fields, if it holds one.
func Dispatch(verdicts *nftables.Set, key ...Field) Rule {
	return lookUp(verdicts, key, unix.NFT_REG_VERDICT)
}

// TranslateDestination sends a connection to the address and port that a map holds for the joined
// fields, if it holds one.
func TranslateDestination(targets *nftables.Set, key ...Field) Rule {
	return append(lookUp(targets, key, first),
		&expr.NAT{Type: expr.NATTypeDestNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: first, RegProtoMin: second})
}

// SendTo sends a connection to one address and port.
func SendTo(target netip.AddrPort) Rule {
	return Rule{
		&expr.Immediate{Register: first, Data: target.Addr().AsSlice()},
		&expr.Immediate{Register: second, Data: binaryutil.BigEndian.PutUint16(target.Port())},
		&expr.NAT{Type: expr.NATTypeDestNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: first, RegProtoMin: second},
	}
}

// TranslateSource makes a connection seem to come from addr.
func TranslateSource(addr netip.Addr) Rule {
	return Rule{
		&expr.Immediate{Register: first, Data: addr.AsSlice()},
		&expr.NAT{Type: expr.NATTypeSourceNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: first},
	}
}

// Masquerade makes a connection seem to come from the link that it leaves on. Random ports keep
// two pods that connect at the same moment from racing for one.
func Masquerade() Rule { return Rule{&expr.Masq{FullyRandom: true}} }

// Accept lets a packet pass this chain.
func Accept() Rule { return Rule{&expr.Verdict{Kind: expr.VerdictAccept}} }

// Drop discards a packet.
func Drop() Rule { return Rule{&expr.Verdict{Kind: expr.VerdictDrop}} }

// Reset refuses a TCP connection. Unlike ICMP errors, resets are not rate-limited.
func Reset() Rule { return Rule{&expr.Reject{Type: unix.NFT_REJECT_TCP_RST}} }

// Refuse answers a packet with ICMP's "port unreachable".
func Refuse() Rule {
	const portUnreachable = 3
	return Rule{&expr.Reject{Type: unix.NFT_REJECT_ICMP_UNREACH, Code: portUnreachable}}
}

func load(key []Field) Rule {
	rule := make(Rule, len(key))
	for i, field := range key {
		rule[i] = field(first + uint32(i))
	}
	return rule
}

func lookUp(set *nftables.Set, key []Field, into uint32) Rule {
	return append(load(key), &expr.Lookup{
		SourceRegister: first, DestRegister: into, IsDestRegSet: true, SetName: set.Name, SetID: set.ID,
	})
}

func mask(bits []byte) expr.Any {
	return &expr.Bitwise{SourceRegister: first, DestRegister: first, Len: 4, Mask: bits, Xor: make([]byte, 4)}
}

func compare(op expr.CmpOp, data []byte) expr.Any {
	return &expr.Cmp{Register: first, Op: op, Data: data}
}
