package placement

import (
	"fmt"
	"slices"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// DeviceChoice is what one of a pod's ResourceClaims must say before the pod is bound.
type DeviceChoice struct {
	Claim *resourcev1.ResourceClaim
	// Allocation is the claim's own, if it has one.
	Allocation *resourcev1.AllocationResult
}

// AssumeDevices keeps the devices that Schedule chose from other pods, until the pod is added anew or removed.
func (c *Cluster) AssumeDevices(p *Pod, choices []DeviceChoice) {
	if len(choices) > 0 {
		c.deviceChoices[p.UID] = choices
	}
}

// deviceNeeds is what a pod's ResourceClaims ask of a node. No pod's leaving changes it: a device is
// free only once its claim is deallocated, so preemption can't help.
type deviceNeeds struct {
	// gate says which claim is not there yet, and refusal why no node will do.
	gate, refusal string

	allocated []DeviceChoice
	pending   []*resourcev1.ResourceClaim
	// assumed holds, by claim, what was chosen for other pods and may not be written yet.
	assumed map[types.UID]*resourcev1.AllocationResult
	// assumedDevices holds the devices of those allocations.
	assumedDevices map[Pool][]Device

	// found holds the allocations of the pending claims on each node that was asked, or nil where there are none.
	found map[*Node][]resourcev1.AllocationResult
	// misplaced is a claim that has kept the pod from a node, and that nothing else uses.
	misplaced *resourcev1.ResourceClaim
	// failure is a fault in a claim, a class or a pool. It ends the search.
	failure error
	// deadline ends a search for devices that would take too long.
	deadline time.Time
}

// deviceNeeds reads a pod's ResourceClaims. It returns nil for a pod that has none.
func (c *Cluster) deviceNeeds(p *Pod) *deviceNeeds {
	if !p.HasDeviceClaims() {
		return nil
	}
	claims, err := ReadDeviceClaims(p.Pod, c.liveDeviceClaim)
	if err != nil {
		return &deviceNeeds{gate: err.Error(), refusal: err.Error()}
	}
	needs := &deviceNeeds{
		assumed: map[types.UID]*resourcev1.AllocationResult{}, assumedDevices: map[Pool][]Device{},
		found: map[*Node][]resourcev1.AllocationResult{},
	}
	for uid, choices := range c.deviceChoices {
		if uid != p.UID {
			needs.assume(choices)
		}
	}
	for _, claim := range claims {
		switch {
		case needs.assumed[claim.UID] != nil:
			needs.allocated = append(needs.allocated, DeviceChoice{claim, needs.assumed[claim.UID]})
		case claim.Status.Allocation != nil && (p.Spec.NodeName == "" || ReservedForOthers(claim, p.UID)):
			needs.allocated = append(needs.allocated, DeviceChoice{claim, claim.Status.Allocation})
		default:
			// A bound pod is asked about only as if it were made anew elsewhere, and then it has let go of its devices.
			needs.pending = append(needs.pending, claim)
		}
	}
	needs.refusal = c.missingClass(needs.pending)
	return needs
}

func (c *Cluster) liveDeviceClaim(key kube.Key) (*resourcev1.ResourceClaim, error) {
	switch claim := c.objects.DeviceClaim(key); {
	case claim == nil:
		return nil, fmt.Errorf("could not find ResourceClaim %q", key.String())
	case claim.DeletionTimestamp != nil:
		return nil, fmt.Errorf("resourceclaim %q is being deleted", key.Name)
	default:
		return claim, nil
	}
}

func (d *deviceNeeds) assume(choices []DeviceChoice) {
	for _, choice := range choices {
		if d.assumed[choice.Claim.UID] != nil {
			continue
		}
		d.assumed[choice.Claim.UID] = choice.Allocation
		for _, device := range Exclusive(choice.Allocation) {
			d.assumedDevices[device.Pool] = append(d.assumedDevices[device.Pool], device)
		}
	}
}

// missingClass names the first DeviceClass that the claims need and that does not exist.
func (c *Cluster) missingClass(claims []*resourcev1.ResourceClaim) string {
	const format = "request %s: device class %s does not exist"
	for _, claim := range claims {
		for _, request := range claim.Spec.Devices.Requests {
			if exactly := request.Exactly; exactly != nil && c.objects.DeviceClass(exactly.DeviceClassName) == nil {
				return fmt.Sprintf(format, request.Name, exactly.DeviceClassName)
			}
			for _, option := range request.FirstAvailable {
				if c.objects.DeviceClass(option.DeviceClassName) == nil {
					return fmt.Sprintf(format, request.Name+"/"+option.Name, option.DeviceClassName)
				}
			}
		}
	}
	return ""
}

func (q *query) hasDevices() bool { return q.devices != nil }

func (q *query) filterDevices(n *Node) rejection {
	d, why := q.devices, accepted
	for _, choice := range d.allocated {
		if ReachesDevices(n.Object, choice.Allocation) {
			continue
		}
		why = devicesElsewhere
		if d.assumed[choice.Claim.UID] == nil && !ReservedForOthers(choice.Claim, q.pod.UID) {
			d.misplaced = choice.Claim
		}
	}
	if len(d.pending) == 0 {
		return why
	}
	found, asked := d.found[n]
	if !asked && d.failure == nil {
		found, d.failure = q.allocate(n.Object)
		d.found[n] = found
	}
	switch {
	case found != nil:
		return why
	case d.timedOut():
		return devicesTimedOut
	}
	return noDevices
}

// fault returns what has ended the search, in upstream's words, or "".
func (d *deviceNeeds) fault() string {
	if d == nil || d.failure == nil {
		return ""
	}
	return `running "DynamicResources" filter plugin: ` + d.failure.Error()
}

// choose returns the allocation of each claim on a node that has passed the filter.
func (d *deviceNeeds) choose(n *Node) []DeviceChoice {
	if d == nil {
		return nil
	}
	choices := slices.Clone(d.allocated)
	for i, claim := range d.pending {
		choices = append(choices, DeviceChoice{claim, &d.found[n][i]})
	}
	return choices
}

// deallocation returns a claim to give up so that the pod may fit elsewhere, or else says why there is none.
func (d *deviceNeeds) deallocation() (_ *resourcev1.ResourceClaim, outcome string) {
	switch {
	case d == nil || d.refusal != "" || len(d.allocated)+len(d.pending) == 0:
		return nil, "no new claims to deallocate"
	case d.misplaced == nil:
		return nil, "still not schedulable"
	}
	return d.misplaced, "deallocation of ResourceClaim completed"
}
