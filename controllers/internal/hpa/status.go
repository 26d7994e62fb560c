package hpa

import (
	"context"
	"slices"
	"sync"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/miniplane/miniplane/internal/runtime/elide"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// A standing has the current metrics that an autoscaler's status is owed. A long skip leaves out the writes
// that change nothing else, while nobody watches and they are too many for the trace to keep.
type standing struct {
	sync.Mutex
	uid     types.UID
	metrics []autoscalingv2.MetricStatus
	// tick is the last on which it was evaluated.
	tick time.Time
}

func (c *controller) followStatuses() {
	paying := c.Queue(c.settings.Workers, func(ctx context.Context, key kube.Key) (time.Duration, error) { return 0, c.pay(ctx, key) })
	c.statuses = c.Account(elide.Debtor{Resource: kube.HorizontalPodAutoscalers.GroupResource(), Subresource: "status", Pay: c.pay, Resume: paying.Add})
}

func (c *controller) standingOf(key kube.Key) *standing {
	if r, ok := c.standings.Load(key); ok {
		return r
	}
	return c.standings.LoadOrStore(key, &standing{})
}

// report writes a decision's status, or owes it. The caller holds the standing's lock.
func (c *controller) report(ctx context.Context, stored *autoscalingv2.HorizontalPodAutoscaler, r *standing, d *decision) error {
	key, was, status := kube.KeyOf(stored), &stored.Status, &d.status
	// A reading that is going to stay is written in its time. So is each while the skip has made few.
	if sameButMetrics(status, was) && !d.steadyUntil.After(d.now.Add(time.Second)) && (c.statuses.Owes(key) || !equality.Semantic.DeepEqual(status.CurrentMetrics, was.CurrentMetrics)) &&
		c.Elide.Forgettable(c.autoscalers.Len(), c.settings.SyncPeriod) && c.statuses.Owe(key) {
		r.uid, r.metrics = stored.UID, status.CurrentMetrics
		return nil
	}
	defer c.statuses.Clear(key)
	return c.writeStatus(ctx, stored, status)
}

// sameButMetrics compares a decision's status with the one that it began as.
func sameButMetrics(a, b *autoscalingv2.HorizontalPodAutoscalerStatus) bool {
	return a.CurrentReplicas == b.CurrentReplicas && a.DesiredReplicas == b.DesiredReplicas && a.LastScaleTime.Equal(b.LastScaleTime) && slices.Equal(a.Conditions, b.Conditions)
}

func (c *controller) writeStatus(ctx context.Context, stored *autoscalingv2.HorizontalPodAutoscaler, status *autoscalingv2.HorizontalPodAutoscalerStatus) error {
	if sameButMetrics(status, &stored.Status) && equality.Semantic.DeepEqual(status.CurrentMetrics, stored.Status.CurrentMetrics) {
		return nil
	}
	changed := *stored
	changed.Status = *status
	written, err := c.autoscalers.UpdateStatus(ctx, &changed)
	if err == nil && c.statuses.Owes(kube.KeyOf(stored)) {
		c.statuses.NoteGap(written)
	}
	return kube.IgnoreNotFound(err)
}

func (c *controller) pay(ctx context.Context, key kube.Key) error {
	r, ok := c.standings.Load(key)
	if !ok {
		return nil
	}
	r.Lock()
	defer r.Unlock()
	if !c.statuses.Owes(key) {
		return nil
	}
	defer c.statuses.Clear(key) // the next tick writes what this has failed to
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		stored, ok := c.autoscalers.Get(key)
		if !ok || stored.UID != r.uid {
			return nil
		}
		status := stored.Status
		status.CurrentMetrics = r.metrics
		return c.writeStatus(ctx, stored, &status)
	})
}
