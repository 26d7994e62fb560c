package idle

import (
	"context"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// syncing is a source whose Sync is a function.
type syncing func()

func (f syncing) Sync(context.Context) error {
	f()
	return nil
}

func (syncing) Latest(schema.GroupVersionResource) int64 { return 0 }

func TestSettlingWaitsForWorkThatADeliveryCauses(t *testing.T) {
	tracker, deliveries := &Tracker{}, 0
	tracker.SetSource(syncing(func() {
		deliveries++
		if deliveries < 3 {
			tracker.Begin(Foreground)
			go tracker.End(Foreground)
		}
	}))
	err := tracker.Wait(t.Context())
	if err != nil || deliveries != 3 {
		t.Errorf("settled after %d deliveries: %v", deliveries, err)
	}
}

func (syncing) Revision() int64 { return 0 }
