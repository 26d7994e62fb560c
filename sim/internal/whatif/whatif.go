// Package whatif asks a cluster the standard questions: what the loss of each zone and of each node would do,
// and a rolling drain of all. Each question is a scenario on a fresh copy of the cluster, so that doing the same
// by hand gives the same answer. docs/your-cluster.md says what counts as a finding.
package whatif

import (
	"context"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/sim/internal/dump"
	"github.com/miniplane/miniplane/sim/internal/play"
	"github.com/miniplane/miniplane/sim/internal/scenario"
	"github.com/miniplane/miniplane/sim/internal/view"
)

// Options says what to ask of which cluster.
type Options struct {
	// Path is where Dump was read.
	Path string
	Dump *dump.Dump
	// Nodes, if set, is how many to apply manifests to.
	Nodes *int
	// Ask has those of Topics that are wanted.
	Ask      []string
	Explain  Explain
	Progress dump.Progress
	Log      *slog.Logger
}

// Explain says what an object is waiting for.
type Explain func(ctx context.Context, client *kube.Client, resource schema.GroupVersionResource, kind string, key kube.Key) ([]Cause, error)

// Ask returns the answers.
func Ask(ctx context.Context, o Options) (*Report, error) {
	report := &Report{Source: o.Path, Account: o.Dump.Account, Doubts: slices.Clone(o.Dump.Doubts), Findings: []*Finding{}, Headroom: []Headroom{}, Spare: []string{}}
	first := &Question{Topic: asItStands, When: "as it stands"}
	survey := &survey{report: report, options: &o}
	if err := o.play(ctx, first, survey.observe); err != nil {
		return nil, err
	}
	report.Questions = append([]*Question{first}, survey.questions...)

	var answered atomic.Int32
	runs, ctx := errgroup.WithContext(ctx)
	runs.SetLimit(runtime.GOMAXPROCS(0))
	// The drain comes last, and takes longest.
	for _, q := range slices.Backward(survey.questions) {
		runs.Go(func() error {
			err := o.play(ctx, q, func(t *tally) play.Look { return (&follower{tally: t}).look })
			o.Progress.Say("answered %d of %d questions", answered.Add(1), len(survey.questions))
			return err
		})
	}
	if err := runs.Wait(); err != nil {
		return nil, err
	}
	for _, q := range report.Questions {
		report.Findings = append(report.Findings, q.findings...)
	}
	slices.SortStableFunc(report.Findings, worseFirst)
	return report, nil
}

// begin returns when each question is put. Until then manifests have time to start, and autoscalers to settle.
func (o *Options) begin() time.Duration {
	if o.Dump.Manifests != nil {
		return 10 * time.Minute
	}
	return time.Minute
}

func (o *Options) play(ctx context.Context, q *Question, observer func(*tally) play.Look) error {
	text, err := o.scenario(q, nil, o.Path)
	if err != nil {
		return err
	}
	read, err := scenario.Parse("whatif", text)
	if err != nil {
		return err
	}
	s := read[0]
	if err := s.StartFrom(o.Dump); err != nil {
		return err
	}
	var t *tally
	_, err = play.Follow(ctx, s, o.Log, func(c *view.Cluster) play.Look {
		t = newTally(c, o, q)
		return observer(t)
	})
	if err != nil {
		return err
	}
	q.findings = slices.SortedFunc(maps.Values(t.found), worseFirst)
	q.Findings = len(q.findings)
	return nil
}
