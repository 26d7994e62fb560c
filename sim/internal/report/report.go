// Package report writes the results of scenarios side by side: as a table, JSON, CSV or one HTML
// file. Names from the user's objects stay text in each.
package report

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/miniplane/miniplane/internal/runtime/phrase"
	"github.com/miniplane/miniplane/sim/internal/play"
	"github.com/miniplane/miniplane/sim/internal/scenario"
	"github.com/miniplane/miniplane/sim/internal/whatif"
)

// Writer writes one form of the report.
type Writer func(io.Writer, []*play.Result) error

func clock(seconds float64) string {
	return scenario.Format(time.Duration(seconds * float64(time.Second)))
}

func number(value float64, decimals int) string {
	return strconv.FormatFloat(math.Round(value*math.Pow10(decimals))/math.Pow10(decimals), 'f', -1, 64)
}

// notes returns those of all runs, but once for the runs that share them.
func notes(results []*play.Result) (lines []string) {
	for i, r := range results {
		if i == 0 || !slices.Equal(r.Notes, results[i-1].Notes) {
			lines = append(lines, r.Notes...)
		}
	}
	return lines
}

// summary returns rows that start with a heading, and go on with a cell for each run.
func summary(results []*play.Result) [][]string {
	var rows [][]string
	add := func(heading string, cell func(*play.Result) string) {
		row := []string{heading}
		for _, r := range results {
			row = append(row, cell(r))
		}
		rows = append(rows, row)
	}
	decisions := func(of string) func(*play.Result) string {
		return func(r *play.Result) string {
			return strconv.Itoa(len(those(r.Decisions, func(d play.Decision) bool { return d.Of == of })))
		}
	}
	add("", func(r *play.Result) string { return r.Name })
	add("Duration", func(r *play.Result) string { return clock(r.Duration) })
	add("Workloads down", func(r *play.Result) string { return share(r.Workloads, isDown) })
	add("Others short of pods", func(r *play.Result) string { return share(r.Workloads, isShort) })
	add("Cost", func(r *play.Result) string { return fmt.Sprintf("%.2f", r.Summary.Cost) })
	if slices.ContainsFunc(results, func(r *play.Result) bool { return len(r.Summary.Unpriced) > 0 }) {
		add("Free, without a price", func(r *play.Result) string { return phrase.Some(r.Summary.Unpriced) })
	}
	add("Node hours", func(r *play.Result) string { return fmt.Sprintf("%.1f", r.Summary.NodeHours) })
	add("Most nodes", func(r *play.Result) string { return strconv.Itoa(r.Summary.MostNodes) })
	add("Most pods", func(r *play.Result) string { return strconv.Itoa(r.Summary.MostPods) })
	add("Most Pending pods", func(r *play.Result) string { return strconv.Itoa(r.Summary.MostPending) })
	add("Longest Pending", func(r *play.Result) string { return clock(r.Summary.LongestPending) })
	add("Unmet CPU demand", func(r *play.Result) string {
		if r.Summary.MostUnmetCPU == 0 {
			return "none"
		}
		return fmt.Sprintf("up to %s cores, %s core hours", number(r.Summary.MostUnmetCPU, 3), number(r.Summary.UnmetCPUHours, 2))
	})
	add("CPU utilization", func(r *play.Result) string { return fmt.Sprintf("%.0f%% of requests", r.Summary.CPUUtilization) })
	add("Time at max replicas", func(r *play.Result) string { return clock(r.Summary.TimeAtMaxReplicas) })
	add("Replica changes", decisions("replicas"))
	add("Request changes", decisions("requests"))
	add("Node changes", decisions("nodes"))
	return rows
}

// Outcome says in one line how an expectation fared.
func Outcome(v play.Verdict) string {
	if v.Held {
		return "ok    " + v.Expectation
	}
	if v.At == nil {
		return fmt.Sprintf("FAIL  %s: %s", v.Expectation, v.Why)
	}
	return fmt.Sprintf("FAIL  %s: at %s %s", v.Expectation, clock(*v.At), v.Why)
}

func failedFirst(verdicts []play.Verdict) []play.Verdict {
	return slices.Concat(those(verdicts, func(v play.Verdict) bool { return !v.Held }), those(verdicts, func(v play.Verdict) bool { return v.Held }))
}

func those[T any](all []T, picks func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(one T) bool { return !picks(one) })
}

// andMore ends a list that a terminal has only the start of.
func andMore(n int) string { return fmt.Sprintf("… and %d more, which -o json and --html have.", n) }

// Table writes the summary and the verdicts for a terminal.
func Table(w io.Writer, results []*play.Result) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	if lines := notes(results); lines != nil {
		for _, line := range append(lines, "") {
			fmt.Fprintln(table, phrase.Printable(line))
		}
	}
	for _, row := range summary(results) {
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	for _, r := range results {
		writeUnwell(table, r)
	}
	for _, r := range results {
		if len(r.Verdicts) > 0 {
			fmt.Fprintf(table, "\n%s\n", r.Name)
		}
		for _, v := range failedFirst(r.Verdicts) {
			fmt.Fprintln(table, "  "+phrase.Printable(Outcome(v)))
		}
	}
	return table.Flush()
}

// JSON writes everything.
func JSON[T []*play.Result | *whatif.Report](w io.Writer, results T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(results)
}

// CSV writes a row for each sample of each run.
func CSV(w io.Writer, results []*play.Result) error {
	workloadNames, groupNames := namesIn(workloadsOf(results)), namesIn(groupsOf(results))
	slices.Sort(workloadNames)
	slices.Sort(groupNames)
	header := strings.Fields(`scenario seconds cpuDemand cpuRequests cpuCapacity memoryDemand memoryRequests memoryCapacity
		pods readyPods pendingPods nodes readyNodes cost servingPods unmetCPU`)
	for _, name := range workloadNames {
		header = append(header, "replicas "+name)
	}
	for _, name := range groupNames {
		header = append(header, "nodes "+name)
	}
	rows := [][]string{append(header, "decisions")}
	for _, r := range results {
		decisions := r.Decisions
		for _, s := range r.Samples {
			row := []string{asText(r.Name)}
			for _, value := range []float64{
				s.At, s.CPUDemand, s.CPURequests, s.CPUCapacity, math.Round(s.MemoryDemand), s.MemoryRequests, s.MemoryCapacity,
				float64(s.Pods), float64(s.ReadyPods), float64(s.PendingPods), float64(s.Nodes), float64(s.ReadyNodes), s.Cost,
				float64(s.ServingPods), s.UnmetCPU,
			} {
				row = append(row, number(value, 4))
			}
			for _, name := range workloadNames {
				row = append(row, strconv.Itoa(s.Replicas[name]))
			}
			for _, name := range groupNames {
				row = append(row, strconv.Itoa(s.Groups[name]))
			}
			var since []string
			for ; len(decisions) > 0 && decisions[0].At <= s.At; decisions = decisions[1:] {
				since = append(since, decisions[0].Text)
			}
			rows = append(rows, append(row, asText(strings.Join(since, "; "))))
		}
	}
	return csv.NewWriter(w).WriteAll(rows)
}

// asText keeps a spreadsheet from taking a cell for a formula.
func asText(cell string) string {
	cell = phrase.Printable(cell)
	if strings.IndexAny(strings.TrimSpace(cell), "=+-@") == 0 {
		return "'" + cell
	}
	return cell
}
