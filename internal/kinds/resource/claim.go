package resource

import (
	"cmp"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
)

// ResourceClaim asks for devices, and records which it got.
func ResourceClaim() *kinds.Kind {
	type claim = *resourcev1.ResourceClaim
	return kinds.Define(names("ResourceClaim", "resourceclaims", true), kinds.Rules[claim]{
		Traits:  kinds.Traits{DeleteReturnsObject: true},
		Default: defaultClaim,
		Prepare: func(c, _ claim) { dropAlphaRequestFields(c.Spec.Devices.Requests) },
		Validate: check.Rule(func(root check.Field, c, old claim) {
			validateDeviceClaim(root.Child("spec", "devices"), &c.Spec.Devices)
			if old != nil {
				check.Immutable(root.Child("spec"), c.Spec, old.Spec)
			}
		}),
		Warn:    check.KindNotActedOn[claim](unused),
		Status:  &kinds.Part[claim]{Prepare: prepareClaimStatus, Validate: check.Rule(validateClaimStatus)},
		Columns: cell.Named(kinds.Text("State", "How far the claim has come.", stateCell)),
	})
}

// ResourceClaimTemplate makes a claim for each pod that names it.
func ResourceClaimTemplate() *kinds.Kind {
	type template = *resourcev1.ResourceClaimTemplate
	return kinds.Define(names("ResourceClaimTemplate", "resourceclaimtemplates", true), kinds.Rules[template]{
		Traits:  kinds.Traits{DeleteReturnsObject: true},
		Default: func(t template) { defaultDeviceClaim(&t.Spec.Spec.Devices) },
		Prepare: func(t, _ template) { dropAlphaRequestFields(t.Spec.Spec.Devices.Requests) },
		Validate: check.Rule(func(root check.Field, t, old template) {
			check.TemplateMetadata(root.Child("spec", "metadata"), &t.Spec.ObjectMeta)
			validateDeviceClaim(root.Child("spec", "spec", "devices"), &t.Spec.Spec.Devices)
			if old != nil {
				check.Immutable(root.Child("spec"), t.Spec, old.Spec)
			}
		}),
		Warn:    check.KindNotActedOn[template](unused),
		Columns: cell.Named[template](),
	})
}

func defaultClaim(c *resourcev1.ResourceClaim) {
	defaultDeviceClaim(&c.Spec.Devices)
	if c.Status.Allocation == nil {
		return
	}
	for _, result := range c.Status.Allocation.Devices.Results {
		defaultTolerations(result.Tolerations)
	}
	for _, config := range c.Status.Allocation.Devices.Config {
		defaultConfiguration(config.DeviceConfiguration)
	}
}

func defaultDeviceClaim(claim *resourcev1.DeviceClaim) {
	for _, config := range claim.Config {
		defaultConfiguration(config.DeviceConfiguration)
	}
	for _, request := range claim.Requests {
		if r := request.Exactly; r != nil {
			defaultAmount(&r.AllocationMode, &r.Count)
			defaultTolerations(r.Tolerations)
		}
		for i := range request.FirstAvailable {
			r := &request.FirstAvailable[i]
			defaultAmount(&r.AllocationMode, &r.Count)
			defaultTolerations(r.Tolerations)
		}
	}
}

func defaultAmount(mode *resourcev1.DeviceAllocationMode, count *int64) {
	*mode = cmp.Or(*mode, resourcev1.DeviceAllocationModeExactCount)
	if *mode == resourcev1.DeviceAllocationModeExactCount {
		*count = cmp.Or(*count, 1)
	}
}

func defaultTolerations(tolerations []resourcev1.DeviceToleration) {
	for i, t := range tolerations {
		tolerations[i].Operator = cmp.Or(t.Operator, resourcev1.DeviceTolerationOpEqual)
	}
}

func dropAlphaRequestFields(requests []resourcev1.DeviceRequest) {
	for _, request := range requests {
		if request.Exactly != nil {
			request.Exactly.DerivedAttributes = nil
		}
		for i := range request.FirstAvailable {
			request.FirstAvailable[i].DerivedAttributes = nil
		}
	}
}

// requestNames holds "request" and "request/subrequest" for all that a claim has.
type requestNames map[string]bool

func requestNamesOf(claim *resourcev1.DeviceClaim) requestNames {
	known := requestNames{}
	for _, request := range claim.Requests {
		// A name too long to be valid is not repeated for each subrequest.
		name := request.Name[:min(len(request.Name), validation.DNS1123LabelMaxLength+1)]
		known[name] = true
		for _, sub := range request.FirstAvailable {
			known[name+"/"+sub.Name] = true
		}
	}
	return known
}

func (known requestNames) validate(at check.Field, name string) {
	if !known[name] {
		at.Invalid(name, "names no request of the claim, nor a REQUEST/SUBREQUEST")
		return
	}
	for part := range strings.SplitSeq(name, "/") {
		check.DNSLabel(at, part)
	}
}

