package planner

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// DevicesChanged takes any change to a ResourceSlice or a DeviceClass.
func (p *Planner) DevicesChanged() { p.changes.devices = true }

// DeviceClaimChanged takes a change to a ResourceClaim. old is nil for a new one, and current for one that is deleted.
func (p *Planner) DeviceClaimChanged(old, current *resourcev1.ResourceClaim) {
	if old != nil && old.Status.Allocation != nil && (current == nil || current.Status.Allocation == nil) {
		p.changes.devices = true
	} else if current != nil {
		if p.changes.deviceClaims == nil {
			p.changes.deviceClaims = sets.New[kube.Key]()
		}
		p.changes.deviceClaims.Insert(kube.KeyOf(current))
	}
}

// helpDevicesOf reports whether the changes may give a pod the devices that it lacks.
func (c *changes) helpDevicesOf(pod *placement.Pod) bool {
	return pod.HasDeviceClaims() && (c.devices || c.deviceClaims.HasAny(placement.DeviceClaims(pod.Pod)...))
}

// ClaimWrite is the next update that carries out a choice of devices. With neither field set, none is left.
type ClaimWrite struct {
	// Protected has the finalizer, which must be there before the allocation is.
	Protected *resourcev1.ResourceClaim
	// Reserved has the allocation and the pod in its status.
	Reserved *resourcev1.ResourceClaim
}

// NextClaimWrite returns the next update for a choice, given the objects as they are now. It refuses a
// choice that they have overtaken, and above all one of a device that another claim has.
func NextClaimWrite(pod *corev1.Pod, choice placement.DeviceChoice, objects placement.Objects) (ClaimWrite, error) {
	key := kube.KeyOf(choice.Claim)
	claim := objects.DeviceClaim(key)
	switch {
	case claim == nil || claim.UID != choice.Claim.UID || claim.DeletionTimestamp != nil:
		return ClaimWrite{}, fmt.Errorf("claim %s got deleted in the meantime", key)
	case claim.Status.Allocation != nil && !equality.Semantic.DeepEqual(claim.Status.Allocation, choice.Allocation):
		return ClaimWrite{}, fmt.Errorf("claim %s got allocated elsewhere in the meantime", key)
	case claim.Status.Allocation != nil && placement.ReservedFor(claim, pod):
		return ClaimWrite{}, nil
	}
	claim = claim.DeepCopy()
	if claim.Status.Allocation == nil {
		if err := checkFree(choice.Allocation, objects); err != nil {
			return ClaimWrite{}, err
		}
		if !slices.Contains(claim.Finalizers, resourcev1.Finalizer) {
			claim.Finalizers = append(claim.Finalizers, resourcev1.Finalizer)
			return ClaimWrite{Protected: claim}, nil
		}
		claim.Status.Allocation = choice.Allocation
	}
	claim.Status.ReservedFor = append(claim.Status.ReservedFor, placement.Reservation(pod))
	return ClaimWrite{Reserved: claim}, nil
}

func checkFree(allocation *resourcev1.AllocationResult, objects placement.Objects) error {
	for _, device := range placement.Exclusive(allocation) {
		for _, holder := range objects.DeviceHolders(device.Pool) {
			if slices.Contains(placement.Exclusive(holder.Status.Allocation), device) {
				return fmt.Errorf("device %s got allocated to another claim in the meantime", device)
			}
		}
	}
	return nil
}
