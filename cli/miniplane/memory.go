package miniplane

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/miniplane/miniplane/plane/envtest/launch"
)

// Go lets the heap grow by as much as is live before it collects. A small cluster would then collect
// several times a second, a larger one would spend up to half of its time on it, and the largest
// would take gigabytes that it does not need.
const (
	smallHeap, smallRoom = 48 << 20, 96 << 20
	leastRoom, mostRoom  = 256 << 20, 1280 << 20
	// The room starts to widen at about the heap of 10,000 pods.
	middlingHeap = 192 << 20
	// It narrows again where the heap and its room together reach this.
	largeTotal = 2560 << 20
)

// heap is what the last collection has left: so many bytes, of which so many may hold pointers.
type heap struct{ live, scanned int64 }

// room returns how far a heap may grow before the next collection.
func room(h heap) int64 {
	// A collection costs by what may hold pointers, which as a rule is about half of the heap. Large
	// values are all but free, and earn no room.
	weight := min(h.live, 3*h.scanned)
	if weight <= smallHeap {
		return smallRoom
	}
	return max(min(3*(weight-middlingHeap), mostRoom, largeTotal-h.live), leastRoom, 3*weight/10)
}

// tightRoom is room for an envtest program, many of which run at once beside the tests that they serve.
func tightRoom(h heap) int64 { return max(h.live, 12<<20) }

// manageMemory takes over the collector's pacing, unless the user has set GOGC.
func manageMemory(ctx context.Context, room func(heap) int64) {
	runtime.MemProfileRate *= 8 // at Go's own rate, the samples for a heap profile take over 1% of a rollout
	if os.Getenv("GOGC") == "" {
		paceCollector(room)
		go releaseAtRest(ctx)
	}
}

// paceCollector adjusts the room, now and after each collection.
func paceCollector(room func(heap) int64) {
	const firstHeap = 4 << 20 // what Go reckons with before it has collected
	live := max(heapBytes("live"), firstHeap)
	debug.SetGCPercent(int(max(1, 100*room(heap{live, metric("/gc/scan/heap:bytes")})/live)))
	// The next collection finds this object dead, and calls us again.
	runtime.AddCleanup(new([32]byte), func(struct{}) { paceCollector(room) }, struct{}{})
}

// releaseAtRest gives a small cluster's room back to the system when the cluster comes to rest, and the first
// time also the pages of the program that only its start has used.
func releaseAtRest(ctx context.Context) {
	const period, trickle, worthwhile = 2 * time.Second, 1 << 20, 8 << 20
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	var atTick, atRelease int64
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		allocated := heapBytes("allocs")
		if allocated-atTick < trickle && allocated-atRelease > worthwhile && heapBytes("live") <= smallHeap {
			debug.FreeOSMemory()
			if atRelease == 0 {
				launch.ForgetStartUp()
			}
			atRelease = allocated
		}
		atTick = allocated
	}
}

func heapBytes(which string) int64 { return metric("/gc/heap/" + which + ":bytes") }

func metric(name string) int64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}
