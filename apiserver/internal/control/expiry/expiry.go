// Package expiry deletes Events some time after their last change, in cluster time, and Leases
// that are damaged.
package expiry

import (
	"context"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/store"
)

// Register adds the sweep. It runs on the minute, and only when an Event is due.
func Register(r *runner.Runner, objects *registry.Registry, ttl time.Duration) {
	dropDamagedLeases(r, objects)
	events := objects.Table(kinds.Events)
	var armed atomic.Bool
	sweep := r.Task(func(ctx context.Context) (time.Duration, error) {
		armed.Store(false)
		now := r.Clock.Now()
		var due []*store.Record
		var next time.Time
		events.Now().Range("", "", func(event *store.Record) bool {
			if end := event.Stamp().Time.Add(ttl); !end.After(now) {
				due = append(due, event)
			} else if next.IsZero() || end.Before(next) {
				next = end
			}
			return true
		})
		err := runner.Parallel(due, func(event *store.Record) error {
			unchanged := metav1.NewRVDeletionPrecondition(registry.Version(event.Revision))
			if _, err := objects.Delete(ctx, registry.Own(kinds.Events, event.Key()), unchanged); !apierrors.IsNotFound(err) {
				return err
			}
			return nil
		})
		if next.IsZero() {
			return 0, err
		}
		armed.Store(true)
		return next.Add(time.Minute - 1).Truncate(time.Minute).Sub(now), err
	})
	events.Follow(func(c *store.Change) {
		if c.New != nil && armed.CompareAndSwap(false, true) {
			sweep.WakeAfter(ttl)
		}
	})
}
