// Package seed makes a cluster's random choices repeatable.
//
// A choice is a function of the seed and of what is being chosen, not of the choices made before it,
// so the order in which goroutines happen to run does not change it.
package seed

import "math/rand/v2"

// Seed is the source of one cluster's names and tie-breaks.
type Seed uint64

// Random returns a seed that differs from run to run.
func Random() Seed { return Seed(rand.Uint64() | 1) }

// Draw returns the number that this seed gives to a subject, such as a pod's and a node's name.
func (s Seed) Draw(subject ...string) uint64 {
	const prime = 1099511628211
	h := uint64(s) ^ 14695981039346656037
	for _, part := range subject {
		for i := range len(part) {
			h = (h ^ uint64(part[i])) * prime
		}
		h = (h ^ 0xff) * prime
	}
	// FNV alone leaves like subjects close together; the SplitMix64 finalizer spreads them.
	h = (h ^ h>>30) * 0xbf58476d1ce4e5b9
	h = (h ^ h>>27) * 0x94d049bb133111eb
	return h ^ h>>31
}

// Rand returns a generator of its own for a subject. It is not safe for concurrent use.
func (s Seed) Rand(subject ...string) *rand.Rand {
	return rand.New(rand.NewPCG(uint64(s), s.Draw(subject...)))
}
