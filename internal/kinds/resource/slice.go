package resource

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
)

// ResourceSlice lists some of the devices that one driver offers.
func ResourceSlice() *kinds.Kind {
	type slice = *resourcev1.ResourceSlice
	nodeName := func(s slice) string { return ptr.Deref(s.Spec.NodeName, "") }
	driver := func(s slice) string { return s.Spec.Driver }
	pool := func(s slice) string { return s.Spec.Pool.Name }
	return kinds.Define(names("ResourceSlice", "resourceslices", false), kinds.Rules[slice]{
		Traits: kinds.Traits{DeleteReturnsObject: true},
		Default: func(s slice) {
			for _, device := range s.Spec.Devices {
				for i := range device.Taints {
					defaultTaint(&device.Taints[i])
				}
			}
		},
		Prepare:    dropAlphaSliceFields,
		Generation: kinds.SpecChanged[slice],
		Validate:   check.Rule(validateSlice),
		Warn:       check.KindNotActedOn[slice](unused),
		Fields: map[string]func(slice) string{
			resourcev1.ResourceSliceSelectorNodeName: nodeName,
			resourcev1.ResourceSliceSelectorDriver:   driver,
			resourcev1.ResourceSliceSelectorPoolName: pool,
		},
		Columns: cell.Named(
			kinds.Text("Node", "The node that has the devices.", nodeName),
			kinds.Text("Driver", "The driver that offers them.", driver),
			kinds.Text("Pool", "The pool that they are in.", pool),
		),
	})
}

func dropAlphaSliceFields(s, _ *resourcev1.ResourceSlice) {
	s.Spec.PartitionTypeAttribute, s.Spec.SkipNodeOperations = nil, nil
	for i := range s.Spec.Devices {
		device := &s.Spec.Devices[i]
		device.NodeAllocatableResources = nil
		for j := range device.ConsumesCounters {
			device.ConsumesCounters[j].CompatibilityGroups = nil
		}
		for name, a := range device.Attributes {
			a.IntValues, a.BoolValues, a.StringValues, a.VersionValues = nil, nil, nil, nil
			device.Attributes[name] = a
		}
	}
}

func validateSlice(root check.Field, s, old *resourcev1.ResourceSlice) {
	at, spec := root.Child("spec"), &s.Spec
	validateDriver(at.Child("driver"), spec.Driver)
	validatePool(at.Child("pool", "name"), spec.Pool.Name)
	check.Positive(at.Child("pool", "resourceSliceCount"), spec.Pool.ResourceSliceCount)
	check.NonNegative(at.Child("pool", "generation"), spec.Pool.Generation)
	if old != nil {
		check.Immutable(at.Child("driver"), spec.Driver, old.Spec.Driver)
		check.Immutable(at.Child("pool", "name"), spec.Pool.Name, old.Spec.Pool.Name)
		check.Immutable(at.Child("nodeName"), spec.NodeName, old.Spec.NodeName)
	}
	perDevice := isSwitchedOn(at.Child("perDeviceNodeSelection"), spec.PerDeviceNodeSelection)
	exactlyOne(at, "nodeName, nodeSelector, allNodes and perDeviceNodeSelection",
		append(validateNodes(at, spec.NodeName, spec.NodeSelector, spec.AllNodes), perDevice)...)
	if selector := spec.NodeSelector; selector != nil && len(selector.NodeSelectorTerms) != 1 {
		at.Child("nodeSelector", "nodeSelectorTerms").Invalid(len(selector.NodeSelectorTerms), "must hold exactly one term")
	}
	if len(spec.Devices) > 0 && len(spec.SharedCounters) > 0 {
		at.Invalid(field.OmitValueType{}, "a slice holds devices or sharedCounters, not both")
	}
	devices, counterSets := check.Seen[string]{}, check.Seen[string]{}
	for at, device := range limited(at.Child("devices"), spec.Devices, deviceLimit(spec.Devices)) {
		devices.Unique(at.Child("name"), device.Name)
		validateDevice(at, device, perDevice)
	}
	for at, set := range limited(at.Child("sharedCounters"), spec.SharedCounters, resourcev1.ResourceSliceMaxCounterSets) {
		counterSets.Unique(at, set.Name)
		check.RequiredAs(at.Child("name"), set.Name, check.DNSLabel)
		validateCounters(at.Child("counters"), set.Counters, resourcev1.ResourceSliceMaxCountersPerCounterSet)
	}
}

func deviceLimit(devices []resourcev1.Device) int {
	if slices.ContainsFunc(devices, func(d resourcev1.Device) bool { return len(d.Taints)+len(d.ConsumesCounters) > 0 }) {
		return resourcev1.ResourceSliceMaxDevicesWithAdvancedFeatures
	}
	return resourcev1.ResourceSliceMaxDevices
}

// validateNodes checks the three ways to say which nodes reach a device, and returns which are used.
func validateNodes(at check.Field, name *string, selector *corev1.NodeSelector, all *bool) []bool {
	check.Optional(at.Child("nodeName"), name, check.DNSSubdomain)
	if selector != nil {
		check.NodeSelector(at.Child("nodeSelector"), selector)
	}
	return []bool{ptr.Deref(name, "") != "", selector != nil, isSwitchedOn(at.Child("allNodes"), all)}
}

// isSwitchedOn reads a flag that is either true or left out.
func isSwitchedOn(at check.Field, flag *bool) bool {
	if flag != nil && !*flag {
		at.Invalid(false, "must be true, or left out")
	}
	return ptr.Deref(flag, false)
}

func validateCounters(at check.Field, counters map[string]resourcev1.Counter, limit int) {
	if check.Required(at, len(counters) > 0) && len(counters) > limit {
		at.TooMany(len(counters), limit)
	}
	for name := range counters {
		check.DNSLabel(entry(at, name, validation.DNS1123LabelMaxLength), name)
	}
}
