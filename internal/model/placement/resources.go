package placement

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// maxAmount keeps sums and percentages of absurd quantities from overflowing.
const maxAmount = 1 << 55

// Resources is an amount of each resource but the pod count.
type Resources struct {
	MilliCPU, Memory int64
	// Other is sorted by name. It is replaced, never changed, so copies may share it.
	Other []Amount
}

// Amount is some of one resource.
type Amount struct {
	Name  corev1.ResourceName
	Value int64
}

// ResourcesOf converts a resource list.
func ResourcesOf(list corev1.ResourceList) Resources {
	var r Resources
	for name, quantity := range list {
		switch name {
		case corev1.ResourceCPU:
			r.MilliCPU = bounded(quantity, resource.Milli, 1000)
		case corev1.ResourceMemory:
			r.Memory = bounded(quantity, 0, 1)
		case corev1.ResourcePods:
		default:
			r.addOther(name, bounded(quantity, 0, 1))
		}
	}
	return r
}

func bounded(q resource.Quantity, scale resource.Scale, perUnit float64) int64 {
	if q.AsApproximateFloat64()*perUnit > maxAmount {
		return maxAmount
	}
	return q.ScaledValue(scale)
}

// Get returns the amount of a resource, in millicores for CPU.
func (r *Resources) Get(name corev1.ResourceName) int64 {
	switch name {
	case corev1.ResourceCPU:
		return r.MilliCPU
	case corev1.ResourceMemory:
		return r.Memory
	}
	for _, amount := range r.Other {
		if amount.Name == name {
			return amount.Value
		}
	}
	return 0
}

// add adds other, or with the sign -1 takes it away.
func (r *Resources) add(other *Resources, sign int64) {
	r.MilliCPU += sign * other.MilliCPU
	r.Memory += sign * other.Memory
	for _, amount := range other.Other {
		r.addOther(amount.Name, sign*amount.Value)
	}
}

func (r *Resources) addOther(name corev1.ResourceName, value int64) {
	r.Other = slices.Clone(r.Other)
	at := 0
	for at < len(r.Other) && r.Other[at].Name < name {
		at++
	}
	if at == len(r.Other) || r.Other[at].Name != name {
		r.Other = slices.Insert(r.Other, at, Amount{Name: name})
	}
	r.Other[at].Value += value
}

// Equal reports whether two sets of amounts are the same.
func (r *Resources) Equal(other *Resources) bool {
	return r.MilliCPU == other.MilliCPU && r.Memory == other.Memory && slices.Equal(r.Other, other.Other)
}
