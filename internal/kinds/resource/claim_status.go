package resource

import (
	"path"
	"regexp"
	"slices"
	"sync"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds/check"
)

// share identifies a device, or one share of a device that several claims use.
type share struct{ driver, pool, device, id string }

func (s share) String() string { return path.Join(s.driver, s.pool, s.device, s.id) }

func shareOf(d resourcev1.AllocatedDeviceStatus) share {
	return share{d.Driver, d.Pool, d.Device, ptr.Deref(d.ShareID, "")}
}

func allocatedShare(r resourcev1.DeviceRequestAllocationResult) share {
	return share{r.Driver, r.Pool, r.Device, string(ptr.Deref(r.ShareID, ""))}
}

func allocatedShares(c *resourcev1.ResourceClaim) sets.Set[share] {
	shares := sets.New[share]()
	if c.Status.Allocation != nil {
		for _, result := range c.Status.Allocation.Devices.Results {
			shares.Insert(allocatedShare(result))
		}
	}
	return shares
}

// prepareClaimStatus drops what drivers reported about the devices that this write gives up, so
// that whoever deallocates need not.
func prepareClaimStatus(c, old *resourcev1.ResourceClaim) {
	check.KeepMetadata(c, old)
	released := allocatedShares(old).Difference(allocatedShares(c))
	c.Status.Devices = slices.DeleteFunc(c.Status.Devices, func(d resourcev1.AllocatedDeviceStatus) bool { return released.Has(shareOf(d)) })
	if allocation := c.Status.Allocation; allocation != nil {
		for i := range allocation.Devices.Results {
			allocation.Devices.Results[i].SkipNodeOperations = nil // An alpha field.
		}
	}
}

func validateClaimStatus(root check.Field, c, old *resourcev1.ResourceClaim) {
	status := root.Child("status")
	validateConsumers(status.Child("reservedFor"), c, old)
	allocated, seen := allocatedShares(c), check.Seen[string]{}
	for at, device := range check.Items(status.Child("devices"), c.Status.Devices) {
		id := shareOf(device)
		validateShare(at, id, device.ShareID != nil)
		seen.Unique(at.Child("deviceID"), id.String())
		if !allocated.Has(id) {
			at.Invalid(id.String(), "the claim has not been allocated this device")
		}
		validateDeviceReport(at, device)
	}
	switch allocation := c.Status.Allocation; {
	case allocation == nil:
	case old.Status.Allocation != nil:
		check.Immutable(status.Child("allocation"), allocation, old.Status.Allocation)
	default:
		validateAllocation(status.Child("allocation"), allocation, requestNamesOf(&c.Spec.Devices))
	}
}

func validateConsumers(list check.Field, c, old *resourcev1.ResourceClaim) {
	consumers, seen := c.Status.ReservedFor, check.Seen[types.UID]{}
	for at, consumer := range limited(list, consumers, resourcev1.ResourceClaimReservedForMaxSize) {
		check.Required(at.Child("resource"), consumer.Resource)
		check.Required(at.Child("name"), consumer.Name)
		check.Required(at.Child("uid"), consumer.UID)
		seen.Unique(at.Child("uid"), consumer.UID)
	}
	if check.Absent(list, len(consumers) > 0 && c.Status.Allocation == nil, "needs an allocation") {
		check.Absent(list, c.DeletionTimestamp != nil && !sets.New(old.Status.ReservedFor...).HasAll(consumers...),
			"a claim that is being deleted takes no new consumer")
	}
}

func validateShare(at check.Field, s share, hasID bool) {
	validateDriver(at.Child("driver"), s.driver)
	validatePool(at.Child("pool"), s.pool)
	check.DNSLabel(at.Child("device"), s.device)
	if hasID && !uuidForm().MatchString(s.id) {
		at.Child("shareID").Invalid(s.id, "must be a lower-case UUID with dashes")
	}
}

var uuidForm = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
})

func validateAllocation(at check.Field, allocation *resourcev1.AllocationResult, known requestNames) {
	for at, result := range limited(at.Child("devices", "results"), allocation.Devices.Results, resourcev1.AllocationResultsMaxSize) {
		known.validate(at.Child("request"), result.Request)
		validateShare(at, allocatedShare(result), result.ShareID != nil)
		validateBindingConditions(at, result.BindingConditions, result.BindingFailureConditions)
	}
	// The list joins the configuration of the claim and that of its classes.
	for at, config := range limited(at.Child("devices", "config"), allocation.Devices.Config, 2*resourcev1.DeviceConfigMaxSize) {
		check.RequiredEnum(at.Child("source"), config.Source, resourcev1.AllocationConfigSourceClaim, resourcev1.AllocationConfigSourceClass)
		known.validateAll(at.Child("requests"), config.Requests)
		validateConfiguration(at, config.DeviceConfiguration)
	}
	if allocation.NodeSelector != nil {
		check.NodeSelector(at.Child("nodeSelector"), allocation.NodeSelector)
	}
}

func validateDeviceReport(at check.Field, device resourcev1.AllocatedDeviceStatus) {
	check.MaxItems(at.Child("conditions"), device.Conditions, resourcev1.AllocatedDeviceStatusMaxConditions)
	check.Conditions(at.Child("conditions"), device.Conditions)
	if device.Data != nil && len(device.Data.Raw) > 0 {
		validateJSONObject(at.Child("data"), device.Data.Raw, resourcev1.AllocatedDeviceStatusDataMaxLength)
	}
	network := device.NetworkData
	if network == nil {
		return
	}
	at = at.Child("networkData")
	check.MaxLength(at.Child("interfaceName"), network.InterfaceName, resourcev1.NetworkDeviceDataInterfaceNameMaxLength)
	check.MaxLength(at.Child("hardwareAddress"), network.HardwareAddress, resourcev1.NetworkDeviceDataHardwareAddressMaxLength)
	seen := check.Seen[string]{}
	for at, address := range limited(at.Child("ips"), network.IPs, resourcev1.NetworkDeviceDataMaxIPs) {
		at.Add(validation.IsValidInterfaceAddress(at.Path(), address)...)
		seen.Unique(at, address)
	}
}
