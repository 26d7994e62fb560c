// Package elide lets a skip leave out the writes that nobody could see, such as the thousands of renewals of a
// Lease that only the last of is ever read. A loop that leaves one out owes it. The apiserver collects a debt
// before it lets anyone but a part at the object, and nothing is owed that such a client watches.
package elide

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/internal/runtime/clock"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Ledger holds the debts of the parts in one process. Until it is enabled, nothing can be owed.
type Ledger struct {
	clock *clock.Clock
	// stepping keeps the clock still while debts are collected, and resumed says that their loops have work.
	stepping sync.RWMutex
	resumed  atomic.Bool

	mu          sync.Mutex
	auditor     Auditor
	accounts    []*Account
	watchers    map[Scope]int
	listeners   map[schema.GroupResource][]*func(kube.Key)
	gaps        map[schema.GroupResource]int64
	forgettable int64
	// skipEnd is zero outside a skip.
	skipEnd   time.Time
	afterSkip *clock.Timer
}

// An Auditor knows who sees requests without making any.
type Auditor interface {
	// Sees reports whether something, such as a webhook, may see or fail an update of a resource.
	Sees(resource schema.GroupResource, subresource string) bool
	// Remembered returns how many of the latest writes a client can still ask for after a skip.
	Remembered() int
}

// Scope is some objects. What is left empty stands for all.
type Scope struct {
	Resource schema.GroupResource
	kube.Key
}

// New returns an empty ledger.
func New(clusterClock *clock.Clock) *Ledger {
	return &Ledger{clock: clusterClock, watchers: map[Scope]int{}, gaps: map[schema.GroupResource]int64{}, listeners: map[schema.GroupResource][]*func(kube.Key){}}
}

// Enable lets skips leave out what neither a client nor the auditor sees.
func (l *Ledger) Enable(auditor Auditor) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.auditor = auditor
}

// Skipping reports whether a skip that may leave things out is under way.
func (l *Ledger) Skipping() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.auditor != nil && !l.skipEnd.IsZero()
}

// Forgettable counts a write that is about to be made, and reports whether it is one that the trace would not keep
// whole anyway: the skip has made more such than that holds, and as many are yet to come at so many in each period.
func (l *Ledger) Forgettable(writes int, period time.Duration) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.auditor == nil || l.skipEnd.IsZero() {
		return false
	}
	l.forgettable++
	kept := int64(l.auditor.Remembered())
	return l.forgettable > kept && int64(l.skipEnd.Sub(l.clock.Now())/period)*int64(writes) >= kept
}

// Gap returns the last revision that has been written in the place of several of a resource's, or 0. A watch from
// before it would miss some.
func (l *Ledger) Gap(resource schema.GroupResource) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.gaps[resource]
}

// BeginSkip notes a skip, until finish is called. Debts outlast it, so that a next one that follows at once, or
// on a paused clock, finds the loops at rest.
func (l *Ledger) BeginSkip(end time.Time) (finish func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.afterSkip.Stop()
	l.skipEnd, l.forgettable = end, 0
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.skipEnd = time.Time{}
		l.afterSkip = l.clock.AfterFunc(time.Second, func() {
			for _, d := range l.debtsIn(Scope{}) {
				d.Resume(d.key)
			}
		})
	}
}

// Step calls advance, which moves the clock, unless loops have been resumed since the last step: then the
// cluster must settle first.
func (l *Ledger) Step(advance func()) (advanced bool) {
	l.stepping.Lock()
	defer l.stepping.Unlock()
	if l.resumed.Swap(false) {
		return false
	}
	advance()
	return true
}

// Collect has the writes made that are owed of some objects.
func (l *Ledger) Collect(ctx context.Context, scope Scope) {
	l.collect(scope, func(d debt) bool { return d.Pay(ctx, d.key) != nil })
}

// Watch is Collect, and has each further write made in its time until release is called.
func (l *Ledger) Watch(ctx context.Context, scope Scope) (release func()) {
	return l.Replay(ctx, scope, 0)
}

// Replay is Watch for one that begins in the past: up to a number, each single write that is owed is made.
func (l *Ledger) Replay(ctx context.Context, scope Scope, most int64) (release func()) {
	l.countWatcher(scope, +1)
	var made atomic.Int64
	l.collect(scope, func(d debt) bool {
		for paid, err := d.PayFirst != nil, error(nil); paid && err == nil && made.Add(1) <= most; {
			paid, err = d.PayFirst(ctx, d.key)
		}
		_ = d.Pay(ctx, d.key)
		return true
	})
	return func() { l.countWatcher(scope, -1) }
}

// WatchAll is Watch for all objects of some resources.
func (l *Ledger) WatchAll(ctx context.Context, wanted func(schema.GroupResource) bool) (release func()) {
	l.mu.Lock()
	accounts := slices.Clone(l.accounts)
	l.mu.Unlock()
	var releases []func()
	for _, a := range accounts {
		if !a.Resource.Empty() && wanted(a.Resource) {
			releases = append(releases, l.Watch(ctx, Scope{Resource: a.Resource}))
		}
	}
	return func() {
		for _, release := range releases {
			release()
		}
	}
}

func (l *Ledger) countWatcher(scope Scope, by int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.watchers[scope] += by
	if l.watchers[scope] == 0 {
		delete(l.watchers, scope)
	}
}

// collect has each debt paid, and resumes its loop if pay says so. A write that fails now would have failed in
// its time, and is for the loop to try again.
func (l *Ledger) collect(scope Scope, pay func(debt) (resume bool)) {
	if len(l.debtsIn(scope)) == 0 {
		return
	}
	l.stepping.RLock()
	defer l.stepping.RUnlock()
	const atOnce = 128 // enough to fill etcd's commits
	var payers sync.WaitGroup
	debts := l.debtsIn(scope)
	for share := range slices.Chunk(debts, len(debts)/atOnce+1) {
		payers.Go(func() {
			for _, d := range share {
				if pay(d) {
					d.Resume(d.key)
					l.resumed.Store(true)
				}
			}
		})
	}
	payers.Wait()
}

type debt struct {
	*Account
	key kube.Key
}

func (l *Ledger) debtsIn(scope Scope) (debts []debt) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range l.accounts {
		switch {
		case !scope.Resource.Empty() && scope.Resource != a.Resource:
		case a.owed.Has(scope.Key):
			debts = append(debts, debt{a, scope.Key})
		case scope.Name == "" || scope.Namespace == "":
			for key := range a.owed {
				if cmp.Or(scope.Namespace, key.Namespace) == key.Namespace && cmp.Or(scope.Name, key.Name) == key.Name {
					debts = append(debts, debt{a, key})
				}
			}
		}
	}
	return debts
}

// Owes reports whether writes of an object are being left out.
func (l *Ledger) Owes(resource schema.GroupResource, key kube.Key) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(l.accounts, func(a *Account) bool { return a.Resource == resource && a.owed.Has(key) })
}

// OnCleared has f, which must not block, told of each object whose writes are no longer left out.
func (l *Ledger) OnCleared(resource schema.GroupResource, f func(kube.Key)) (cancel func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.listeners[resource] = append(slices.Clip(l.listeners[resource]), &f)
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.listeners[resource] = slices.DeleteFunc(slices.Clone(l.listeners[resource]), func(other *func(kube.Key)) bool { return other == &f })
	}
}
