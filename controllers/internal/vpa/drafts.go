package vpa

import (
	"context"
	"sync"
	"time"

	"github.com/miniplane/miniplane/internal/runtime/elide"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// drafts has the checkpoints that a scenario owes. Elsewhere each is written in its time, since a restart reads them.
type drafts struct {
	private     bool
	checkpoints kube.CachedClient[*checkpoint]
	account     *elide.Account

	mu   sync.Mutex
	owed map[kube.Key]*checkpoint
}

func newDrafts(r *runner.Runner, checkpoints kube.CachedClient[*checkpoint]) *drafts {
	d := &drafts{private: r.Private, checkpoints: checkpoints, owed: map[kube.Key]*checkpoint{}}
	paying := r.Queue(1, func(ctx context.Context, key kube.Key) (time.Duration, error) { return 0, d.pay(ctx, key) })
	d.account = r.Account(elide.Debtor{Resource: kube.VerticalPodAutoscalerCheckpoints.GroupResource(), Pay: d.pay, Resume: paying.Add})
	return d
}

func (d *drafts) update(ctx context.Context, draft *checkpoint) (err error) {
	if !d.private {
		_, err = d.checkpoints.Update(ctx, draft)
		return err
	}
	key := kube.KeyOf(draft)
	d.mu.Lock()
	d.owed[key] = draft
	owed := d.account.Owe(key)
	d.mu.Unlock()
	if owed {
		return nil
	}
	return d.pay(ctx, key)
}

func (d *drafts) pay(ctx context.Context, key kube.Key) (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if draft := d.owed[key]; draft != nil {
		_, err = d.checkpoints.Update(ctx, draft)
	}
	delete(d.owed, key)
	d.account.Clear(key)
	return kube.IgnoreNotFound(err)
}
