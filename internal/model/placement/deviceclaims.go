package placement

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// HasDeviceClaims reports whether the pod asks for devices.
func (p *Pod) HasDeviceClaims() bool { return len(p.Spec.ResourceClaims) > 0 }

// DeviceClaims returns the keys of a pod's ResourceClaims, but for those yet to be made from a template.
func DeviceClaims(pod *corev1.Pod) []kube.Key {
	var keys []kube.Key
	for i := range pod.Spec.ResourceClaims {
		if name, _, _ := resourceclaim.Name(pod, &pod.Spec.ResourceClaims[i]); name != nil {
			keys = append(keys, kube.Key{Namespace: pod.Namespace, Name: *name})
		}
	}
	return keys
}

// ReadDeviceClaims returns each of a pod's ResourceClaims once, or why one of them is not there for it.
func ReadDeviceClaims(pod *corev1.Pod, get func(kube.Key) (*resourcev1.ResourceClaim, error)) ([]*resourcev1.ResourceClaim, error) {
	var claims []*resourcev1.ResourceClaim
	for i := range pod.Spec.ResourceClaims {
		name, generated, err := resourceclaim.Name(pod, &pod.Spec.ResourceClaims[i])
		if err != nil {
			return nil, err
		}
		if name == nil { // its status says that none is needed
			continue
		}
		claim, err := get(kube.Key{Namespace: pod.Namespace, Name: *name})
		if err != nil {
			return nil, err
		}
		if generated && !metav1.IsControlledBy(claim, pod) {
			return nil, fmt.Errorf("ResourceClaim %s was not created for pod %s (pod is not owner)", kube.KeyOf(claim), kube.KeyOf(pod))
		}
		if !slices.ContainsFunc(claims, func(other *resourcev1.ResourceClaim) bool { return other.Name == claim.Name }) {
			claims = append(claims, claim)
		}
	}
	return claims, nil
}

// Reservation returns the entry of a claim's status.reservedFor that stands for a pod.
func Reservation(pod *corev1.Pod) resourcev1.ResourceClaimConsumerReference {
	return resourcev1.ResourceClaimConsumerReference{Resource: kube.Pods.Resource, Name: pod.Name, UID: pod.UID}
}

// ReservedFor reports whether a pod may use a claim.
func ReservedFor(claim *resourcev1.ResourceClaim, pod *corev1.Pod) bool {
	return resourceclaim.IsReservedForPod(pod, claim, false)
}

// ReservedForOthers reports whether anything but the pod may be using a claim.
func ReservedForOthers(claim *resourcev1.ResourceClaim, pod types.UID) bool {
	return slices.ContainsFunc(claim.Status.ReservedFor, func(user resourcev1.ResourceClaimConsumerReference) bool { return user.UID != pod })
}

// ReachesDevices reports whether a node can use what a claim was allocated.
func ReachesDevices(node *corev1.Node, allocation *resourcev1.AllocationResult) bool {
	if allocation.NodeSelector == nil {
		return true
	}
	matches, _ := nodeaffinity.NewLazyErrorNodeSelector(allocation.NodeSelector).Match(node) // a term that does not parse matches nothing
	return matches
}

// Exclusive returns the devices that an allocation keeps from other claims. One with admin access only looks on.
func Exclusive(allocation *resourcev1.AllocationResult) []Device {
	if allocation == nil {
		return nil
	}
	var devices []Device
	for _, result := range allocation.Devices.Results {
		if result.AdminAccess == nil || !*result.AdminAccess {
			devices = append(devices, Device{Pool{result.Driver, result.Pool}, result.Device})
		}
	}
	return devices
}

// Pool names a pool of devices.
type Pool struct{ Driver, Name string }

// String is unambiguous, as a driver's name has no slash.
func (p Pool) String() string { return p.Driver + "/" + p.Name }

// Device names a device.
type Device struct {
	Pool Pool
	Name string
}

func (d Device) String() string { return d.Pool.String() + "/" + d.Name }
