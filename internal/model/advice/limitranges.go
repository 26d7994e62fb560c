package advice

import (
	"cmp"
	"math/big"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// fit moves the advice for a pod to what the LimitRanges admit: first as a whole, then by container.
func fit(pod *corev1.Pod, all []Advice, limitRanges []*corev1.LimitRange) {
	var items []corev1.LimitRangeItem
	for _, limitRange := range limitRanges {
		items = append(items, limitRange.Spec.Limits...)
	}
	for _, item := range items {
		if item.Type == corev1.LimitTypePod {
			fitPod(pod, all, corev1.ResourceCPU, item)
			fitPod(pod, all, corev1.ResourceMemory, item)
		}
	}
	for _, item := range items {
		if item.Type == corev1.LimitTypeContainer {
			for i := range all {
				all[i].fitContainer(item)
			}
		}
	}
}

func (a *Advice) fitContainer(item corev1.LimitRangeItem) {
	least, _ := AmountOf(item.Min, a.Resource)
	most, bounded := AmountOf(item.Max, a.Resource)
	if a.movesLimit() {
		most = proportion(most, cmp.Or(a.Request, a.limit), a.limit)
		// A pod that was fitted before seems to have room for what rounding took. Its replacement would not get it.
		if room := most - a.Request; room > 0 && room <= 2 {
			most = a.Request
		}
	}
	for _, amount := range a.amounts() {
		if bounded {
			*amount = min(*amount, most)
		}
		*amount = max(*amount, least)
	}
}

// fitPod scales one resource's advice for all containers alike, until the pod's requests reach the
// minimum and its limits are within the maximum. What the advice leaves alone takes its share first.
func fitPod(pod *corev1.Pod, all []Advice, name corev1.ResourceName, item corev1.LimitRangeItem) {
	least, _ := AmountOf(item.Min, name)
	most, bounded := AmountOf(item.Max, name)
	sidecars := slices.DeleteFunc(slices.Clone(pod.Spec.InitContainers), func(c corev1.Container) bool { return c.RestartPolicy == nil })
	for _, c := range slices.Concat(pod.Spec.Containers, sidecars) {
		request, _ := AmountOf(c.Resources.Requests, name)
		limit, _ := AmountOf(c.Resources.Limits, name)
		least, most = least-request, most-max(request, limit)
	}
	var advised []*Advice
	var requests, limits big.Rat
	for i := range all {
		a := &all[i]
		if a.Resource != name {
			continue
		}
		advised, least = append(advised, a), least+a.Request
		target := big.NewRat(a.Target, 1)
		requests.Add(&requests, target)
		if a.movesLimit() {
			target.Mul(target, big.NewRat(a.limit, cmp.Or(a.Request, a.limit)))
		} else if a.limit > 0 {
			continue
		}
		limits.Add(&limits, target)
		most += max(a.Request, a.limit)
	}
	if room := big.NewRat(most, 1); bounded && most > 0 && limits.Cmp(room) > 0 {
		scaleAll(advised, room.Quo(room, &limits), 0)
	} else if need := big.NewRat(least, 1); requests.Sign() > 0 && requests.Cmp(need) < 0 {
		scaleAll(advised, need.Quo(need, &requests), 1)
	}
}

// scaleAll multiplies each amount by a factor, rounds it down and adds to it.
func scaleAll(all []*Advice, factor *big.Rat, add int64) {
	for _, a := range all {
		for _, amount := range a.amounts() {
			product := new(big.Int).Mul(big.NewInt(*amount), factor.Num())
			*amount = saturate(product.Add(product.Quo(product, factor.Denom()), big.NewInt(add)))
		}
	}
}
