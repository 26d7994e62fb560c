package kube

import (
	"context"
	"time"
)

// Patience is how long a wait may go without progress, in wall time.
const Patience = 8 * time.Second

// AwaitProgress waits for done as long as the number that progress returns keeps changing. Once
// that has stood still for Patience, it returns the error from stalled.
func AwaitProgress(ctx context.Context, done <-chan struct{}, progress func() uint64, stalled func() error) error {
	// Counting looks, and not time, spares a process that was suspended.
	const looks = 16
	ticker := time.NewTicker(Patience / looks)
	defer ticker.Stop()
	var seen uint64
	for still := 0; still < looks; still++ {
		select {
		case <-done:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-ticker.C:
		}
		if now := progress(); now != seen {
			seen, still = now, -1
		}
	}
	return stalled()
}
