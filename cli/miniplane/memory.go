package miniplane

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Go lets the heap grow by as much as is live before it collects. That suits a small cluster. A larger
// one would spend up to half of its time collecting, and the largest would take gigabytes that it
// does not need.
const (
	smallHeap           = 48 << 20
	leastRoom, mostRoom = 256 << 20, 1280 << 20
	// The room starts to widen at about the heap of 10,000 pods.
	middlingHeap = 192 << 20
)

// room returns how far a heap may grow before the next collection.
func room(live int64) int64 {
	if live <= smallHeap {
		return live
	}
	return max(min(3*(live-middlingHeap), mostRoom), leastRoom, 2*live/5)
}

// paceCollector adjusts the room after each collection, unless the user has set GOGC.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	live := max(int64(sample[0].Value.Uint64()), 1)
	debug.SetGCPercent(int(100 * room(live) / live))
	// The next collection finds this object dead, and calls us again.
	runtime.AddCleanup(new([32]byte), func(struct{}) { paceCollector() }, struct{}{})
}
