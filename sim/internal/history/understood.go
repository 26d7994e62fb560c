package history

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// understood says how a file was read: its span, each demand with its source and its peak, and what was left out.
func (f *file) understood(demands []*demand, start int64, points int) []string {
	var end int64
	var lines []string
	for _, d := range demands {
		end = max(end, d.samples[len(d.samples)-1].at-start)
		peak := d.peak()
		lines = append(lines, fmt.Sprintf("%s: %s; peak %s at %s", d.target, strings.Join(d.how, ", "), amountOf(d.target, peak.value), span(peak.at-start)))
		const longGap = 10
		if steps := stepsOf(d.samples); len(steps) > 0 && slices.Max(steps) >= longGap*median(steps) {
			lines = append(lines, fmt.Sprintf("%s: no samples for up to %s, which a straight line bridges", d.target, span(slices.Max(steps))))
		}
	}
	lines = slices.Insert(lines, 0, fmt.Sprintf("span: %s in %d points, with the times read as %s", span(end), points, f.times))
	const most = 5
	for _, what := range f.leftOut[:min(len(f.leftOut), most)] {
		lines = append(lines, "left out: "+what)
	}
	if len(f.leftOut) > most {
		lines = append(lines, fmt.Sprintf("left out: %d more", len(f.leftOut)-most))
	}
	return append(lines, f.notes[:min(len(f.notes), most)]...)
}

func span(milliseconds int64) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace((time.Duration(milliseconds) * time.Millisecond).String())
}

func amountOf(target string, value float64) string {
	rounded := func(value float64) string { return strconv.FormatFloat(math.Round(value*1000)/1000, 'f', -1, 64) }
	switch {
	case target == cpu && rounded(value) == "1":
		return "1 core"
	case target == cpu:
		return rounded(value) + " cores"
	case target == memory && value >= 1<<30:
		return rounded(value/(1<<30)) + " GiB"
	case target == memory:
		return rounded(value/(1<<20)) + " MiB"
	}
	return rounded(value)
}
