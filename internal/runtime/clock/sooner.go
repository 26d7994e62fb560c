package clock

import "time"

// Sooner returns the shorter of two waits, where zero means never, as it does for a reconcile.
func Sooner(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}
