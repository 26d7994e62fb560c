package planner

import (
	"maps"
	"slices"
	"strconv"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// devices is the part of objects that is about ResourceClaims. Every class exists, and selects every device.
type devices struct {
	slices       byName[*resourcev1.ResourceSlice]
	deviceClaims byName[*resourcev1.ResourceClaim]
}

func newDevices() devices {
	return devices{byName[*resourcev1.ResourceSlice]{}, byName[*resourcev1.ResourceClaim]{}}
}

func (d devices) DeviceClaim(key kube.Key) *resourcev1.ResourceClaim { return d.deviceClaims[key.Name] }
func (devices) DeviceClass(string) *resourcev1.DeviceClass           { return &resourcev1.DeviceClass{} }

func (d devices) DeviceSlices(node string) (found []*resourcev1.ResourceSlice) {
	for _, name := range slices.Sorted(maps.Keys(d.slices)) {
		if slice := d.slices[name]; slice.Spec.NodeName == nil || *slice.Spec.NodeName == node {
			found = append(found, slice)
		}
	}
	return found
}

func (d devices) DeviceHolders(placement.Pool) []*resourcev1.ResourceClaim {
	return slices.Collect(maps.Values(d.deviceClaims))
}

func newSlice(meta metav1.ObjectMeta) *resourcev1.ResourceSlice {
	return &resourcev1.ResourceSlice{ObjectMeta: meta, Spec: resourcev1.ResourceSliceSpec{
		Driver: "gpu", Pool: resourcev1.ResourcePool{Name: meta.Name, ResourceSliceCount: 1}, AllNodes: new(true),
	}}
}

func setSlice(slice *resourcev1.ResourceSlice, f fields) {
	f.with("node", func(node string) { slice.Spec.NodeName, slice.Spec.AllNodes = &node, nil })
	f.with("devices", func(count string) {
		slice.Spec.Devices = make([]resourcev1.Device, must(strconv.Atoi(count)))
		for i := range slice.Spec.Devices {
			slice.Spec.Devices[i].Name = strconv.Itoa(i)
		}
	})
}

func newDeviceClaim(meta metav1.ObjectMeta) *resourcev1.ResourceClaim {
	meta.Namespace = metav1.NamespaceDefault
	one := &resourcev1.ExactDeviceRequest{DeviceClassName: "gpu", AllocationMode: resourcev1.DeviceAllocationModeExactCount, Count: 1}
	return &resourcev1.ResourceClaim{ObjectMeta: meta, Spec: resourcev1.ResourceClaimSpec{
		Devices: resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{{Name: "gpu", Exactly: one}}},
	}}
}

func setDeviceClaim(claim *resourcev1.ResourceClaim, f fields) {
	f.with("count", func(count string) { claim.Spec.Devices.Requests[0].Exactly.Count = int64(must(strconv.Atoi(count))) })
	f.with("deallocated", func(string) { claim.Status = resourcev1.ResourceClaimStatus{} })
	f.with("unreserved", func(string) { claim.Status.ReservedFor = nil })
}

func (s *scenario) reserve(b *binding) {
	for _, choice := range b.Devices {
		for {
			write, err := NextClaimWrite(b.Pod.Pod, choice, s.objects)
			if err != nil {
				s.printf("refused: %v", err)
				return
			}
			claim := write.Protected
			if claim != nil {
				s.printf("update claim %s: %v", claim.Name, claim.Finalizers)
			} else if claim = write.Reserved; claim != nil {
				s.printf("update status of claim %s: %v for %d pods", claim.Name, placement.Exclusive(claim.Status.Allocation), len(claim.Status.ReservedFor))
			} else {
				break
			}
			old := s.objects.deviceClaims[claim.Name]
			s.objects.deviceClaims.put(s.objects, claim)
			s.planner.DeviceClaimChanged(old, claim)
		}
	}
}
