// Package sim is `miniplane sim`: it runs files of kind Scenario, each on a fresh cluster and on
// skipped time, and reports on them side by side. The same file and seed give the same verdicts.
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
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/miniplane/miniplane/internal/runtime/outfile"
	"github.com/miniplane/miniplane/sim/internal/play"
	"github.com/miniplane/miniplane/sim/internal/report"
	"github.com/miniplane/miniplane/sim/internal/scenario"
)

// Options says what to run, and how to report.
type Options struct {
	Files []string
	// Compare holds SETTING=VALUE for each value to run with, in place of the files' own comparison.
	Compare []string
	// Seed, unless 0, replaces that of the files.
	Seed uint64
	// Output is "table", "json" or "csv". HTML, if set, is the path of a page to write as well.
	Output, HTML string
	// Progress, if set, is told how much of a run is done. Runs may call it at the same time.
	Progress func(name string, done, total time.Duration)
	Log      *slog.Logger
}

// Run writes the report to out. It returns an error if an expectation has failed, after the report.
func Run(ctx context.Context, out io.Writer, o Options) error {
	write := map[string]report.Writer{"table": report.Table, "json": report.JSON, "csv": report.CSV}[cmp.Or(o.Output, "table")]
	if write == nil {
		return fmt.Errorf("the output is %q, and must be table, json or csv", o.Output)
	}
	if _, err := os.Stat(filepath.Dir(o.HTML)); err != nil {
		return fmt.Errorf("the page cannot be written: %w", err)
	}
	page := outfile.Kind{Name: "report", Mode: 0o644, Is: outfile.Mentions(" · miniplane sim</title>")}
	if err := page.Check(o.HTML); err != nil {
		return fmt.Errorf("the page cannot be written: %w", err)
	}
	scenarios, err := o.read()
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

func (o *Options) read() (all []*scenario.Scenario, _ error) {
	var comparison *scenario.Comparison
	for _, pair := range o.Compare {
		setting, value, _ := strings.Cut(pair, "=")
		comparison = cmp.Or(comparison, &scenario.Comparison{Setting: setting})
		if comparison.Setting != setting {
			return nil, fmt.Errorf("one setting can be compared, not both %s and %s", comparison.Setting, setting)
		}
		comparison.Values = append(comparison.Values, value)
		if err := comparison.Check(); err != nil {
			return nil, err
		}
	}
	for _, file := range o.Files {
		scenarios, err := scenario.Read(file)
		if err != nil {
			return nil, err
		}
		for _, s := range scenarios {
			s.Spec.Seed, s.Spec.Compare = cmp.Or(o.Seed, s.Spec.Seed), cmp.Or(comparison, s.Spec.Compare)
			all = append(all, s.Variants()...)
		}
	}
	if all == nil {
		return nil, errors.New("there is no file to run")
	}
	return all, nil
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
