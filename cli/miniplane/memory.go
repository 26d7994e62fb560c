package miniplane

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Go lets the heap grow to twice what is live before it collects. That suits a small cluster, but
// makes a large one take gigabytes that it does not need, so the allowance shrinks as the heap grows.
const (
	smallHeap, largeHeap           = 128 << 20, 2 << 30
	smallAllowance, largeAllowance = 100, 50 // in percent
)

// paceCollector adjusts the allowance after each collection, unless the user has set GOGC.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	beyond := min(max(int64(live[0].Value.Uint64()), smallHeap), largeHeap) - smallHeap
	debug.SetGCPercent(smallAllowance - int((smallAllowance-largeAllowance)*beyond/(largeHeap-smallHeap)))
	// The next collection finds this object dead, and calls us again.
	runtime.AddCleanup(new([32]byte), func(struct{}) { paceCollector() }, struct{}{})
}
