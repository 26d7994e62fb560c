package vpa

import (
	"cmp"
	"math"
	"math/big"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/controllers/internal/vpa/usage"
)

// amountOf reads CPU in millicores and memory in bytes.
func amountOf(list corev1.ResourceList, name corev1.ResourceName) (int64, bool) {
	quantity, ok := list[name]
	if name == corev1.ResourceCPU {
		return quantity.MilliValue(), ok
	}
	return quantity.Value(), ok
}

func setAmount(list *corev1.ResourceList, name corev1.ResourceName, amount int64) {
	if *list == nil {
		*list = corev1.ResourceList{}
	}
	if name == corev1.ResourceCPU {
		(*list)[name] = *resource.NewMilliQuantity(amount, resource.DecimalSI)
	} else {
		(*list)[name] = *resource.NewQuantity(amount, resource.BinarySI)
	}
}

// proportion returns a × b / c, rounded down.
func proportion(a, b, c int64) int64 {
	result := new(big.Int).Mul(big.NewInt(a), big.NewInt(b))
	return saturate(result.Quo(result, big.NewInt(c)))
}

func saturate(amount *big.Int) int64 {
	if !amount.IsInt64() {
		return math.MaxInt64
	}
	return amount.Int64()
}

// policy is what an autoscaler allows for one container.
type policy struct{ vpav1.ContainerResourcePolicy }

func policyFor(a *autoscaler, container string) (p policy) {
	for _, entry := range ptr.Deref(a.Spec.ResourcePolicy, vpav1.PodResourcePolicy{}).ContainerPolicies {
		if entry.ContainerName == container {
			return policy{entry}
		}
		if entry.ContainerName == vpav1.DefaultContainerResourcePolicy {
			p = policy{entry}
		}
	}
	return p
}

// resources returns those that the autoscaler controls.
func (p policy) resources() []corev1.ResourceName {
	return slices.DeleteFunc([]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}, func(name corev1.ResourceName) bool {
		return ptr.Deref(p.Mode, "") == vpav1.ContainerScalingModeOff || p.ControlledResources != nil && !slices.Contains(*p.ControlledResources, name)
	})
}

func (p policy) clamp(name corev1.ResourceName, amount int64) int64 {
	least, _ := amountOf(p.MinAllowed, name)
	if most, ok := amountOf(p.MaxAllowed, name); ok {
		return min(max(amount, least), most)
	}
	return max(amount, least)
}

// The least that is recommended for a pod.
const (
	leastMillicores = 25
	leastBytes      = 250 << 20
)

// recommendation words an estimate for one of a pod's containers.
func (p policy) recommendation(container string, cpu, memory usage.Range, containers int) vpav1.RecommendedContainerResources {
	r := vpav1.RecommendedContainerResources{ContainerName: container}
	for _, name := range p.resources() {
		estimate, least := memory, int64(leastBytes/containers)
		if name == corev1.ResourceCPU {
			estimate, least = cpu, int64(leastMillicores/containers)
		}
		setAmount(&r.UncappedTarget, name, max(estimate.Target, least))
		setAmount(&r.Target, name, p.clamp(name, max(estimate.Target, least)))
		setAmount(&r.LowerBound, name, p.clamp(name, max(estimate.Lower, least)))
		setAmount(&r.UpperBound, name, p.clamp(name, max(estimate.Upper, least)))
	}
	return r
}

// advice is a recommendation as it applies to one resource of one container in one pod.
type advice struct {
	usage.Range
	container int
	resource  corev1.ResourceName
	// request and limit are what the container has now; zero for none.
	request, limit int64
	scalesLimit    bool
}

// advise applies an autoscaler's recommendation to a pod, within the namespace's LimitRanges.
func advise(a *autoscaler, pod *corev1.Pod, limitRanges []*corev1.LimitRange) (all []advice) {
	recommended := ptr.Deref(a.Status.Recommendation, vpav1.RecommendedPodResources{}).ContainerRecommendations
	for i, container := range pod.Spec.Containers {
		j := slices.IndexFunc(recommended, func(r vpav1.RecommendedContainerResources) bool { return r.ContainerName == container.Name })
		if j < 0 {
			continue
		}
		p := policyFor(a, container.Name)
		for _, name := range p.resources() {
			target, ok := amountOf(recommended[j].Target, name)
			if !ok {
				continue
			}
			one := advice{container: i, resource: name, scalesLimit: ptr.Deref(p.ControlledValues, "") != vpav1.ContainerControlledValuesRequestsOnly}
			one.request, _ = amountOf(container.Resources.Requests, name)
			one.limit, _ = amountOf(container.Resources.Limits, name)
			lower, _ := amountOf(recommended[j].LowerBound, name)
			upper, bounded := amountOf(recommended[j].UpperBound, name)
			if !bounded {
				upper = math.MaxInt64
			}
			one.Range = usage.Range{Lower: lower, Target: target, Upper: upper}
			all = append(all, one)
		}
	}
	fit(pod, all, limitRanges)
	// The policy wins over the LimitRanges, and a limit that stays wins over both.
	for i := range all {
		one, p := &all[i], policyFor(a, pod.Spec.Containers[all[i].container].Name)
		for _, amount := range one.amounts() {
			if *amount = p.clamp(one.resource, *amount); !one.scalesLimit && one.limit > 0 {
				*amount = min(*amount, one.limit)
			}
		}
	}
	return all
}

func (a *advice) amounts() [3]*int64 { return [...]*int64{&a.Lower, &a.Target, &a.Upper} }

// follow writes the targets into a pod, and moves the limits in proportion.
func follow(pod *corev1.Pod, all []advice) {
	for _, a := range all {
		resources := &pod.Spec.Containers[a.container].Resources
		setAmount(&resources.Requests, a.resource, a.Target)
		if a.movesLimit() {
			setAmount(&resources.Limits, a.resource, a.limitFor(a.Target))
		}
	}
}

func (a *advice) movesLimit() bool { return a.scalesLimit && a.limit > 0 }

// limitFor returns the limit that moves in proportion with a request.
func (a *advice) limitFor(request int64) int64 {
	return proportion(a.limit, request, cmp.Or(a.request, a.limit))
}
