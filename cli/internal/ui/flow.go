package ui

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// flows follows the traces of the objects that were looked at last. The page asks again and again,
// and reading a long trace from its start each time would keep the apiserver busy.
type flows struct {
	ctx    context.Context
	client *kube.Client

	mu     sync.Mutex
	traces map[string]*trace
}

type trace struct {
	stop context.CancelFunc
	// begun closes at the first write, when none seems to come, or at the end.
	begun chan struct{}

	mu     sync.Mutex
	writes []controlapi.Write
	ended  bool
	err    error
}

// latest returns the latest writes to an object and to all that it owns.
func (f *flows) latest(r *http.Request, o subject) ([]controlapi.Write, error) {
	t := f.trace(o)
	select {
	case <-t.begun:
	case <-r.Context().Done():
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.writes), t.err
}

func (f *flows) trace(o subject) *trace {
	const mostTraces = 8
	f.mu.Lock()
	defer f.mu.Unlock()
	if t := f.traces[o.path()]; t != nil && t.running() {
		return t
	}
	if len(f.traces) >= mostTraces {
		for _, t := range f.traces {
			t.stop()
		}
		clear(f.traces)
	}
	ctx, stop := context.WithCancel(f.ctx)
	t := &trace{stop: stop, begun: make(chan struct{})}
	f.traces[o.path()] = t
	go t.read(ctx, f.client, o)
	return t
}

func (t *trace) running() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return !t.ended
}

func (t *trace) read(ctx context.Context, client *kube.Client, o subject) {
	begin := sync.OnceFunc(func() { close(t.begun) })
	defer begin()
	defer t.stop()
	query := controlapi.TraceQuery{Resource: o.resource.GroupResource(), Key: o.key, Last: mostListed, Follow: true}
	query.Opened = func() { time.AfterFunc(200*time.Millisecond, begin) } // there may be no writes at all
	err := controlapi.ReadTrace(ctx, client, query, func(w controlapi.Write) error {
		t.mu.Lock()
		defer t.mu.Unlock()
		w.Changes = nil // the diagram shows only the summary
		t.writes = append(t.writes[max(0, len(t.writes)+1-mostListed):], w)
		begin()
		return nil
	})
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ended, t.err = true, err
}
