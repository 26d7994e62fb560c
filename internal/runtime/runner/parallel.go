package runner

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/miniplane/miniplane/internal/runtime/panics"
)

// maxParallel is enough writes in flight to fill etcd's commits.
const maxParallel = 128

// Parallel calls f for every item, many at once, and returns their errors and panics joined.
func Parallel[T any](items []T, f func(T) error) error {
	if len(items) == 1 {
		return f(items[0])
	}
	errs := make([]error, len(items))
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(len(items), maxParallel) {
		workers.Go(func() {
			growStack()
			for i := next.Add(1) - 1; i < int64(len(items)); i = next.Add(1) - 1 {
				errs[i] = panics.Catch(func() error { return f(items[i]) })
			}
		})
	}
	workers.Wait()
	return errors.Join(errs...)
}

// growStack gives a new goroutine the stack that a request through the in-memory transport needs.
// Growing it now copies nothing, where the request would copy its frames at each of four doublings.
//
//go:noinline
func growStack() {
	if keep(nil) { // never, so that the frame is not filled with zeros
		var frame [20 << 10]byte
		keep(frame[:])
	}
}

//go:noinline
func keep(frame []byte) bool { return frame != nil }
