package sabotage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/miniplane/miniplane/cluster/internal/guest"
	"github.com/miniplane/miniplane/cluster/internal/outcome"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/panics"
)

const (
	// longestStop is how long an operator may take to return. It is beyond controller-runtime's own limit.
	longestStop = 40 * time.Second
	// longestOutage is how long a crashed operator stays as it is, if the workload polls and never settles.
	longestOutage = 2 * time.Second
)

// Agent is the operator's name in the trace.
const Agent = "operator"

// Plan is the one fault of a run. The zero value is none.
type Plan struct {
	Point  Point
	Fault  Fault
	Stable outcome.Stable
}

// Operator keeps an operator running on one cluster.
type Operator struct {
	Plan
	// Main runs until its context ends.
	Main   func(context.Context, *rest.Config) error
	Config *rest.Config
	Client *kube.Client
	Guests *guest.Guests

	mu         sync.Mutex
	strayWatch string
	writes     []Write
	counter    counter
	leases     map[kube.Key]struct{}
	struck     bool
	struckAt   int64
}

// Run runs the operator until ctx ends. One that has crashed, or that gives up because of the fault, is started
// anew, as its pod would be. The error is that of one which ends for no such reason.
func (o *Operator) Run(ctx context.Context) error {
	o.counter.stable = o.Stable
	for {
		struckBefore, _ := o.Struck()
		err := o.live(ctx)
		struck, _ := o.Struck()
		switch {
		case errors.Is(err, errStuck):
			return err
		case ctx.Err() != nil:
			return nil
		case struck == struckBefore:
			return fmt.Errorf("the operator has ended before its context did: %w", cmp.Or(err, errors.New("it returned nil")))
		}
		if err := o.expireLeases(ctx); err != nil && ctx.Err() == nil {
			return err
		}
	}
}

var errStuck = fmt.Errorf("the operator has not returned %s after its context ended", longestStop)

// live calls the operator once. From its end until the next has a queue, the cluster is not idle.
func (o *Operator) live(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	l := &life{operator: o, ctx: ctx, crashed: make(chan struct{})}
	config := rest.CopyConfig(o.Config)
	config.UserAgent = Agent
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return transport{l, next} })
	returned := make(chan error, 1)
	go func() {
		err := errors.New("its goroutine has exited, as t.Fatal makes it")
		defer func() { returned <- err }()
		o.label(ctx)
		err = panics.Catch(func() error { return o.Main(ctx, config) })
	}()
	defer func() {
		o.Guests.Abandon()
		if l.hasCrashed() {
			l.endCrash()
		}
	}()

	select {
	case err := <-returned:
		return err
	case <-ctx.Done():
	case <-l.crashed:
		// It writes no more, but serves its webhooks until the workload has made the calls of its present step.
		outage, cancel := context.WithTimeout(ctx, longestOutage)
		defer cancel()
		o.Guests.AwaitWaiter(outage)
		stop()
	}
	select {
	case err := <-returned:
		return err
	case <-time.After(longestStop):
		return errStuck
	}
}

// attempt records a write, and reports whether the fault is for it. If the planned attempt is refused, the next one is.
func (o *Operator) attempt(w Write) (place int, due bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.writes = append(o.writes, w)
	p := o.counter.next(w)
	return len(o.writes) - 1, !o.struck && p.Write == o.Point.Write && p.N >= o.Point.N
}

func (o *Operator) made(place int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.writes[place].Made = true
}

// Writes returns those so far.
func (o *Operator) Writes() []Write {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.writes)
}

// strike reports whether this is the first call, and notes the revision that the write came after.
func (o *Operator) strike(after int64) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.struck {
		return false
	}
	o.struck, o.struckAt = true, after
	return true
}

// Revision returns that of the last write in the cluster's trace.
func (o *Operator) Revision(ctx context.Context) (int64, error) {
	last, err := controlapi.Trace(ctx, o.Client, controlapi.TraceQuery{Last: 1})
	if len(last) == 0 {
		return 0, err
	}
	return last[0].Revision, err
}

// Struck reports whether the fault has struck, and the revision of the last write before the one that it was for.
func (o *Operator) Struck() (struck bool, revision int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.struck, o.struckAt
}

func (o *Operator) noteLease(key kube.Key) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.leases == nil {
		o.leases = map[kube.Key]struct{}{}
	}
	o.leases[key] = struct{}{}
}

// expireLeases spares the next life the wait for the last one's Leases to run out, which is in wall time.
func (o *Operator) expireLeases(ctx context.Context) error {
	o.mu.Lock()
	leases := slices.Collect(maps.Keys(o.leases))
	o.mu.Unlock()
	for _, key := range leases {
		release := kube.Request{
			Method: http.MethodPatch, Path: kube.Leases.Path(key), ContentType: string(types.MergePatchType), Body: []byte(`{"spec":{"holderIdentity":null}}`),
		}
		if err := kube.IgnoreNotFound(o.Client.Do(ctx, release, nil)); err != nil {
			return fmt.Errorf("releasing the Lease %s of the operator that has crashed: %w", key, err)
		}
	}
	return nil
}
