package loopback

import (
	"bytes"
	"hash/maphash"
	"runtime"
	"sync"
	"unsafe"
	"weak"
)

// A reply is a copy. A client that keeps a large part of one can swap that for the handler's original,
// so that the process holds it once.

// WorthLending is the size from which that pays.
const WorthLending = 8 << 10

var (
	loanSeed = maphash.MakeSeed()
	loansMu  sync.Mutex
	loans    = map[loanKey]weak.Pointer[byte]{}
)

type loanKey struct {
	hash uint64
	size int
}

// Lend offers bytes that never change to Borrow, for as long as something else keeps them alive.
func Lend(original []byte) {
	if len(original) < WorthLending {
		return
	}
	key, loan := loanKey{maphash.Bytes(loanSeed, original), len(original)}, weak.Make(&original[0])
	loansMu.Lock()
	defer loansMu.Unlock()
	if loans[key] == loan {
		return
	}
	loans[key] = loan
	runtime.AddCleanup(&original[0], func(key loanKey) {
		loansMu.Lock()
		defer loansMu.Unlock()
		if loans[key] == loan {
			delete(loans, key)
		}
	}, key)
}

// Borrow returns lent bytes that equal a copy, or nil. They must not be changed.
func Borrow(copied []byte) []byte {
	if len(copied) < WorthLending {
		return nil
	}
	key := loanKey{maphash.Bytes(loanSeed, copied), len(copied)}
	loansMu.Lock()
	first := loans[key].Value()
	loansMu.Unlock()
	if first == nil {
		return nil
	}
	if original := unsafe.Slice(first, key.size); bytes.Equal(original, copied) {
		return original
	}
	return nil
}
