package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"

	"github.com/miniplane/miniplane/internal/chart"
	"github.com/miniplane/miniplane/internal/runtime/phrase"
	"github.com/miniplane/miniplane/sim/internal/play"
)

//go:embed report.js
var script string

const workloadsID, groupsID = "workloads", "groups"

// mostLines is how many workloads or groups a chart starts with. More could not be told apart by colour.
const mostLines = 7

// A roster is a table of workloads or groups.
type roster struct {
	ID, Noun, Heading string
	// Runs heads their columns, if there are several.
	Runs    []string
	Members []*member
	// Checked is how many of the first members are drawn to begin with.
	Checked int
}

// Part returns the rows from one place to another.
func (r roster) Part(from, to int) roster {
	r.Members, r.Checked = r.Members[from:to], r.Checked-from
	return r
}

// A lead is the first sentence of a page, and the class that colours it.
type lead struct{ Class, Text string }

func leadOf(results []*play.Result, workloads []*member) lead {
	var all, failed int
	for _, r := range results {
		all, failed = all+len(r.Verdicts), failed+len(those(r.Verdicts, func(v play.Verdict) bool { return !v.Held }))
	}
	l := lead{"sound", fmt.Sprintf("%d of %s held.", all, phrase.Count(all, "expectation"))}
	if failed > 0 {
		l = lead{"down", fmt.Sprintf("%d of %s failed.", failed, phrase.Count(all, "expectation"))}
	} else if all == 0 {
		l = lead{"", "Nothing was expected."}
	}
	if down := those(workloads, func(m *member) bool { return isDown(m.Health) }); len(down) > 0 {
		l.Text += " Down at some time: " + phrase.Some(namesIn(down)) + "."
		if failed == 0 {
			l.Class = "short"
		}
	}
	return l
}

// headings returns the page's title, and the runs' columns if there are several. Runs that differ only in a
// compared value go by that, since the path to a field can be wider than a column.
func headings(results []*play.Result) (title string, columns []string) {
	if len(results) == 1 {
		return "Scenario: " + results[0].Name, nil
	}
	shared, _, _ := strings.Cut(results[0].Name, "=")
	var values []string
	for _, r := range results {
		columns = append(columns, r.Name)
		if value, ok := strings.CutPrefix(r.Name, shared+"="); ok {
			values = append(values, strings.TrimSuffix(value, ")"))
		}
	}
	if name, field, compared := strings.Cut(shared, " ("); compared && len(values) == len(results) {
		return "Scenario: " + name + ", by " + field, values
	}
	return fmt.Sprintf("%d runs side by side", len(results)), columns
}

// HTML writes a page that needs no network.
func HTML(w io.Writer, results []*play.Result) error {
	title, runs := headings(results)
	workloads, groups := workloadsOf(results), groupsOf(results)
	isWarning := func(note string) bool { return strings.HasPrefix(note, play.Warning) }
	return writePage(w, "report.html", struct {
		Results         []*play.Result
		Title           string
		Runs            []string
		Lead            lead
		Summary         [][]string
		Warnings, Notes []string
		Rosters         []roster
		Figures         []figure
		Chart, Script   template.JS
	}{
		Results: results, Title: title, Runs: runs, Lead: leadOf(results, workloads), Summary: summary(results)[1:],
		Warnings: those(notes(results), isWarning), Notes: slices.DeleteFunc(notes(results), isWarning),
		Rosters: []roster{{workloadsID, "workload", "Workload", runs, workloads, mostLines}, {groupsID, "node group", "Node group", runs, groups, mostLines}},
		Figures: figuresOf(results, workloads, groups),
		Chart:   template.JS(chart.Script), Script: template.JS(script),
	}, template.FuncMap{"clock": clock, "failedFirst": failedFirst, "tally": tally})
}
