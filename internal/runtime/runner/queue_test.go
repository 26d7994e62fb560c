package runner

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/miniplane/miniplane/internal/runtime/clock"
	"github.com/miniplane/miniplane/internal/runtime/idle"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// rig is a running part without a cluster, on a paused clock.
type rig struct {
	*Runner
	t     *testing.T
	start time.Time
	// log may be read after a skip.
	log *strings.Builder
}

func newRig(t *testing.T) rig {
	var text strings.Builder
	log, start := slog.New(slog.NewTextHandler(&text, nil)), time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)
	env := Env{Clock: clock.NewPaused(start), Log: log, Caches: kube.NewCaches(nil, log), Idle: &idle.Tracker{}, Metrics: NewMetrics(prometheus.NewRegistry())}
	r, err := New(env, "test", &rest.Config{Host: "https://127.0.0.1:1"})
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(func() { _ = r.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return rig{r, t, start, &text}
}

// skip runs the timers of the next while.
func (r rig) skip(d time.Duration) {
	for end := r.Clock.Now().Add(d); ; {
		if err := r.Idle.Wait(r.t.Context()); err != nil {
			r.t.Fatal(err)
		}
		next, pending := r.Clock.Next()
		if !pending || next.After(end) {
			return
		}
		r.Clock.AdvanceTo(next)
	}
}

// calls returns when a key is reconciled, given the answers to its first calls.
func (r rig) calls(d time.Duration, answer func(call int) (time.Duration, error)) (at []time.Duration) {
	r.Queue(4, func(context.Context, kube.Key) (time.Duration, error) {
		at = append(at, r.Clock.Since(r.start))
		return answer(len(at))
	}).Add(kube.Key{Name: "a"})
	r.skip(d)
	return at
}

func TestAKeyIsCalledAgainWhenItAsks(t *testing.T) {
	got := newRig(t).calls(time.Hour, func(call int) (time.Duration, error) { return time.Duration(3-call) * time.Minute, nil })
	if want := []time.Duration{0, 2 * time.Minute, 3 * time.Minute}; !slices.Equal(got, want) {
		t.Errorf("called at %v, not %v", got, want)
	}
}

func TestFailuresBackOffInClusterTime(t *testing.T) {
	got := newRig(t).calls(200*time.Millisecond, func(int) (time.Duration, error) { return 0, errors.New("no") })
	if want := []time.Duration{0, 20 * time.Millisecond, 60 * time.Millisecond, 140 * time.Millisecond}; !slices.Equal(got, want) {
		t.Errorf("called at %v, not %v", got, want)
	}
}

func TestAPanicIsLoggedAndBackedOffFrom(t *testing.T) {
	for name, reconcile := range map[string]func() error{
		"in a reconcile":     func() error { panic("oops") },
		"in a parallel step": func() error { return Parallel([]int{1, 2}, func(int) error { panic("oops") }) },
	} {
		r := newRig(t)
		got := r.calls(100*time.Millisecond, func(int) (time.Duration, error) { return 0, reconcile() })
		if want := []time.Duration{0, 20 * time.Millisecond, 60 * time.Millisecond}; !slices.Equal(got, want) {
			t.Errorf("%s: called at %v, not %v", name, got, want)
		}
		if log := r.log.String(); strings.Count(log, "level=ERROR") != 1 || !strings.Contains(log, "oops") || !strings.Contains(log, "queue_test.go") {
			t.Errorf("%s: the log has:\n%s", name, log)
		}
	}
}

func TestAConflictIsRetriedAtOnceButNotForEver(t *testing.T) {
	conflict := apierrors.NewConflict(schema.GroupResource{}, "a", errors.New("stale"))
	if got := newRig(t).calls(0, func(int) (time.Duration, error) { return 0, errors.Join(conflict) }); len(got) != 1+promptRetries {
		t.Errorf("called at %v", got)
	}
}

func TestAKeyAddedWhileItIsWorkedOnIsWorkedOnOnceMoreAfterwards(t *testing.T) {
	r, key, calls := newRig(t), kube.Key{Name: "a"}, 0
	var q *Queue
	q = r.Queue(4, func(context.Context, kube.Key) (time.Duration, error) {
		calls++
		if calls == 1 { // the race detector sees to it that two never run at once
			q.Add(key)
			q.Add(key)
		}
		return 0, nil
	})
	q.Add(key)
	r.skip(0)
	if calls != 2 || len(q.keys) != 0 {
		t.Errorf("%d calls, and %d keys are remembered", calls, len(q.keys))
	}
}
