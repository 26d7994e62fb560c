// Package runner runs the loops of the scheduler, the controllers and the kubelet. It owns their
// queues, workers, timers, retries, events and shutdown, and tells package idle of all that work.
//
// A part registers its loops on a Runner, and is then run. All its work must happen in a Reconcile,
// a cache handler or a Task: anything else is invisible to a skip of the clock, which would race it.
package runner

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	"k8s.io/client-go/rest"

	"github.com/miniplane/miniplane/internal/runtime/clock"
	"github.com/miniplane/miniplane/internal/runtime/elide"
	"github.com/miniplane/miniplane/internal/runtime/idle"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/seed"
)

// Env is what the parts in one process share.
type Env struct {
	Clock   *clock.Clock
	Seed    seed.Seed
	Log     *slog.Logger
	Caches  *kube.Caches
	Idle    *idle.Tracker
	Elide   *elide.Ledger
	Metrics *Metrics
	// Private says that the cluster is a scenario's: a wait follows each change, and Events are read only for causes.
	Private bool
}

// Runner is a part, or a named loop within one.
type Runner struct {
	Env
	// Name signs the events and the writes.
	Name string
	// Client carries the part's credentials.
	Client *kube.Client
	// Config is what Client was made from. Its CAData is the cluster's certificate authority.
	Config *rest.Config

	work idle.Work
	*part
}

// part is what a Runner shares with those that Named makes of it.
type part struct {
	name    string
	caches  *kube.Caches
	events  *eventWriter
	untrack func()

	mu       sync.Mutex
	ctx      context.Context // nil until the caches are filled
	queues   []*Queue
	starters []func(context.Context) error
	services []func(context.Context) error
	running  sync.WaitGroup
}

// New returns the runner of a part. The cluster is not idle until it has been run.
func New(env Env, name string, config *rest.Config) (*Runner, error) {
	client, err := kube.NewClient(config)
	if err != nil {
		return nil, err
	}
	p := &part{name: name, caches: env.Caches}
	env.Idle.Begin(idle.Background)
	p.untrack = env.Idle.AddPart(&idle.Part{Caches: env.Caches, InHand: p.inHand})
	r := (&Runner{Env: env, Client: client, Config: config, part: p}).Named(name)
	r.events = newEventWriter(r)
	return r, nil
}

// Named returns a runner of the same part that signs with another name, such as "replicaset-controller".
func (r *Runner) Named(name string) *Runner {
	named := *r
	named.Name, named.Client = name, r.Client.As(name)
	return &named
}

// Sampling returns a runner whose queues sample the cluster on a tick. In a scenario they go before all others,
// so they must never wait for another queue.
func (r *Runner) Sampling() *Runner {
	sampling := *r
	sampling.work = idle.First
	return &sampling
}

// CachedClient returns the cached reads and the writes of a kind.
func CachedClient[T kube.Object](r *Runner, kind kube.Kind[T]) kube.CachedClient[T] {
	return kube.CachedClientOf(r.Client, r.Caches, kind)
}

// OnStart has f called once the caches are filled, before any queue runs. An error ends the part.
func (r *Runner) OnStart(f func(context.Context) error) { r.starters = append(r.starters, f) }

// Serve has f run beside the queues until its context ends. It is for listeners, which do not
// count as work. An error ends the part. Open the listener in OnStart, so that it is there by the
// time the cluster is ready.
func (r *Runner) Serve(f func(context.Context) error) { r.services = append(r.services, f) }

// Run waits for the caches, which the caller starts, and runs the part until ctx ends.
func (r *Runner) Run(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	defer r.untrack()
	var failure error
	var once sync.Once
	check := func(err error) {
		if err != nil && ctx.Err() == nil {
			once.Do(func() { failure = err })
			fail(err)
		}
	}

	r.awaitCaches(ctx)
	for _, start := range r.starters {
		if ctx.Err() == nil {
			check(start(ctx))
		}
	}
	if failure != nil {
		return failure // and the cluster never gets idle, so that nobody takes it for ready
	}
	for _, serve := range r.services {
		r.running.Go(func() { check(serve(ctx)) })
	}
	r.mu.Lock()
	r.ctx = ctx
	for _, q := range r.queues {
		q.start(ctx)
	}
	r.mu.Unlock()
	r.Idle.End(idle.Background)

	<-ctx.Done()
	r.mu.Lock()
	for _, q := range r.queues {
		q.stop()
	}
	r.mu.Unlock()
	r.running.Wait()
	return failure
}

// awaitCaches outlasts an apiserver that is down, however long that is.
func (r *Runner) awaitCaches(ctx context.Context) {
	for err := r.Caches.Fill(ctx); err != nil && ctx.Err() == nil; err = r.Caches.Fill(ctx) {
		r.Log.Error("a part can't start yet", "part", r.Name, "error", err)
	}
}

// inHand describes what a part is doing.
func (p *part) inHand() (work []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx == nil {
		if err := p.caches.Unfilled(); err != nil {
			return []string{fmt.Sprintf("the %s can't start: %v", p.name, err)}
		}
		return []string{fmt.Sprintf("the %s is still starting", p.name)}
	}
	for _, q := range p.queues {
		work = append(work, q.inHand()...)
	}
	return work
}
