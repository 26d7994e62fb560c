// Package quota works out what an object uses of a ResourceQuota, and what a LimitRange gives it.
// Admission, which enforces them, the controller, which reports their use, and `minictl why` ask it.
package quota

import (
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/storage/volume"

	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// CountPrefix starts the name under which a resource's objects are counted.
const CountPrefix = "count/"

func number(n int) resource.Quantity { return *resource.NewQuantity(int64(n), resource.DecimalSI) }

// Usage returns what an object uses, under every name by which a quota could limit it. It is empty
// if the quota's scopes leave the object out.
func Usage(quota *corev1.ResourceQuota, of schema.GroupResource, o kube.Object) corev1.ResourceList {
	usage := corev1.ResourceList{}
	if !inScope(quota, o) {
		return usage
	}
	usage[corev1.ResourceName(CountPrefix+of.String())] = number(1)
	if pod, ok := o.(*corev1.Pod); ok {
		addPod(usage, pod)
		return usage
	}
	if of.Group == "" {
		usage[corev1.ResourceName(of.Resource)] = number(1)
	}
	switch o := o.(type) {
	case *resourcev1.ResourceClaim:
		addDevices(usage, o)
	case *corev1.Service:
		addService(usage, &o.Spec)
	case *corev1.PersistentVolumeClaim:
		size := o.Spec.Resources.Requests.Storage().DeepCopy()
		usage[corev1.ResourceRequestsStorage] = size
		if class := volume.GetPersistentVolumeClaimClass(o); class != "" {
			prefix := corev1.ResourceName(class + ".storageclass.storage.k8s.io/")
			usage[prefix+corev1.ResourceRequestsStorage], usage[prefix+corev1.ResourcePersistentVolumeClaims] = size, number(1)
		}
	}
	return usage
}

// Concerns reports whether a quota's limit of some name is one on objects like o, even if o uses none of it.
func Concerns(quota *corev1.ResourceQuota, of schema.GroupResource, o kube.Object, name corev1.ResourceName) bool {
	usage := Usage(quota, of, o)
	if _, used := usage[name]; used || len(usage) == 0 {
		return used
	}
	starts := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(string(name), prefix) })
	}
	switch o.(type) {
	case *corev1.Pod:
		return name != corev1.ResourceRequestsStorage && starts("cpu", "memory", "ephemeral-storage", "hugepages-", "requests.", "limits.")
	case *corev1.Service:
		return starts("services.")
	case *corev1.PersistentVolumeClaim:
		return strings.Contains(string(name), ".storageclass.storage.k8s.io/")
	case *resourcev1.ResourceClaim:
		return strings.HasSuffix(string(name), DevicesSuffix)
	}
	return false
}

// LapsesAt returns when a deleted pod that stays stops counting, so that one on a lost node can be replaced. As
// upstream, that is a grace period after it should have gone. It is zero for any other object.
func LapsesAt(o kube.Object) time.Time {
	pod, ok := o.(*corev1.Pod)
	if !ok || pod.DeletionTimestamp == nil || pod.DeletionGracePeriodSeconds == nil || podstate.Terminal(pod) {
		return time.Time{}
	}
	return pod.DeletionTimestamp.Add(time.Duration(min(*pod.DeletionGracePeriodSeconds, math.MaxInt32)) * time.Second)
}

// Lapsed returns the part of an object's Usage that no longer counts at a time.
func Lapsed(quota *corev1.ResourceQuota, o kube.Object, now time.Time) corev1.ResourceList {
	lapsed := corev1.ResourceList{}
	if at := LapsesAt(o); !at.IsZero() && !now.Before(at) && inScope(quota, o) {
		addPod(lapsed, o.(*corev1.Pod))
	}
	return lapsed
}

// DevicesSuffix ends the name under which the devices of a class are counted.
const DevicesSuffix = ".deviceclass.resource.k8s.io/devices"

