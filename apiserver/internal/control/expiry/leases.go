package expiry

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/store"
)

// dropDamagedLeases deletes each Lease that is damaged. Nobody could renew it or take it over, so
// its part would never run; and whoever wants it makes it again.
func dropDamagedLeases(r *runner.Runner, objects *registry.Registry) {
	leases := objects.Table(kinds.Leases)
	queue := r.Queue(1, func(ctx context.Context, key kube.Key) (time.Duration, error) {
		lease := leases.Get(store.Name(key))
		if lease == nil || lease.Damage() == nil {
			return 0, nil
		}
		_, err := objects.Delete(ctx, registry.Own(kinds.Leases, key), metav1.NewRVDeletionPrecondition(registry.Version(lease.Revision)))
		return 0, kube.IgnoreNotFound(err)
	})
	leases.Follow(func(c *store.Change) {
		if c.New != nil && registry.Verify(kinds.Leases, c.New) != nil {
			queue.Add(c.New.Key())
		}
	})
}
