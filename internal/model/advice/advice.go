// Package advice says what a VerticalPodAutoscaler's recommendation means for a pod. The VPA's
// controller and the apiserver, which admits new pods for it, both ask here.
package advice

import (
	"cmp"
	"math"
	"math/big"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/utils/ptr"
)

// AmountOf reads CPU in millicores and memory in bytes.
func AmountOf(list corev1.ResourceList, name corev1.ResourceName) (int64, bool) {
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

// Policy is what an autoscaler allows for one container.
type Policy struct{ vpav1.ContainerResourcePolicy }

// PolicyFor returns the policy that names a container, or else the one for all.
func PolicyFor(a *vpav1.VerticalPodAutoscaler, container string) (p Policy) {
	for _, entry := range ptr.Deref(a.Spec.ResourcePolicy, vpav1.PodResourcePolicy{}).ContainerPolicies {
		if entry.ContainerName == container {
			return Policy{entry}
		}
		if entry.ContainerName == vpav1.DefaultContainerResourcePolicy {
			p = Policy{entry}
		}
	}
	return p
}

// Resources returns those that the autoscaler controls.
func (p Policy) Resources() []corev1.ResourceName {
	return slices.DeleteFunc([]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}, func(name corev1.ResourceName) bool {
		return ptr.Deref(p.Mode, "") == vpav1.ContainerScalingModeOff || p.ControlledResources != nil && !slices.Contains(*p.ControlledResources, name)
	})
}

func (p Policy) clamp(name corev1.ResourceName, amount int64) int64 {
	least, _ := AmountOf(p.MinAllowed, name)
	if most, ok := AmountOf(p.MaxAllowed, name); ok && most > 0 { // upstream takes 0 for no maximum
		return min(max(amount, least), most)
	}
	return max(amount, least)
}

// Range is a recommended request, with the bounds within which a request is good enough.
type Range struct{ Lower, Target, Upper int64 }

// Shape is what is done to an estimate of one resource before the policy has its say.
type Shape struct {
	// Least is a floor, and the result is rounded up to a multiple of each of Steps in turn.
	Least int64
	Steps []int64
}

func (s Shape) apply(amount int64) int64 {
	amount = max(amount, s.Least)
	for _, step := range s.Steps {
		amount += (step - amount%step) % step
	}
	return amount
}

// Recommendation words an estimate for one of a pod's containers.
func (p Policy) Recommendation(container string, cpu, memory Range, cpuShape, memoryShape Shape) vpav1.RecommendedContainerResources {
	r := vpav1.RecommendedContainerResources{ContainerName: container}
	for _, name := range p.Resources() {
		estimate, shape := memory, memoryShape
		if name == corev1.ResourceCPU {
			estimate, shape = cpu, cpuShape
		}
		setAmount(&r.UncappedTarget, name, shape.apply(estimate.Target))
		setAmount(&r.Target, name, p.clamp(name, shape.apply(estimate.Target)))
		setAmount(&r.LowerBound, name, p.clamp(name, shape.apply(estimate.Lower)))
		setAmount(&r.UpperBound, name, p.clamp(name, shape.apply(estimate.Upper)))
	}
	return r
}

// Advice is a recommendation as it applies to one resource of one container in one pod.
type Advice struct {
	Range
	// Container is an index into the pod's.
	Container int
	Resource  corev1.ResourceName
	// Request and limit are what the container has now; zero for none.
	Request, limit int64
	scalesLimit    bool
}

// For applies an autoscaler's recommendation to a pod, within the namespace's LimitRanges.
func For(a *vpav1.VerticalPodAutoscaler, pod *corev1.Pod, limitRanges []*corev1.LimitRange) (all []Advice) {
	recommended := ptr.Deref(a.Status.Recommendation, vpav1.RecommendedPodResources{}).ContainerRecommendations
	for i, container := range pod.Spec.Containers {
		j := slices.IndexFunc(recommended, func(r vpav1.RecommendedContainerResources) bool { return r.ContainerName == container.Name })
		if j < 0 {
			continue
		}
		p := PolicyFor(a, container.Name)
		for _, name := range p.Resources() {
			target, ok := AmountOf(recommended[j].Target, name)
			if !ok {
				continue
			}
			one := Advice{Container: i, Resource: name, scalesLimit: ptr.Deref(p.ControlledValues, "") != vpav1.ContainerControlledValuesRequestsOnly}
			one.Request, _ = AmountOf(container.Resources.Requests, name)
			one.limit, _ = AmountOf(container.Resources.Limits, name)
			lower, _ := AmountOf(recommended[j].LowerBound, name)
			upper, bounded := AmountOf(recommended[j].UpperBound, name)
			if !bounded {
				upper = math.MaxInt64
			}
			one.Range = Range{Lower: lower, Target: target, Upper: upper}
			all = append(all, one)
		}
	}
	fit(pod, all, limitRanges)
	// The policy wins over the LimitRanges, and a limit that stays wins over both.
	for i := range all {
		one, p := &all[i], PolicyFor(a, pod.Spec.Containers[all[i].Container].Name)
		for _, amount := range one.amounts() {
			*amount = p.clamp(one.Resource, *amount)
			if !one.scalesLimit && one.limit > 0 {
				*amount = min(*amount, one.limit)
			}
		}
	}
	return all
}

func (a *Advice) amounts() [3]*int64 { return [...]*int64{&a.Lower, &a.Target, &a.Upper} }

// Follow writes the targets into a pod, and moves the limits in proportion.
func Follow(pod *corev1.Pod, all []Advice) {
	for _, a := range all {
		resources := &pod.Spec.Containers[a.Container].Resources
		setAmount(&resources.Requests, a.Resource, a.Target)
		if a.movesLimit() {
			setAmount(&resources.Limits, a.Resource, a.limitFor(a.Target))
		}
	}
}

func (a *Advice) movesLimit() bool { return a.scalesLimit && a.limit > 0 }

// limitFor returns the limit that moves in proportion with a request.
func (a *Advice) limitFor(request int64) int64 {
	return proportion(a.limit, request, cmp.Or(a.Request, a.limit))
}
