package check

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	netutils "k8s.io/utils/net"
)

// Port checks a port number.
func Port(at Field, port int32) bool { return Range(at, port, 1, 65535) }

// PortName checks the name of a container's port.
func PortName(at Field, name string) bool {
	return at.Problems(name, validation.IsValidPortName(name))
}

// PortOrName checks a port that is given by number or by name.
func PortOrName(at Field, port intstr.IntOrString) bool {
	if port.Type == intstr.String {
		return PortName(at, port.StrVal)
	}
	return Port(at, port.IntVal)
}

// Protocol checks the transport protocol of a port.
func Protocol(at Field, protocol corev1.Protocol) bool {
	return Enum(at, protocol, corev1.ProtocolSCTP, corev1.ProtocolTCP, corev1.ProtocolUDP)
}

// IP checks an address in one of the API's older fields. Those allow leading zeros, which are
// decimal, so read them with netutils.ParseIPSloppy.
func IP(at Field, address string) bool {
	return at.Add(validation.IsValidIPForLegacyField(at.path, address, false, nil)...)
}

// CIDR checks a range in one of the API's older fields. Those allow leading zeros and bits
// beyond the prefix, so read them with netutils.ParseCIDRSloppy.
func CIDR(at Field, cidr string) bool {
	return at.Add(validation.IsValidCIDRForLegacyField(at.path, cidr, false, nil)...)
}

// EndpointIP checks an address that traffic is sent to. One that means the sender's own host or
// link would let a Service reach into the node.
func EndpointIP(at Field, address string) bool {
	if !IP(at, address) {
		return false
	}
	switch ip := netutils.ParseIPSloppy(address); {
	case ip.IsUnspecified():
		at.Invalid(address, "must name one host")
	case ip.IsLoopback():
		at.Invalid(address, "cannot be a loopback address")
	case ip.IsLinkLocalUnicast(), ip.IsLinkLocalMulticast():
		at.Invalid(address, "cannot be a link-local address")
	default:
		return true
	}
	return false
}

// EndpointIPOf returns [EndpointIP] for the addresses of one Service. Those of default/kubernetes
// may be on loopback, because that is where a server with no other address is.
func EndpointIPOf(namespace, service string) func(Field, string) bool {
	if namespace != metav1.NamespaceDefault || service != "kubernetes" {
		return EndpointIP
	}
	return func(at Field, address string) bool {
		return netutils.ParseIPSloppy(address).IsLoopback() || EndpointIP(at, address)
	}
}

// HostName checks a DNS name in a place where an address would be a mistake.
func HostName(at Field, name string) bool {
	valid := DNSSubdomain(at, name)
	if netutils.ParseIPSloppy(name) != nil {
		at.Invalid(name, "is an IP address, where a DNS name is needed")
		return false
	}
	return valid
}
