// Package defaults fills in what Kubernetes 1.34 fills in when a field is left out.
//
// It also clears the fields that 1.34 keeps behind a gate that is off. Every function is safe to repeat.
package defaults

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// value sets a field that is at its zero value.
func value[T comparable](field *T, fallback T) {
	var zero T
	if *field == zero {
		*field = fallback
	}
}

// pointer sets an optional field that is absent.
func pointer[T any](field **T, fallback T) {
	if *field == nil {
		*field = new(T)
		**field = fallback
	}
}

// quantities rounds amounts up to thousandths.
func quantities(lists ...corev1.ResourceList) {
	for _, list := range lists {
		for name, amount := range list {
			if exact := amount.RoundUp(resource.Milli); !exact {
				list[name] = amount
			}
		}
	}
}

// entry sets a key that a map lacks.
func entry[M ~map[K]V, K comparable, V any](m *M, key K, fallback V) {
	if _, ok := (*m)[key]; ok {
		return
	}
	if *m == nil {
		*m = M{}
	}
	(*m)[key] = fallback
}

// Absent makes an empty list nil, as it will be when it is read back. That shows where JSON does not omit it.
func Absent[T any](list *[]T) {
	if len(*list) == 0 {
		*list = nil
	}
}
