package cluster

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"

	"github.com/miniplane/miniplane/cluster/internal/guest"
)

// ErrFailing is in the error of a Settle or a Skip that has done all its work, but after which a reconcile
// has failed, or asked for a retry, more than ten times in a row. A test that expects that can go on.
var ErrFailing = guest.ErrFailing

// Clock returns the cluster's clock, for the code under test to share. Its timers fire during a Skip, which
// waits for their callbacks, and for the goroutines that their channels wake.
func (c *Cluster) Clock() clock.WithTickerAndDelayedExecution { return c.guests.Clock() }

// NewQueue returns what controller-runtime takes as controller.Options.NewQueue: a maker of a work queue whose
// delays and retries run on cluster time. Use it with NewInformer.
//
// Settle and Skip wait for the queue's work, and from this call on for the controller to start. The queue hands
// out a key only once the cluster's parts are idle and every informer from NewInformer is up to date.
func NewQueue[T comparable](c *Cluster) func(name string, limiter workqueue.TypedRateLimiter[T]) workqueue.TypedRateLimitingInterface[T] {
	return guest.NewQueue[T](c.guests)
}

// NewInformer is client-go's NewSharedIndexInformer, and what controller-runtime takes as cache.Options.NewInformer.
// Settle and Skip wait until its handlers have seen every write, and it resyncs on cluster time.
func (c *Cluster) NewInformer(source cache.ListerWatcher, example runtime.Object, resync time.Duration, indexers cache.Indexers) cache.SharedIndexInformer {
	return c.guests.NewInformer(source, example, resync, indexers)
}
