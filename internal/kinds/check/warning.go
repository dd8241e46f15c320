package check

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	netutils "k8s.io/utils/net"
)

// NotActedOn returns the one warning for what proa stores but does not act on, or none if
// nothing is named.
func NotActedOn(what ...string) []string {
	if len(what) == 0 {
		return nil
	}
	return []string{"proa stores but does not act on " + strings.Join(what, ", ")}
}

// KindNotActedOn returns the Warn rule of a kind that proa only stores.
func KindNotActedOn[T any](plural string) func(obj, old T) []string {
	return func(_, _ T) []string { return NotActedOn(plural) }
}

// IPWarnings warns of an address that programs may read in different ways, such as 010.0.0.1.
func IPWarnings(at *field.Path, address string) []string {
	if netutils.ParseIPSloppy(address) == nil {
		return nil
	}
	return validation.GetWarningsForIP(at, address)
}

// CIDRWarnings is [IPWarnings] for a range.
func CIDRWarnings(at *field.Path, cidr string) []string {
	if _, _, err := netutils.ParseCIDRSloppy(cidr); err != nil {
		return nil
	}
	return validation.GetWarningsForCIDR(at, cidr)
}
