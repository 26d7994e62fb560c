package miniplane

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Go lets the heap grow by as much as is live before it collects. That suits a small cluster. One of
// middling size would spend a quarter of its time collecting, and a large one would take gigabytes
// that it does not need.
const (
	smallHeap = 48 << 20
	// Past that size the heap may grow by leastRoom, or by a share of what is live if that is more.
	leastRoom    = 256 << 20
	leastPercent = 40
)

// paceCollector adjusts the allowance after each collection, unless the user has set GOGC.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	percent := 100
	if live := sample[0].Value.Uint64(); live > smallHeap {
		percent = max(int(100*leastRoom/live), leastPercent)
	}
	debug.SetGCPercent(percent)
	// The next collection finds this object dead, and calls us again.
	runtime.AddCleanup(new([32]byte), func(struct{}) { paceCollector() }, struct{}{})
}
