package ui

import (
	"context"
	"sort"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/miniplane/miniplane/cli/internal/ui/mirror"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// flows follows the traces of the objects that are being looked at. The page asks again and again,
// and reading a long trace from its start each time would keep the apiserver busy.
type flows struct {
	ctx    context.Context
	client *kube.Client

	mu     sync.Mutex
	traces map[mirror.ID]*trace
}

// unwatchedFor is how long a trace is followed after it was last asked for.
const unwatchedFor = 15 * time.Second

type trace struct {
	unwatched *time.Timer
	// read closes when the writes so far are there, or can't be had.
	read chan struct{}
	// floor is the journal's. Writes up to it are dropped, so that Flow and the slider begin together.
	floor atomic.Int64

	mu      sync.Mutex
	writes  []controlapi.Write
	dropped int
	err     error
}

// flow is the writes to an object and to all that it owns, up to one of them.
type flow struct {
	// Items are the last of those, whose number is Total. Later is how many follow.
	list[controlapi.Write]
	Later int `json:"later"`
	// First is the step of the first write. A write keeps its step when earlier ones are dropped.
	First int `json:"first"`
	// Whole says that the object was created within the journal's reach.
	Whole bool `json:"whole"`
}

// view takes step, which ends the flow at a write.
func (f *flows) view(q question) (flow, error) {
	t := f.trace(q)
	t.floor.Store(q.world.History.Floor)
	select {
	case <-t.read:
	case <-q.Context().Done():
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.trim()
	writes := t.writes
	if q.past {
		writes = writes[:t.countUntil(q.world.Revision)]
	}
	end := len(writes)
	if step, err := strconv.Atoi(q.FormValue("step")); err == nil {
		end = min(max(step-t.dropped+1, 1), end)
	}
	view := flow{list: cut(writes[max(0, end-q.limit):end], q.limit), Later: len(writes) - end, First: t.dropped}
	view.Total, view.Whole = end, q.world.At(0).Get(q.id) == nil
	return view, t.err
}

func (f *flows) trace(q question) *trace {
	f.mu.Lock()
	defer f.mu.Unlock()
	if t := f.traces[q.id]; t != nil {
		t.unwatched.Reset(unwatchedFor)
		return t
	}
	ctx, stop := context.WithCancel(f.ctx)
	t := &trace{unwatched: time.AfterFunc(unwatchedFor, stop), read: make(chan struct{})}
	f.traces[q.id] = t
	query := controlapi.TraceQuery{Resource: q.kind.GVR().GroupResource(), Key: q.id.Key()}
	go func() {
		defer stop()
		t.follow(ctx, f.client, query)
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.traces, q.id)
	}()
	return t
}

func (t *trace) follow(ctx context.Context, client *kube.Client, query controlapi.TraceQuery) {
	take := func(w controlapi.Write) error {
		t.mu.Lock()
		defer t.mu.Unlock()
		w.Changes, query.After = nil, w.Revision // the diagram shows only the summary
		t.writes = append(t.writes, w)
		t.trim()
		return nil
	}
	err := kube.IgnoreNotFound(controlapi.ReadTrace(ctx, client, query, take))
	t.mu.Lock()
	t.err = err
	t.mu.Unlock()
	close(t.read)
	if err == nil {
		query.Follow = true
		_ = controlapi.ReadTrace(ctx, client, query, take) // the next to ask starts anew, and learns the cause
	}
}

func (t *trace) countUntil(revision int64) int {
	return sort.Search(len(t.writes), func(i int) bool { return t.writes[i].Revision > revision })
}

func (t *trace) trim() {
	old := t.countUntil(t.floor.Load())
	t.writes, t.dropped = t.writes[old:], t.dropped+old
}
