package wire

import (
	"bytes"
	"slices"
	"sync"
)

var scratch = sync.Pool{New: func() any { return new([]byte) }}

// Equal reports whether two messages would be stored alike: with times to the second, and empty the same as nil.
func Equal(a, b Message) bool {
	size := a.Size()
	if b.Size() != size {
		return false
	}
	both := scratch.Get().(*[]byte)
	defer scratch.Put(both)
	*both = slices.Grow((*both)[:0], 2*size)
	first, second := (*both)[:size], (*both)[size:2*size]
	_, errFirst := a.MarshalToSizedBuffer(first)
	_, errSecond := b.MarshalToSizedBuffer(second)
	return errFirst == nil && errSecond == nil && bytes.Equal(first, second)
}
