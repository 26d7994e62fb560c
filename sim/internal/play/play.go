// Package play runs a scenario on a fresh cluster whose clock moves only by skips. It looks at the
// cluster each time that it has settled, so what it records does not depend on the machine's speed.
package play

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/miniplane/miniplane/apiserver"
	"github.com/miniplane/miniplane/internal/runtime/seed"
	"github.com/miniplane/miniplane/plane"
	"github.com/miniplane/miniplane/sim/internal/scenario"
	"github.com/miniplane/miniplane/sim/internal/view"
)

// Moment is a time at which the cluster has settled after a change, or that was asked for. One that has steps is looked at only after them.
type Moment struct {
	At time.Duration
	// Changed says that some object has since the last moment.
	Changed bool
	// Done says what steps have done since then, and Blocked which pods a drain has given up on.
	Done    []string
	Blocked []Block
	// Busy says that a drain or an upgrade is under way.
	Busy bool
}

// A Look takes in a moment, and says whether it has seen enough to end the run.
type Look func(context.Context, Moment) (enough bool, _ error)

var errEnough = errors.New("enough has been seen")

// Run plays a scenario, and judges it. progress is told of each moment that it reaches.
func Run(ctx context.Context, s *scenario.Scenario, log *slog.Logger, progress func(time.Duration)) (*Result, error) {
	var w *watcher
	failures, err := Follow(ctx, s, log, func(c *view.Cluster) Look {
		w = newWatcher(s, c)
		return func(_ context.Context, m Moment) (bool, error) {
			progress(m.At)
			w.look(m)
			return false, nil
		}
	})
	if err != nil {
		return nil, err
	}
	result := w.finish()
	result.Verdicts = append(result.Verdicts, failures...)
	return result, nil
}

// Follow plays a scenario's steps for an observer, and returns a verdict for each that has not done what it says.
func Follow(ctx context.Context, s *scenario.Scenario, log *slog.Logger, observer func(*view.Cluster) Look) ([]Verdict, error) {
	options, err := scenario.Options(s.Spec.Settings)
	if err != nil {
		return nil, err
	}
	outages := &outages{}
	options.Log, options.Kubelet.FaultOfNewNode = log, outages.faultOf
	config := plane.Config{
		Ephemeral: true, Private: true, Literal: s.Literal, Nodes: s.Spec.Nodes, Seed: seed.Seed(s.Spec.Seed), PausedAt: plane.Epoch,
		APIServer: apiserver.Options{Listen: "127.0.0.1:0"}, PartOptions: *options,
	}
	if d := s.Spec.Dump; d != nil && d.Manifests == nil {
		d.Configure(&config, nil)
		config.PausedAt = d.Time
	}
	control, err := plane.Start(ctx, config)
	if err != nil {
		return nil, err
	}
	defer control.Stop()
	ctx, cancel := control.Bound(ctx)
	defer cancel()
	actor, err := newActor(control, outages)
	if err != nil {
		return nil, err
	}
	c := actor.cluster
	c.Meter, actor.literal = control.Nearby.PodUsage, s.Literal
	look := observer(c)
	if err := actor.settle(ctx); err != nil {
		return nil, err
	}

	run, end := context.WithCancelCause(ctx)
	defer end(nil)
	err = actor.play(run, &s.Spec, func(m Moment) {
		if run.Err() != nil {
			return
		}
		if enough, err := look(ctx, m); enough || err != nil {
			end(cmp.Or(err, errEnough))
		}
	})
	if err = cmp.Or(context.Cause(run), err); err != nil && !errors.Is(err, errEnough) {
		return nil, err
	}
	return actor.failures(), nil
}
