package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"

	"github.com/miniplane/miniplane/internal/runtime/phrase"
	"github.com/miniplane/miniplane/plane"
	"github.com/miniplane/miniplane/sim/internal/dump"
	"github.com/miniplane/miniplane/sim/internal/report"
	"github.com/miniplane/miniplane/sim/internal/whatif"
)

// WhatIf says which cluster to ask, and how to report.
type WhatIf struct {
	// Path is that of a dump, or of manifests.
	Path string
	// Nodes, if set, is how many to apply manifests to.
	Nodes *int
	// Ask has the topics to ask about.
	Ask []string
	// OneByOne gives each node's question a copy of the cluster, however many there are.
	OneByOne bool
	// Output is "table" or "json". HTML, if set, is the path of a page, and Scenarios that of a folder, to write as well.
	Output, HTML, Scenarios string
	Explain                 whatif.Explain
	// Status is told how far the work has got, and Say how the input was read.
	Status, Say func(text string)
	Log         *slog.Logger
}

// Cause is what Explain gives.
type Cause = whatif.Cause

// Topics returns all that WhatIf can ask about.
func Topics() []string { return whatif.Topics() }

// Run writes the answers to out. It returns an error if a workload would go down, after them.
func (w WhatIf) Run(ctx context.Context, out io.Writer) error {
	write := map[string]func(io.Writer, *whatif.Report) error{"table": report.Answers, "json": report.JSON[*whatif.Report]}[w.Output]
	switch unknown := slices.IndexFunc(w.Ask, func(topic string) bool { return !slices.Contains(Topics(), topic) }); {
	case write == nil:
		return fmt.Errorf("the output is %q, and must be table or json", w.Output)
	case unknown >= 0 || len(w.Ask) == 0:
		return fmt.Errorf("--ask is %q, and must list some of %s", strings.Join(w.Ask, ","), strings.Join(Topics(), ", "))
	}
	page, err := pageOf("whatif", w.HTML)
	if err = cmp.Or(err, plane.Config{Nodes: w.Nodes}.Check()); err != nil {
		return err
	}
	d, err := dump.Read(ctx, w.Path, w.Status)
	if err != nil {
		return err
	} else if w.Nodes != nil && d.Manifests == nil {
		return errors.New("a dump has its own nodes, so --nodes is only for manifests")
	}
	o := whatif.Options{Path: w.Path, Dump: d, Nodes: w.Nodes, Ask: w.Ask, OneByOne: w.OneByOne, Explain: w.Explain, Progress: w.Status, Log: w.Log}
	answers, err := whatif.Ask(ctx, o)
	if err != nil {
		return err
	}
	for _, line := range answers.Account {
		w.Say(line)
	}
	var errs []error
	if w.Scenarios != "" {
		errs = append(errs, o.WriteScenarios(answers, w.Scenarios))
	}
	errs = append(errs, write(out, answers))
	if w.HTML != "" {
		errs = append(errs, page.Write(w.HTML, func(file io.Writer) error { return report.AnswersHTML(file, answers) }))
	}
	if down := answers.Down(); down != nil {
		errs = append(errs, errors.New(phrase.Printable(phrase.Some(down))+" would go down"))
	}
	return errors.Join(errs...)
}
