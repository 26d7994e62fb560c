package placement

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// searchTimeout bounds the search for one pod's devices, which can take exponential time. It guards
// the processor, and so is wall time.
const searchTimeout = 10 * time.Second

// deviceFeatures are the feature gates that are on in Kubernetes 1.34.
var deviceFeatures = structured.Features{AdminAccess: true, PrioritizedList: true}

// selectors holds compiled CEL selectors. Its environment is costly, so it is made for the first claim.
var selectors = sync.OnceValue(func() *cel.Cache { return cel.NewCache(256, cel.Features{}) })

// allocate has upstream's allocator find devices on a node for the pending claims. It returns nil if there are none.
func (q *query) allocate(node *corev1.Node) ([]resourcev1.AllocationResult, error) {
	d := q.devices
	if d.deadline.IsZero() {
		d.deadline = time.Now().Add(searchTimeout)
	}
	ctx, cancel := context.WithDeadline(logr.NewContext(context.Background(), logr.Discard()), d.deadline)
	defer cancel()
	pools := q.poolsOf(node)
	var offered []*resourcev1.ResourceSlice
	taken := sets.New[structured.DeviceID]()
	for _, pool := range pools {
		offered = append(offered, pool.offer(slices.ContainsFunc(d.pending, asksForAll))...)
		for _, device := range q.takenFrom(pool.Pool) {
			taken.Insert(structured.MakeDeviceID(device.Pool.Driver, device.Pool.Name, device.Name))
		}
	}
	allocator, err := structured.NewAllocator(ctx, deviceFeatures, structured.AllocatedState{AllocatedDevices: taken}, classLister{q.objects}, offered, selectors())
	if err != nil {
		return nil, err
	}
	found, err := allocator.Allocate(ctx, node, d.pending)
	switch {
	case err == nil:
		for i := range found {
			found[i].Devices.Config = q.configFor(d.pending[i], found[i].Devices.Results)
			for j := range found[i].Devices.Results {
				found[i].Devices.Results[j].Tolerations = nil // 1.34 does not copy them
			}
		}
		return found, nil
	case d.timedOut():
		return nil, nil
	case errors.Is(err, structured.ErrFailedAllocationOnNode):
		for _, pool := range pools {
			if name := pool.repeatedDevice(); name != "" {
				return nil, fmt.Errorf("pool %s is invalid: duplicate device name %s", pool.Name, name)
			}
		}
	}
	return nil, reword(err)
}

func (d *deviceNeeds) timedOut() bool { return !d.deadline.IsZero() && !time.Now().Before(d.deadline) }

// takenFrom returns the devices of a pool that other claims have, or are about to have.
func (q *query) takenFrom(pool Pool) []Device {
	d := q.devices
	taken := slices.Clone(d.assumedDevices[pool])
	for _, holder := range q.objects.DeviceHolders(pool) {
		if !slices.ContainsFunc(d.pending, func(claim *resourcev1.ResourceClaim) bool { return claim.UID == holder.UID }) {
			taken = append(taken, Exclusive(holder.Status.Allocation)...)
		}
	}
	return taken
}

// A nodePool is the slices of a pool's latest generation that a node can reach.
type nodePool struct {
	Pool
	slices []*resourcev1.ResourceSlice
}

func (q *query) poolsOf(node *corev1.Node) []nodePool {
	var pools []nodePool
	for _, slice := range q.objects.DeviceSlices(node.Name) {
		if !ReachesDevices(node, &resourcev1.AllocationResult{NodeSelector: slice.Spec.NodeSelector}) {
			continue
		}
		name := Pool{slice.Spec.Driver, slice.Spec.Pool.Name}
		switch at := slices.IndexFunc(pools, func(p nodePool) bool { return p.Pool == name }); {
		case at < 0:
			pools = append(pools, nodePool{name, []*resourcev1.ResourceSlice{slice}})
		case slice.Spec.Pool.Generation > pools[at].slices[0].Spec.Pool.Generation:
			pools[at].slices = []*resourcev1.ResourceSlice{slice}
		case slice.Spec.Pool.Generation == pools[at].slices[0].Spec.Pool.Generation:
			pools[at].slices = append(pools[at].slices, slice)
		}
	}
	return pools
}

// offer returns the slices for the allocator, which passes over a pool that lacks some. Kubernetes 1.34
// allocates from those that are there, unless all devices are asked for.
func (p nodePool) offer(mustBeWhole bool) []*resourcev1.ResourceSlice {
	count := int64(len(p.slices))
	if mustBeWhole || p.slices[0].Spec.Pool.ResourceSliceCount == count {
		return p.slices
	}
	whole := make([]*resourcev1.ResourceSlice, count)
	for i, slice := range p.slices {
		whole[i] = new(*slice)
		whole[i].Spec.Pool.ResourceSliceCount = count
	}
	return whole
}

func (p nodePool) repeatedDevice() string {
	names := sets.New[string]()
	for _, slice := range p.slices {
		for _, device := range slice.Spec.Devices {
			if names.Has(device.Name) {
				return device.Name
			}
			names.Insert(device.Name)
		}
	}
	return ""
}

func asksForAll(claim *resourcev1.ResourceClaim) bool {
	const all = resourcev1.DeviceAllocationModeAll
	return slices.ContainsFunc(claim.Spec.Devices.Requests, func(r resourcev1.DeviceRequest) bool {
		return r.Exactly != nil && r.Exactly.AllocationMode == all ||
			slices.ContainsFunc(r.FirstAvailable, func(option resourcev1.DeviceSubRequest) bool { return option.AllocationMode == all })
	})
}

// reword undoes what the library has since come to say otherwise than Kubernetes 1.34.
func reword(err error) error {
	text, _, _ := strings.Cut(err.Error(), ". consider using CEL optional chaining")
	tooMany := regexp.MustCompile(`^(claim \S+), request \S+ adding (\d+) devices exceeds the claim limit of (\d+), with (\d+) already`)
	if parts := tooMany.FindStringSubmatch(text); parts != nil {
		added, _ := strconv.Atoi(parts[2])
		before, _ := strconv.Atoi(parts[4])
		return fmt.Errorf("%s: number of requested devices %d exceeds the claim limit of %s", parts[1], added+before, parts[3])
	}
	return errors.New(regexp.MustCompile(` on device \S+: CEL`).ReplaceAllString(text, ": CEL"))
}

// classLister is Objects as the allocator reads classes.
type classLister struct{ objects Objects }

func (l classLister) Get(name string) (*resourcev1.DeviceClass, error) {
	if class := l.objects.DeviceClass(name); class != nil {
		return class, nil
	}
	return nil, apierrors.NewNotFound(kube.DeviceClasses.GroupResource(), name)
}

// List serves only the allocation of extended resources, which is off in Kubernetes 1.34.
func (classLister) List() ([]*resourcev1.DeviceClass, error) { return nil, errors.ErrUnsupported }
