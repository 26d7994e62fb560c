package validate

import (
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// ResourceClaimStatus checks what a ResourceClaim was allocated, and who uses it.
func ResourceClaimStatus(claim, old *resourcev1.ResourceClaim) field.ErrorList {
	var r report
	status, users := &claim.Status, statusPath.Child("reservedFor")
	deviceList(&r, users, status.ReservedFor, resourcev1.ResourceClaimReservedForMaxSize, func(at *field.Path, user resourcev1.ResourceClaimConsumerReference) {
		r.present(at.Child("resource"), user.Resource)
		r.present(at.Child("name"), user.Name)
		r.present(at.Child("uid"), string(user.UID))
	})
	deviceKeys(&r, users, status.ReservedFor, "uid", func(user resourcev1.ResourceClaimConsumerReference) types.UID { return user.UID })
	for i, device := range status.Devices {
		r.deviceStatus(statusPath.Child("devices").Index(i), device, status.Allocation)
	}
	deviceKeys(&r, statusPath.Child("devices"), status.Devices, "deviceID", deviceID)

	isNew := func(user resourcev1.ResourceClaimConsumerReference) bool {
		return !slices.Contains(old.Status.ReservedFor, user)
	}
	switch {
	case len(status.ReservedFor) > 0 && status.Allocation == nil:
		r.forbidden(users, "may not be specified when `allocated` is not set")
	case claim.DeletionTimestamp != nil && slices.ContainsFunc(status.ReservedFor, isNew):
		r.forbidden(users, "new entries may not be added while `deallocationRequested` or `deletionTimestamp` are set")
	}
	switch at := statusPath.Child("allocation"); {
	case status.Allocation == nil:
	case old.Status.Allocation != nil:
		immutable(&r, at, status.Allocation, old.Status.Allocation)
	default:
		r.deviceAllocation(at, status.Allocation, &claim.Spec.Devices)
	}
	return r.errs
}

// deviceKey tells devices apart. In an error it shows as upstream's does, whose parts print as nothing.
type deviceKey struct {
	Driver, Pool, Device, ShareID struct{ text string }
}

func deviceID(device resourcev1.AllocatedDeviceStatus) (key deviceKey) {
	key.Driver.text, key.Pool.text, key.Device.text = device.Driver, device.Pool, device.Device
	return key
}

func (r *report) deviceName(at *field.Path, driver, pool, device string) {
	r.deviceDriver(at.Child("driver"), driver)
	r.devicePool(at.Child("pool"), pool)
	r.each(at.Child("device"), device, dnsLabel(device))
}

func (r *report) deviceAllocation(at *field.Path, allocation *resourcev1.AllocationResult, claim *resourcev1.DeviceClaim) {
	devices := at.Child("devices")
	deviceList(r, devices.Child("results"), allocation.Devices.Results, resourcev1.AllocationResultsMaxSize, func(at *field.Path, result resourcev1.DeviceRequestAllocationResult) {
		r.deviceRequestName(at.Child("request"), result.Request, claim)
		r.deviceName(at, result.Driver, result.Pool, result.Device)
	})
	const ofClassAndClaim = 2 * resourcev1.DeviceConfigMaxSize
	deviceList(r, devices.Child("config"), allocation.Devices.Config, ofClassAndClaim, func(at *field.Path, config resourcev1.DeviceAllocationConfiguration) {
		needOneOf(r, at.Child("source"), config.Source, resourcev1.AllocationConfigSourceClaim, resourcev1.AllocationConfigSourceClass)
		r.deviceRequestNames(at.Child("requests"), config.Requests, claim)
		r.deviceConfig(at, config.DeviceConfiguration)
	})
	if allocation.NodeSelector != nil {
		r.nodeSelector(at.Child("nodeSelector"), allocation.NodeSelector)
	}
}

func (r *report) deviceStatus(at *field.Path, device resourcev1.AllocatedDeviceStatus, allocation *resourcev1.AllocationResult) {
	r.deviceName(at, device.Driver, device.Pool, device.Device)
	if allocation == nil || !slices.ContainsFunc(allocation.Devices.Results, func(result resourcev1.DeviceRequestAllocationResult) bool {
		return result.Driver == device.Driver && result.Pool == device.Pool && result.Device == device.Device
	}) {
		r.invalid(at, deviceID(device), "must be an allocated device in the claim")
	}
	if most := resourcev1.AllocatedDeviceStatusMaxConditions; len(device.Conditions) > most {
		r.add(field.TooMany(at.Child("conditions"), len(device.Conditions), most))
	}
	r.conditions(at.Child("conditions"), device.Conditions)
	if device.Data != nil && len(device.Data.Raw) > 0 {
		r.deviceData(at.Child("data"), *device.Data, resourcev1.AllocatedDeviceStatusDataMaxLength)
	}
	network := device.NetworkData
	if network == nil {
		return
	}
	at = at.Child("networkData")
	r.deviceText(at.Child("interfaceName"), network.InterfaceName, resourcev1.NetworkDeviceDataInterfaceNameMaxLength)
	r.deviceText(at.Child("hardwareAddress"), network.HardwareAddress, resourcev1.NetworkDeviceDataHardwareAddressMaxLength)
	deviceList(r, at.Child("ips"), network.IPs, resourcev1.NetworkDeviceDataMaxIPs, func(at *field.Path, address string) {
		r.add(validation.IsValidInterfaceAddress(at, address)...)
	})
	deviceKeys(r, at.Child("ips"), network.IPs, "", func(address string) string { return address })
}
