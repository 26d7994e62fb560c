package defaults

import (
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"
)

// DeviceClaim makes each request that names no amount ask for one device.
func DeviceClaim(spec *resourcev1.ResourceClaimSpec) {
	one := func(mode *resourcev1.DeviceAllocationMode, count *int64) {
		value(mode, resourcev1.DeviceAllocationModeExactCount)
		if *mode == resourcev1.DeviceAllocationModeExactCount {
			value(count, 1)
		}
	}
	for _, request := range spec.Devices.Requests {
		if exactly := request.Exactly; exactly != nil {
			one(&exactly.AllocationMode, &exactly.Count)
			deviceTolerations(exactly.Tolerations)
		}
		for i := range request.FirstAvailable {
			option := &request.FirstAvailable[i]
			one(&option.AllocationMode, &option.Count)
			deviceTolerations(option.Tolerations)
		}
	}
}

// ResourceClaim fills in a ResourceClaim.
func ResourceClaim(claim *resourcev1.ResourceClaim) {
	DeviceClaim(&claim.Spec)
	if allocation := claim.Status.Allocation; allocation != nil {
		for _, result := range allocation.Devices.Results {
			deviceTolerations(result.Tolerations)
		}
	}
}

func deviceTolerations(tolerations []resourcev1.DeviceToleration) {
	for i := range tolerations {
		value(&tolerations[i].Operator, resourcev1.DeviceTolerationOpEqual)
	}
}

// TrimDeviceClaim clears the fields of a claim's spec whose feature gates are off.
func TrimDeviceClaim(spec *resourcev1.ResourceClaimSpec) {
	for _, request := range spec.Devices.Requests {
		if request.Exactly != nil {
			request.Exactly.Capacity = nil
		}
		for i := range request.FirstAvailable {
			request.FirstAvailable[i].Capacity = nil
		}
	}
}

// TrimResourceSlice clears the fields of a ResourceSlice whose feature gates are off.
func TrimResourceSlice(slice *resourcev1.ResourceSlice) {
	slice.Spec.SharedCounters, slice.Spec.PerDeviceNodeSelection = nil, nil
	for i, device := range slice.Spec.Devices {
		for name, capacity := range device.Capacity {
			device.Capacity[name] = resourcev1.DeviceCapacity{Value: capacity.Value}
		}
		slice.Spec.Devices[i] = resourcev1.Device{Name: device.Name, Attributes: device.Attributes, Capacity: device.Capacity}
	}
}

// ResourceClaimStatus clears the fields of a claim's status whose feature gates are off, and what drivers
// have said of the devices that it no longer has.
func ResourceClaimStatus(status, old *resourcev1.ResourceClaimStatus) {
	status.Devices = slices.DeleteFunc(status.Devices, func(device resourcev1.AllocatedDeviceStatus) bool {
		return allocates(old.Allocation, device) && !allocates(status.Allocation, device)
	})
	if allocation := status.Allocation; allocation != nil {
		allocation.AllocationTimestamp = nil
		for i := range allocation.Devices.Results {
			result := &allocation.Devices.Results[i]
			result.BindingConditions, result.BindingFailureConditions, result.ShareID, result.ConsumedCapacity = nil, nil, nil, nil
		}
	}
	for i := range status.Devices {
		status.Devices[i].ShareID = nil
		if len(status.Devices[i].Conditions) == 0 {
			status.Devices[i].Conditions = nil // as it is read back
		}
	}
}

func allocates(allocation *resourcev1.AllocationResult, device resourcev1.AllocatedDeviceStatus) bool {
	return allocation != nil && slices.ContainsFunc(allocation.Devices.Results, func(result resourcev1.DeviceRequestAllocationResult) bool {
		return result.Driver == device.Driver && result.Pool == device.Pool && result.Device == device.Device &&
			string(ptr.Deref(result.ShareID, "")) == ptr.Deref(device.ShareID, "")
	})
}
