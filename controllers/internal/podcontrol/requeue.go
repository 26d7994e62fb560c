package podcontrol

import "time"

// Sooner returns the shorter of two waits until a workload is reconciled again. Zero means never.
func Sooner(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}
