package report

import (
	"cmp"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/miniplane/miniplane/internal/runtime/phrase"
	"github.com/miniplane/miniplane/sim/internal/whatif"
)

// A row stands for the findings that have one workload and effect, by the worst of them.
type row struct {
	*whatif.Finding
	Others []*whatif.Finding
}

func rowsOf(r *whatif.Report) (rows []*row) {
	byKey := map[string]*row{}
	for _, f := range r.Findings {
		key := f.Workload.String() + " " + string(f.Effect)
		if first := byKey[key]; first != nil {
			first.Others = append(first.Others, f)
			continue
		}
		byKey[key] = &row{Finding: f}
		rows = append(rows, byKey[key])
	}
	return rows
}

// Explains reports whether one of the others has the same causes as the worst.
func (r *row) Explains(other *whatif.Finding) bool { return slices.Equal(r.Causes, other.Causes) }

// worstQuestionsFirst orders them by their worst findings, and then by the workloads that they leave short.
func worstQuestionsFirst(r *whatif.Report) []*whatif.Question {
	places := map[string]int{}
	for i, f := range slices.Backward(r.Findings) {
		places[f.When] = i - len(r.Findings)
	}
	return slices.SortedStableFunc(slices.Values(r.Questions), func(a, b *whatif.Question) int {
		return cmp.Or(cmp.Compare(places[a.When], places[b.When]), cmp.Compare(len(b.Short), len(a.Short)))
	})
}

// unmeasured tells of the workloads that have no row of headroom, if there are any.
func unmeasured(r *whatif.Report) string {
	if r.Workloads == len(r.Headroom) {
		return ""
	}
	return fmt.Sprintf("Headroom leaves out %s: it is only for those that can be scaled here, have a pod and claim no device.", phrase.Count(r.Workloads-len(r.Headroom), "workload"))
}

// headline says what was asked, and how the cluster fared.
func headline(r *whatif.Report) string {
	verdict := "nothing was found"
	if down := r.Down(); len(down) > 0 {
		verdict = phrase.Count(len(down), "workload") + " would go down"
	} else if len(r.Findings) > 0 {
		verdict = "none would go down"
	}
	return fmt.Sprintf("%s on %s in %s, asked %s: %s.",
		phrase.Count(r.Workloads, "workload"), phrase.Count(r.Nodes, "node"), phrase.Count(r.Zones, "zone"), phrase.Count(len(r.Questions)-1, "question"), verdict)
}

func spare(r *whatif.Report) string {
	if len(r.Spare) == 0 {
		return "No node could go."
	}
	return fmt.Sprintf("%s could go, and each pod would still fit: %s. The answers above count on them.", phrase.Count(len(r.Spare), "node"), phrase.Some(r.Spare))
}

// room returns the cells of a workload's headroom: its replicas, how many more fit, what stops the next, and its use.
func room(h whatif.Headroom) []string {
	replicas, more, use := strconv.Itoa(h.Replicas), strconv.Itoa(h.More), "-"
	if h.MaxReplicas > 0 {
		replicas += fmt.Sprintf(" (up to %d)", h.MaxReplicas)
	}
	if h.Limit == "" {
		more += " or more"
	}
	if h.CPUUtilization != nil {
		use = fmt.Sprintf("%d%%", *h.CPUUtilization)
	}
	return []string{h.Workload.String(), replicas, more, cmp.Or(h.Limit, "-"), use}
}

// The table has this many rows of each sort. The other forms have all.
const mostFindings, mostHeadroom = 30, 15

// Answers writes the worst of a what-if report for a terminal.
func Answers(w io.Writer, r *whatif.Report) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	line := func(cells ...string) {
		for i := range cells {
			cells[i] = phrase.Printable(cells[i])
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	rest := func(all, most int) {
		if all > most {
			line(andMore(all - most))
		}
		line()
	}
	line(headline(r))
	line()
	if rows := rowsOf(r); len(rows) > 0 {
		var causes []whatif.Cause
		line("WORKLOAD", "WHAT HAPPENS", "WHEN", "WHY")
		for _, row := range rows[:min(len(rows), mostFindings)] {
			when, marks := row.When, ""
			if len(row.Others) > 0 {
				when += fmt.Sprintf(" (+%d)", len(row.Others))
			}
			for _, cause := range row.Causes {
				if !slices.Contains(causes, cause) {
					causes = append(causes, cause)
				}
				marks += fmt.Sprintf("[%d]", slices.Index(causes, cause)+1)
			}
			line(row.Workload.String(), row.What(), when, marks)
		}
		rest(len(rows), mostFindings)
		for i, cause := range causes {
			line(fmt.Sprintf("[%d] %s", i+1, cause.Text))
			if cause.Fix != "" {
				line("    fix: " + cause.Fix)
			}
		}
		line()
	}
	if len(r.Headroom) > 0 {
		line("HEADROOM", "REPLICAS", "MORE FIT", "THEN", "CPU USED")
		for _, h := range r.Headroom[:min(len(r.Headroom), mostHeadroom)] {
			line(room(h)...)
		}
		rest(len(r.Headroom), mostHeadroom)
	}
	if text := unmeasured(r); text != "" {
		line(text)
	}
	line(spare(r))
	for _, doubt := range r.Doubts {
		line("Note: " + doubt)
	}
	return table.Flush()
}

// AnswersHTML writes a what-if report as a page that needs no network and no script.
func AnswersHTML(w io.Writer, r *whatif.Report) error {
	return writePage(w, "whatif.html", r, template.FuncMap{
		"rows": rowsOf, "headline": headline, "spare": spare, "room": room, "unmeasured": unmeasured, "questions": worstQuestionsFirst,
	})
}
