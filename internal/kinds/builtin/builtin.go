// Package builtin lists the kinds that every cluster serves.
package builtin

import (
	"net/netip"
	"slices"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/proa-run/proa/internal/kinds"
)

// Ranges are what Services are given their addresses and ports from.
type Ranges struct {
	ServiceCIDR netip.Prefix
	NodePorts   utilnet.PortRange
}

// Kinds returns the built-in kinds.
func Kinds(ranges Ranges) []*kinds.Kind {
	return slices.Concat(workloads(), platform(ranges))
}
