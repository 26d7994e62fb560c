// Package play runs a scenario on a fresh cluster whose clock moves only by skips. It looks at the
// cluster each time that it has settled, so what it records does not depend on the machine's speed.
package play

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/miniplane/miniplane/apiserver"
	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/seed"
	"github.com/miniplane/miniplane/plane"
	"github.com/miniplane/miniplane/sim/internal/scenario"
)

// Result is what happened in one run. Times are seconds from its start.
type Result struct {
	Name     string    `json:"name"`
	Duration float64   `json:"duration"`
	Verdicts []Verdict `json:"verdicts"`
	Summary  Summary   `json:"summary"`
	Samples  []Sample  `json:"samples"`
	// Decisions holds what the autoscalers did, and the steps after the start.
	Decisions []Decision `json:"decisions"`
}

// Summary covers every moment of a run, not only the samples.
type Summary struct {
	Cost           float64 `json:"cost"`
	NodeHours      float64 `json:"nodeHours"`
	MostNodes      int     `json:"mostNodes"`
	MostPods       int     `json:"mostPods"`
	MostPending    int     `json:"mostPendingPods"`
	LongestPending float64 `json:"longestPending"`
}

// Sample is the cluster at one moment. CPU is in cores and memory in bytes.
type Sample struct {
	At             float64 `json:"at"`
	CPUDemand      float64 `json:"cpuDemand"`
	CPURequests    float64 `json:"cpuRequests"`
	CPUCapacity    float64 `json:"cpuCapacity"`
	MemoryDemand   float64 `json:"memoryDemand"`
	MemoryRequests float64 `json:"memoryRequests"`
	MemoryCapacity float64 `json:"memoryCapacity"`
	Pods           int     `json:"pods"`
	ReadyPods      int     `json:"readyPods"`
	PendingPods    int     `json:"pendingPods"`
	Nodes          int     `json:"nodes"`
	ReadyNodes     int     `json:"readyNodes"`
	Cost           float64 `json:"cost"`
	// Replicas counts each workload's Ready pods, and Groups each group's nodes.
	Replicas map[string]int `json:"replicas"`
	Groups   map[string]int `json:"groups"`
}

// Decision is a change of scale, or a step.
type Decision struct {
	At float64 `json:"at"`
	// Of is "replicas", "requests", "nodes" or "step".
	Of   string `json:"of"`
	Text string `json:"text"`
}

// Run plays a scenario. progress is told of each moment that it reaches.
func Run(ctx context.Context, s *scenario.Scenario, log *slog.Logger, progress func(time.Duration)) (*Result, error) {
	options, err := scenario.Options(s.Spec.Settings)
	if err != nil {
		return nil, err
	}
	options.Log = log
	start := time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)
	control, err := plane.Start(ctx, plane.Config{
		Ephemeral: true, Nodes: s.Spec.Nodes, Seed: seed.Seed(s.Spec.Seed), PausedAt: start,
		APIServer: apiserver.Options{Listen: "127.0.0.1:0"}, PartOptions: *options,
	})
	if err != nil {
		return nil, err
	}
	defer control.Stop()
	ctx, cancel := control.Bound(ctx)
	defer cancel()
	config, err := control.Server.InProcess(identity.Admin, identity.Masters)
	if err != nil {
		return nil, err
	}
	actor, err := newActor(config, control.Idle.Wait)
	if err != nil {
		return nil, err
	}

	caches := kube.NewCaches(actor.client, log)
	w := newWatcher(s, caches, control.Clock, start)
	caches.Start(ctx)
	defer func() { cancel(); caches.Wait() }()
	defer control.Idle.Include(caches)()
	for at := time.Duration(0); at < s.Spec.Duration.Duration; at += s.Spec.SampleEvery.Duration {
		control.Clock.At(start.Add(at), func() {}) // makes the skip stop there
	}
	for _, e := range s.Spec.Expect {
		control.Clock.At(start.Add(e.From.Duration), func() {})
		control.Clock.At(start.Add(e.Until.Duration), func() {})
	}

	// A moment that has steps is looked at only after them.
	skipTo := func(at time.Duration) error {
		return control.Server.SkipWatching(ctx, at-w.elapsed(), func() {
			progress(w.elapsed())
			if w.elapsed() < at {
				w.look()
			}
		})
	}
	for _, step := range s.Spec.Steps {
		if err := skipTo(step.At.Duration); err != nil {
			return nil, err
		}
		done, err := actor.perform(ctx, &step)
		if err != nil {
			return nil, fmt.Errorf("%s: at %s: %w", step.Where, scenario.Format(step.At.Duration), err)
		}
		w.decided("step", done)
	}
	if err := skipTo(s.Spec.Duration.Duration); err != nil {
		return nil, err
	}
	w.look()
	return w.finish(), nil
}

func (w *watcher) finish() *Result {
	w.mu.Lock()
	defer w.mu.Unlock()
	slices.SortFunc(w.result.Decisions, func(a, b Decision) int {
		return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(b.Of, a.Of), cmp.Compare(a.Text, b.Text))
	})
	result := w.result
	result.Decisions = slices.Clone(slices.Compact(result.Decisions))
	for _, j := range w.judges {
		result.Verdicts = append(result.Verdicts, j.verdict())
	}
	return &result
}
