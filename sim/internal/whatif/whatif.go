// Package whatif asks a cluster the standard questions: what the loss of each zone and of each node would do,
// and a rolling drain of all. Each is a scenario on a fresh copy of the cluster, which many nodes may share in a
// company, and doing the same by hand gives the same answer. docs/your-cluster.md says what counts as a finding.
package whatif

import (
	"cmp"
	"context"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/labels"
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
	Ask []string
	// OneByOne gives each node's question a copy of its own, however many there are.
	OneByOne bool
	Explain  Explain
	Progress dump.Progress
	Log      *slog.Logger

	// networked says that some pod may connect to a Service.
	networked bool
}

// Explain says what an object is waiting for.
type Explain func(ctx context.Context, client *kube.Client, resource schema.GroupVersionResource, kind string, key kube.Key) ([]Cause, error)

// Ask returns the answers.
func Ask(ctx context.Context, o Options) (*Report, error) {
	report := &Report{Source: o.Path, Account: o.Dump.Account, Doubts: slices.Clone(o.Dump.Doubts), Findings: []*Finding{}, Headroom: []Headroom{}, Spare: []string{}}
	report.Questions = []*Question{{Topic: asItStands, When: "as it stands"}}
	survey := &survey{report: report, options: &o}
	if err := o.play(ctx, report.Questions, survey.observe); err != nil {
		return nil, err
	}
	report.Questions = append(report.Questions, survey.questions...)
	if err := o.askAll(ctx, survey.questions, survey.company); err != nil {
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

// askAll answers the questions in rounds. Those about nodes go in companies, which are half as large in each round.
func (o *Options) askAll(ctx context.Context, questions []*Question, size int) error {
	var mu sync.Mutex
	total, answered := len(questions), 0
	for ; len(questions) > 0; size = max(min(size, len(questions))/2, 1) {
		var companies [][]*Question
		var ofNodes []*Question
		for _, q := range slices.Backward(questions) { // the drain comes last, and takes longest
			if q.Topic == nodeLost && !q.alone {
				ofNodes = append(ofNodes, q)
			} else {
				companies = append(companies, []*Question{q})
			}
		}
		questions = nil
		runs, ctx := errgroup.WithContext(ctx)
		runs.SetLimit(runtime.GOMAXPROCS(0))
		for _, company := range append(companies, deal(ofNodes, size)...) {
			runs.Go(func() error {
				unsure, err := o.ask(ctx, company)
				mu.Lock()
				defer mu.Unlock()
				questions, answered = append(questions, unsure...), answered+len(company)-len(unsure)
				o.Progress.Say("answered %d of %d questions", answered, total)
				return err
			})
		}
		if err := runs.Wait(); err != nil {
			return err
		}
		slices.SortFunc(questions, func(a, b *Question) int { return strings.Compare(a.Name, b.Name) })
	}
	return nil
}

// ask puts questions to one copy of the cluster, and returns those that it has not answered.
func (o *Options) ask(ctx context.Context, questions []*Question) (unsure []*Question, err error) {
	if len(questions) > 1 {
		var co *company
		err = o.play(ctx, questions, func(c *course) play.Look {
			co = newCompany(c, o, questions)
			return co.look
		})
		return cmp.Or(co, &company{}).unsure, err
	}
	return nil, o.play(ctx, questions, func(c *course) play.Look {
		f := newFollower(c, o, questions[0])
		return func(ctx context.Context, m play.Moment) (bool, error) {
			if !c.follow(m) {
				return false, nil
			}
			return f.look(ctx, m)
		}
	})
}

func (o *Options) play(ctx context.Context, questions []*Question, observer func(*course) play.Look) error {
	text, err := o.scenario(questions, nil, o.Path)
	if err != nil {
		return err
	}
	read, err := scenario.Parse("whatif", text)
	if err != nil {
		return err
	}
	s := read[0]
	// Only a command or a webhook goes to a Service's endpoints, and a dump has no webhooks.
	if o.Dump.Manifests == nil && questions[0].Topic != asItStands && !o.networked {
		s.Spec.Settings = labels.Merge(s.Spec.Settings, labels.Set{"controllers": "*,-endpoint,-endpointslice,-endpointslicemirroring"})
	}
	if err := s.StartFrom(o.Dump); err != nil {
		return err
	}
	_, err = play.Follow(ctx, s, o.Log, func(c *view.Cluster) play.Look { return observer(newCourse(c, o.begin())) })
	return err
}
