package vpa

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// rateLimiter spaces out the disruptions of all autoscalers together, in cluster time.
type rateLimiter struct {
	runner   *runner.Runner
	failures *runner.Failures
	interval time.Duration
	turns    *runner.Queue

	mu      sync.Mutex
	limiter *rate.Limiter
	waiting map[kube.Key]func(context.Context) error
}

func newRateLimiter(r *runner.Runner, settings Settings) *rateLimiter {
	limit := rate.Inf
	if settings.EvictionRateLimit > 0 {
		limit = min(limit, rate.Limit(settings.EvictionRateLimit))
	}
	p := &rateLimiter{
		runner: r, failures: r.NewFailures(), interval: settings.UpdaterInterval,
		limiter: rate.NewLimiter(limit, settings.EvictionRateBurst), waiting: map[kube.Key]func(context.Context) error{},
	}
	p.turns = r.Queue(1, p.takeTurn)
	return p
}

// run disrupts a pod at once, or when its turn comes, and reports whether it did or will. A pod
// whose turn would come after the next pass is left to that.
func (p *rateLimiter) run(ctx context.Context, pod kube.Key, disrupt func(context.Context) error) (bool, error) {
	if wait, ok := p.reserve(pod, disrupt); !ok || wait > 0 {
		return ok, nil
	}
	err := disrupt(ctx)
	return err == nil, err
}

func (p *rateLimiter) reserve(pod kube.Key, disrupt func(context.Context) error) (wait time.Duration, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.runner.Clock.Now()
	turn := p.limiter.ReserveN(now, 1)
	wait = turn.DelayFrom(now).Round(time.Millisecond)
	if wait >= p.runner.UntilTick(p.interval, updaterPhase) {
		turn.CancelAt(now)
		return 0, false
	}
	if wait > 0 {
		p.waiting[pod] = disrupt
		p.turns.AddAfter(pod, wait)
	}
	return wait, true
}

func (p *rateLimiter) takeTurn(ctx context.Context, pod kube.Key) (time.Duration, error) {
	p.mu.Lock()
	disrupt := p.waiting[pod]
	delete(p.waiting, pod)
	p.mu.Unlock()
	if disrupt != nil {
		p.failures.Note(pod, disrupt(ctx)) // what fails is left to the next pass
	}
	return 0, nil
}
