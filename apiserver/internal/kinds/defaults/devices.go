package defaults

import (
	resourcev1 "k8s.io/api/resource/v1"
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
		if request.Exactly != nil {
			one(&request.Exactly.AllocationMode, &request.Exactly.Count)
		}
		for i := range request.FirstAvailable {
			one(&request.FirstAvailable[i].AllocationMode, &request.FirstAvailable[i].Count)
		}
	}
}
