package resource

import (
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds/check"
)

const longestAttributeName = resourcev1.DeviceMaxDomainLength + len("/") + resourcev1.DeviceMaxIDLength

func validateDevice(at check.Field, d resourcev1.Device, namesItsNodes bool) {
	check.DNSLabel(at.Child("name"), d.Name)
	if count := len(d.Attributes) + len(d.Capacity); count > resourcev1.ResourceSliceMaxAttributesAndCapacitiesPerDevice {
		at.Invalid(count, "a device has at most %d attributes and capacities", resourcev1.ResourceSliceMaxAttributesAndCapacitiesPerDevice)
	}
	for name, attribute := range d.Attributes {
		at := entry(at.Child("attributes"), string(name), longestAttributeName)
		validateAttributeName(at, string(name))
		validateAttribute(at, attribute)
	}
	for name, capacity := range d.Capacity {
		at := entry(at.Child("capacity"), string(name), longestAttributeName)
		validateAttributeName(at, string(name))
		if policy := at.Child("requestPolicy"); capacity.RequestPolicy != nil &&
			check.Absent(policy, !ptr.Deref(d.AllowMultipleAllocations, false), "needs allowMultipleAllocations") {
			validateRequestPolicy(policy, capacity.RequestPolicy, capacity.Value)
		}
	}
	for at, taint := range limited(at.Child("taints"), d.Taints, resourcev1.DeviceTaintsMaxLength) {
		validateTaint(at, taint)
	}
	seen := check.Seen[string]{}
	for at, use := range limited(at.Child("consumesCounters"), d.ConsumesCounters, resourcev1.ResourceSliceMaxDeviceCounterConsumptionsPerDevice) {
		seen.Unique(at, use.CounterSet)
		check.RequiredAs(at.Child("counterSet"), use.CounterSet, check.DNSLabel)
		validateCounters(at.Child("counters"), use.Counters, resourcev1.ResourceSliceMaxCountersPerDeviceCounterConsumption)
	}
	const nodeFields = "nodeName, nodeSelector and allNodes"
	if namesItsNodes {
		exactlyOne(at, nodeFields, validateNodes(at, d.NodeName, d.NodeSelector, d.AllNodes)...)
	} else if d.NodeName != nil || d.NodeSelector != nil || d.AllNodes != nil {
		at.Invalid(field.OmitValueType{}, "%s need spec.perDeviceNodeSelection", nodeFields)
	}
	validateBindingConditions(at, d.BindingConditions, d.BindingFailureConditions)
}

func validateAttribute(at check.Field, a resourcev1.DeviceAttribute) {
	exactlyOne(at, "bool, int, string and version", a.BoolValue != nil, a.IntValue != nil, a.StringValue != nil, a.VersionValue != nil)
	check.MaxLength(at.Child("string"), ptr.Deref(a.StringValue, ""), resourcev1.DeviceAttributeMaxValueLength)
	if text := a.VersionValue; text != nil {
		check.MaxLength(at.Child("version"), *text, resourcev1.DeviceAttributeMaxValueLength)
		// The parser also takes a leading v and spaces, which it does not print.
		if parsed, err := version.ParseSemantic(*text); err != nil || parsed.String() != *text {
			at.Child("version").Invalid(*text, "must be a semantic version, such as 1.2.3")
		}
	}
}

// validateRequestPolicy checks which amounts of a device's capacity one claim may take.
func validateRequestPolicy(at check.Field, policy *resourcev1.CapacityRequestPolicy, capacity resource.Quantity) {
	hasValues, hasRange := len(policy.ValidValues) > 0, policy.ValidRange != nil
	if !hasValues && !hasRange || !check.Absent(at, hasValues && hasRange, "takes validValues or validRange, not both") ||
		!check.Required(at.Child("default"), policy.Default) {
		return
	}
	if hasValues {
		validateRequestValues(at.Child("validValues"), policy.ValidValues, *policy.Default, capacity)
	} else if check.Required(at.Child("validRange", "min"), policy.ValidRange.Min) {
		validateRequestRange(at.Child("validRange"), policy.ValidRange, *policy.Default, capacity)
	}
}

func validateRequestValues(list check.Field, values []resource.Quantity, standard, capacity resource.Quantity) {
	check.MaxItems(list, values, 10)
	for i, value := range values {
		notAbove(list.Index(i), value, capacity, "the capacity")
		if i > 0 && value.Cmp(values[i-1]) == 0 {
			list.Index(i).Duplicate(value.String())
		} else if i > 0 && value.Cmp(values[i-1]) < 0 {
			list.Index(i).Invalid(value.String(), "the values must ascend")
		}
	}
	if !slices.ContainsFunc(values, standard.Equal) {
		list.Invalid(standard.String(), "must include the default")
	}
}

func validateRequestRange(at check.Field, r *resourcev1.CapacityRequestPolicyRange, standard, capacity resource.Quantity) {
	notAbove(at.Child("min"), *r.Min, capacity, "the capacity")
	notAbove(at.Child("default"), *r.Min, standard, "the default")
	onSteps := []resource.Quantity{standard}
	if r.Max != nil {
		notAbove(at.Child("max"), *r.Min, *r.Max, "max")
		notAbove(at.Child("max"), *r.Max, capacity, "the capacity")
		notAbove(at.Child("default"), standard, *r.Max, "max")
		onSteps = append(onSteps, *r.Max)
	}
	if r.Step == nil || !check.PositiveQuantity(at.Child("step"), *r.Step) {
		return
	}
	second := r.Min.DeepCopy()
	second.Add(*r.Step)
	notAbove(at.Child("step"), second, capacity, "the capacity")
	// Thousandths where they fit in an integer, and whole units otherwise.
	scale := resource.Milli
	if capacity.CmpInt64(resource.MaxMilliValue) > 0 {
		scale = 0
	}
	step := max(r.Step.ScaledValue(scale), 1)
	for _, value := range onSteps {
		if (value.ScaledValue(scale)-r.Min.ScaledValue(scale))%step != 0 {
			at.Child("step").Invalid(value.String(), "is not a whole number of steps above min")
		}
	}
}

func notAbove(at check.Field, value, bound resource.Quantity, boundName string) {
	if value.Cmp(bound) > 0 {
		at.Invalid(value.String(), "exceeds %s, which is %s", boundName, &bound)
	}
}