// addDevices counts the most devices that a claim could be given.
func addDevices(usage corev1.ResourceList, claim *resourcev1.ResourceClaim) {
	for _, request := range claim.Spec.Devices.Requests {
		most := map[string]int64{}
		consider := func(class string, mode resourcev1.DeviceAllocationMode, count int64) {
			if mode == resourcev1.DeviceAllocationModeAll {
				count = resourcev1.AllocationResultsMaxSize
			}
			most[class] = max(most[class], count)
		}
		if exactly := request.Exactly; exactly != nil {
			consider(exactly.DeviceClassName, exactly.AllocationMode, exactly.Count)
		}
		for _, option := range request.FirstAvailable {
			consider(option.DeviceClassName, option.AllocationMode, option.Count)
		}
		for class, count := range most {
			Add(usage, corev1.ResourceList{corev1.ResourceName(class + DevicesSuffix): number(int(count))})
		}
	}
}

func addPod(usage corev1.ResourceList, pod *corev1.Pod) {
	if podstate.Terminal(pod) {
		return
	}
	usage[corev1.ResourcePods] = number(1)
	for name, amount := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
		usage["requests."+name] = amount
		if !strings.Contains(string(name), "/") {
			usage[name] = amount
		}
	}
	for name, amount := range resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{}) {
		if name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage {
			usage["limits."+name] = amount
		}
	}
}

func addService(usage corev1.ResourceList, spec *corev1.ServiceSpec) {
	nodePorts := 0
	for _, port := range spec.Ports {
		if port.NodePort != 0 {
			nodePorts++
		}
	}
	usage[corev1.ResourceServicesNodePorts] = number(nodePorts)
	if spec.Type == corev1.ServiceTypeLoadBalancer {
		usage[corev1.ResourceServicesLoadBalancers] = number(1)
	}
}

// Unstated says which of a pod's containers leave out CPU or memory that the quota limits, as in
// "limits.cpu for: app,sidecar". It is empty if none do.
func Unstated(quota *corev1.ResourceQuota, o kube.Object) string {
	pod, ok := o.(*corev1.Pod)
	if !ok || !inScope(quota, pod) || resourcehelper.IsPodLevelResourcesSet(pod) {
		return ""
	}
	var gaps []string
	for _, name := range slices.Sorted(maps.Keys(quota.Spec.Hard)) {
		bare, isLimit := strings.CutPrefix(strings.TrimPrefix(string(name), "requests."), "limits.")
		if bare != "cpu" && bare != "memory" {
			continue
		}
		var silent []string
		for _, c := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
			stated := c.Resources.Requests
			if isLimit {
				stated = c.Resources.Limits
			}
			if _, ok := stated[corev1.ResourceName(bare)]; !ok {
				silent = append(silent, c.Name)
			}
		}
		slices.Sort(silent)
		if silent != nil {
			gaps = append(gaps, string(name)+" for: "+strings.Join(silent, ","))
		}
	}
	return strings.Join(gaps, "; ")
}

// Exceeded returns the sorted names of the limits that more use would break.
func Exceeded(quota *corev1.ResourceQuota, used, more corev1.ResourceList) []corev1.ResourceName {
	total := corev1.ResourceList{}
	Add(total, used)
	Add(total, more)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(more)), func(name corev1.ResourceName) bool {
		hard, limited := quota.Spec.Hard[name]
		return !limited || more.Name(name, "").Sign() <= 0 || total.Name(name, "").Cmp(hard) <= 0
	})
}

// Add adds amounts to a total.
func Add(total, amounts corev1.ResourceList) { combine(total, amounts, (*resource.Quantity).Add) }

// Subtract takes amounts from a total.
func Subtract(total, amounts corev1.ResourceList) { combine(total, amounts, (*resource.Quantity).Sub) }

func combine(total, amounts corev1.ResourceList, operate func(*resource.Quantity, resource.Quantity)) {
	for name, amount := range amounts {
		result := total[name].DeepCopy()
		operate(&result, amount)
		total[name] = result
	}
}