func (known requestNames) validateAll(list check.Field, references []string) {
	seen := check.Seen[string]{}
	for at, name := range limited(list, references, resourcev1.DeviceRequestsMaxSize) {
		known.validate(at, name)
		seen.Unique(at, name)
	}
}

func validateDeviceClaim(at check.Field, claim *resourcev1.DeviceClaim) {
	known, seen := requestNamesOf(claim), check.Seen[string]{}
	for at, request := range limited(at.Child("requests"), claim.Requests, resourcev1.DeviceRequestsMaxSize) {
		check.DNSLabel(at.Child("name"), request.Name)
		seen.Unique(at.Child("name"), request.Name)
		validateRequest(at, request)
	}
	for at, constraint := range limited(at.Child("constraints"), claim.Constraints, resourcev1.DeviceConstraintsMaxSize) {
		known.validateAll(at.Child("requests"), constraint.Requests)
		switch {
		case constraint.MatchAttribute != nil:
			validateFullAttributeName(at.Child("matchAttribute"), string(*constraint.MatchAttribute))
		case constraint.DistinctAttribute != nil:
			validateFullAttributeName(at.Child("distinctAttribute"), string(*constraint.DistinctAttribute))
		default:
			at.Child("matchAttribute").Required("a constraint needs matchAttribute or distinctAttribute")
		}
	}
	for at, config := range limited(at.Child("config"), claim.Config, resourcev1.DeviceConfigMaxSize) {
		known.validateAll(at.Child("requests"), config.Requests)
		validateConfiguration(at, config.DeviceConfiguration)
	}
}

func validateFullAttributeName(at check.Field, name string) {
	validateAttributeName(at, name)
	if name != "" && !strings.Contains(name, "/") {
		at.Invalid(name, "needs a domain, as in example.com/%s", name)
	}
}

func validateRequest(at check.Field, request resourcev1.DeviceRequest) {
	exactlyOne(at, "exactly and firstAvailable", request.Exactly != nil, len(request.FirstAvailable) > 0)
	if r := request.Exactly; r != nil {
		validateWanted(at.Child("exactly"), resourcev1.DeviceSubRequest{
			DeviceClassName: r.DeviceClassName, Selectors: r.Selectors, AllocationMode: r.AllocationMode, Count: r.Count, Tolerations: r.Tolerations,
		})
	}
	seen := check.Seen[string]{}
	for at, sub := range limited(at.Child("firstAvailable"), request.FirstAvailable, resourcev1.FirstAvailableDeviceRequestMaxSize) {
		check.DNSLabel(at.Child("name"), sub.Name)
		seen.Unique(at.Child("name"), sub.Name)
		validateWanted(at, sub)
	}
}

// validateWanted checks which devices a request or a subrequest asks for, and how many.
func validateWanted(at check.Field, r resourcev1.DeviceSubRequest) {
	check.RequiredAs(at.Child("deviceClassName"), r.DeviceClassName, check.DNSSubdomain)
	validateSelectors(at.Child("selectors"), r.Selectors)
	check.Enum(at.Child("allocationMode"), r.AllocationMode, resourcev1.DeviceAllocationModeAll, resourcev1.DeviceAllocationModeExactCount)
	if r.AllocationMode == resourcev1.DeviceAllocationModeExactCount {
		check.Positive(at.Child("count"), r.Count)
	} else if r.AllocationMode == resourcev1.DeviceAllocationModeAll && r.Count != 0 {
		at.Child("count").Invalid(r.Count, "needs the allocationMode ExactCount")
	}
	for at, t := range limited(at.Child("tolerations"), r.Tolerations, resourcev1.DeviceTolerationsMaxLength) {
		check.IfSet(at.Child("key"), t.Key, check.QualifiedName)
		check.IfSet(at.Child("effect"), t.Effect, validateEffect)
		check.Enum(at.Child("operator"), t.Operator, resourcev1.DeviceTolerationOpEqual, resourcev1.DeviceTolerationOpExists)
		if t.Operator == resourcev1.DeviceTolerationOpEqual {
			check.LabelValue(at.Child("value"), t.Value)
		} else if t.Operator == resourcev1.DeviceTolerationOpExists && t.Value != "" {
			at.Child("value").Invalid(t.Value, "the operator Exists takes no value")
		}
	}
}

func stateCell(c *resourcev1.ResourceClaim) string {
	var states []string
	if c.DeletionTimestamp != nil {
		states = append(states, "deleted")
	}
	if c.Status.Allocation != nil {
		states = append(states, "allocated")
	}
	if len(c.Status.ReservedFor) > 0 {
		states = append(states, "reserved")
	}
	return cmp.Or(strings.Join(states, ","), "pending")
}
