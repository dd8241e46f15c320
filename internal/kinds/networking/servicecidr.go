package networking

import (
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	netutils "k8s.io/utils/net"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
)

// ServiceCIDR is a range of addresses for Services.
func ServiceCIDR() *kinds.Kind {
	type serviceCIDR = *networkingv1.ServiceCIDR
	return kinds.Define(kinds.Names{
		GroupVersion: networkingv1.SchemeGroupVersion, Kind: "ServiceCIDR", Plural: "servicecidrs",
	}, kinds.Rules[serviceCIDR]{
		Traits:   kinds.Traits{StatusOnCreate: true},
		Validate: check.Rule(validateServiceCIDR),
		Warn:     check.KindNotActedOn[serviceCIDR]("ServiceCIDRs: Services get addresses from the server's one range"),
		Status:   &kinds.Part[serviceCIDR]{Prepare: check.KeepMetadata[serviceCIDR]},
		Columns:  cell.Named(kinds.Text("CIDRs", "The ranges.", func(c serviceCIDR) string { return strings.Join(c.Spec.CIDRs, ",") })),
	})
}

func validateServiceCIDR(root check.Field, c, old *networkingv1.ServiceCIDR) {
	list, cidrs := root.Child("spec", "cidrs"), c.Spec.CIDRs
	if old == nil {
		validateServiceRanges(list, cidrs)
		return
	}
	if len(cidrs) < len(old.Spec.CIDRs) || len(cidrs) > 2 {
		list.Invalid(cidrs, "field is immutable, except that a range of the other family can be added")
		return
	}
	for i, was := range old.Spec.CIDRs {
		check.Immutable(list.Index(i), cidrs[i], was)
	}
	if len(cidrs) > len(old.Spec.CIDRs) {
		validateServiceRanges(list, cidrs)
	}
}

func validateServiceRanges(list check.Field, cidrs []string) {
	const rule = "holds at most one IPv4 and one IPv6 range"
	if len(cidrs) > 2 {
		list.Invalid(cidrs, rule)
		return
	}
	check.NotEmpty(list, cidrs)
	for at, cidr := range check.Items(list, cidrs) {
		at.Add(validation.IsValidCIDR(at.Path(), cidr)...)
	}
	if len(cidrs) == 2 {
		if family := netutils.IPFamilyOfCIDRString(cidrs[0]); family != netutils.IPFamilyUnknown && family == netutils.IPFamilyOfCIDRString(cidrs[1]) {
			list.Invalid(cidrs, rule)
		}
	}
}
