// Package sim is `miniplane sim`, which runs files of kind Scenario, each on a fresh cluster and on skipped
// time, and reports on them side by side. The same file and seed give the same verdicts. It also takes and
// reads dumps of real clusters, and asks them the questions of `miniplane whatif`.
//
// Its Go names are not for other programs, and may change in any release.
package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/miniplane/miniplane/internal/runtime/outfile"
	"github.com/miniplane/miniplane/sim/internal/dump"
	"github.com/miniplane/miniplane/sim/internal/play"
	"github.com/miniplane/miniplane/sim/internal/report"
	"github.com/miniplane/miniplane/sim/internal/scenario"
)

// Options says what to run, and how to report.
type Options struct {
	Files []string
	// Compare holds SETTING=VALUE or KIND/NAME:FIELD=VALUE for each value to run with, in place of the files' own comparison.
	Compare []string
	// Seed, unless 0, replaces that of the files.
	Seed uint64
	// Output is "table", "json" or "csv". HTML, if set, is the path of a page to write as well.
	Output, HTML string
	// Progress, if set, is told how much of a run is done. Runs may call it at the same time.
	Progress func(name string, done, total time.Duration)
	// Status, if set, is told how far the reading of a dump has got.
	Status func(text string)
	Log    *slog.Logger
}

// Run writes the report to out. It returns an error if an expectation has failed, after the report.
func Run(ctx context.Context, out io.Writer, o Options) error {
	write := map[string]report.Writer{"table": report.Table, "json": report.JSON[[]*play.Result], "csv": report.CSV}[cmp.Or(o.Output, "table")]
	if write == nil {
		return fmt.Errorf("the output is %q, and must be table, json or csv", o.Output)
	}
	page, err := pageOf("sim", o.HTML)
	if err != nil {
		return err
	}
	scenarios, err := o.read(ctx)
	if err != nil {
		return err
	}
	results, err := o.play(ctx, scenarios)
	if err != nil {
		return err
	}
	errs := []error{write(out, results)}
	if o.HTML != "" {
		errs = append(errs, page.Write(o.HTML, func(file io.Writer) error { return report.HTML(file, results) }))
	}
	for _, result := range results {
		for _, verdict := range result.Verdicts {
			if !verdict.Held {
				errs = append(errs, fmt.Errorf("%s: %s", result.Name, report.Outcome(verdict)))
			}
		}
	}
	return errors.Join(errs...)
}

// pageOf returns the kind of a command's page, or an error if that can't be written to a path.
func pageOf(command, path string) (outfile.Kind, error) {
	page := outfile.Kind{Name: "report", Mode: 0o644, Is: outfile.Mentions(" · miniplane " + command + "</title>")}
	_, err := os.Stat(filepath.Dir(path))
	if err = cmp.Or(err, page.Check(path)); err != nil {
		return page, fmt.Errorf("the page cannot be written: %w", err)
	}
	return page, nil
}

func (o *Options) read(ctx context.Context) (all []*scenario.Scenario, _ error) {
	comparison, err := scenario.ParseComparison(o.Compare)
	if err != nil {
		return nil, err
	}
	dumps := map[string]*dump.Dump{}
	for _, file := range o.Files {
		scenarios, err := scenario.Read(file)
		if err != nil {
			return nil, err
		}
		for _, s := range scenarios {
			s.Spec.Seed, s.Spec.Compare = cmp.Or(o.Seed, s.Spec.Seed), cmp.Or(comparison, s.Spec.Compare)
			if err := o.startFrom(ctx, s, dumps); err != nil {
				return nil, err
			}
			variants, err := s.Variants()
			if err != nil {
				return nil, err
			}
			all = append(all, variants...)
		}
	}
	if all == nil {
		return nil, errors.New("there is no file to run")
	}
	return all, nil
}

// startFrom reads the dump that a scenario names, unless it is among those that have been read.
func (o *Options) startFrom(ctx context.Context, s *scenario.Scenario, read map[string]*dump.Dump) (err error) {
	path := s.From()
	if path == "" {
		return nil
	}
	if read[path] == nil {
		if read[path], err = dump.Read(ctx, path, o.Status); err != nil {
			return fmt.Errorf("%s: %w", s.Metadata.Name, err)
		}
	}
	return s.StartFrom(read[path])
}

func (o *Options) play(ctx context.Context, scenarios []*scenario.Scenario) ([]*play.Result, error) {
	results := make([]*play.Result, len(scenarios))
	runs, ctx := errgroup.WithContext(ctx)
	runs.SetLimit(runtime.GOMAXPROCS(0))
	for i, s := range scenarios {
		runs.Go(func() (err error) {
			results[i], err = play.Run(ctx, s, cmp.Or(o.Log, slog.New(slog.DiscardHandler)), func(done time.Duration) {
				if o.Progress != nil {
					o.Progress(s.Metadata.Name, done, s.Spec.Duration.Duration)
				}
			})
			if err != nil {
				return fmt.Errorf("%s: %w", s.Metadata.Name, err)
			}
			return nil
		})
	}
	return results, runs.Wait()
}
