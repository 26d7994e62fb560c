// Package history turns a user's own measurements into the points of a Load, and says what it
// understood. It reads CSV as dashboards and spreadsheets save it, and what Prometheus and promtool give.
//
// A file is parsed into series; each is given to CPU, memory or a metric; and those of one target are
// summed, after taking the rate of counters. What could be read in two ways is refused, with the option that would tell.
package history

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/manifest"
)

const (
	maxFile = 256 << 20
	// maxSamples, over all targets, keeps a Load well within what etcd stores.
	maxSamples = 8000
	maxTargets = 200
	maxSeries  = 20_000
	maxValue   = 1e15
	maxYears   = 100
)

var errTooManySeries = fmt.Errorf("it has more than the limit of %d series: export their sum", maxSeries)

// Options says what a file does not. The keys of its maps are targets: "cpu", "memory" or a metric's name.
type Options struct {
	// Columns gives each target's series by a heading, in which * stands for any text and | parts
	// alternatives. Without it every series is used: as CPU or memory if its name says so, and otherwise as a metric of that name.
	Columns map[string]string
	// Scale multiplies the values. CPU is in cores and memory in bytes.
	Scale map[string]float64
	// Counter says whether to take the rate of a target's series.
	Counter map[string]bool
	// Times says what a number counts, such as "seconds", or is "day-first" or "month-first".
	Times string
	// Span, unless it is 0, leaves out what comes later than that after the first sample.
	Span time.Duration
}

// A History is what a file holds.
type History struct {
	Points []miniplanev1.LoadPoint
	// Understood says in a few lines how it was read.
	Understood []string
}

// A file is parsed, and not yet interpreted.
type file struct {
	series []*series
	// times says how they were read, leftOut what was not used, and notes whatever else the user should know.
	times          string
	leftOut, notes []string
}

// Read returns the history in a file.
func Read(path string, o Options) (History, error) {
	opened, err := os.Open(path)
	if err != nil {
		return History{}, err
	}
	defer opened.Close()
	data, err := io.ReadAll(io.LimitReader(opened, maxFile+1))
	if err == nil && len(data) > maxFile {
		err = fmt.Errorf("it is larger than the limit of %d MiB", maxFile>>20)
	}
	var h History
	if err == nil {
		h, err = Parse(data, o)
	}
	if err != nil {
		return History{}, fmt.Errorf("%s: %w", path, err)
	}
	return h, nil
}

// Parse is Read for a file's contents.
func Parse(data []byte, o Options) (History, error) {
	if err := o.check(); err != nil {
		return History{}, err
	}
	f, err := parse(data, o)
	if err != nil {
		return History{}, err
	}
	demands, err := f.demands(o)
	if err != nil {
		return History{}, err
	}
	start, end := int64(math.MaxInt64), int64(math.MinInt64)
	for _, d := range demands {
		start, end = min(start, d.samples[0].at), max(end, d.samples[len(d.samples)-1].at)
	}
	if float64(end)-float64(start) > float64((maxYears * 365 * day).Milliseconds()) {
		return History{}, fmt.Errorf("with its times read as %s it spans more than the limit of %d years", f.times, maxYears)
	}
	for _, d := range demands {
		if past := slices.IndexFunc(d.samples, func(s sample) bool { return s.at-start >= o.Span.Milliseconds() }); o.Span > 0 && past >= 0 {
			whole := d.peak()
			if d.samples = d.samples[:past+1]; whole.at-start > o.Span.Milliseconds() {
				f.leftOut = slices.Insert(f.leftOut, 0, fmt.Sprintf("the peak of %s, %s at %s, which comes after the end", d.target, amountOf(d.target, whole.value), span(whole.at-start)))
			}
		}
	}
	points := pointsOf(demands, start)
	return History{points, f.understood(demands, start, len(points))}, nil
}

func (o Options) check() error {
	for target, pattern := range o.Columns {
		if resource := resourceOf(target); target == "" || pattern == "" {
			return fmt.Errorf("--column %s=%s must be cpu=HEADING, memory=HEADING or METRIC=HEADING", target, pattern)
		} else if resource != "" && target != resource && len(wordsOf(target)) == 1 {
			return fmt.Errorf("--column %s would make a metric of that name: write %s", target, resource)
		}
	}
	for target, factor := range o.Scale {
		if !(factor > 0) || math.IsInf(factor, 0) {
			return fmt.Errorf("--scale %s is %v, and must be above 0", target, factor)
		}
	}
	return checkTimes(o.Times)
}

var jsonStart = regexp.MustCompile(`\A\s*(\[\s*[\[\]{]|\{\s*("|\}\s*\z))`)

func parse(data []byte, o Options) (*file, error) {
	text, err := manifest.Text(data)
	if err != nil {
		return nil, err
	}
	const longestStart = 64 << 10
	var reader func([]byte) (*file, error)
	switch start := text[:min(len(text), longestStart)]; {
	case promtoolStart.Match(start) && bytes.ContainsAny(start, "{_>"):
		reader = parsePromtool
	case jsonStart.Match(start):
		reader = parseJSON
	default:
		return parseCSV(text, o.Times)
	}
	if o.Times != "" && o.Times != "seconds" {
		return nil, fmt.Errorf("its times are Prometheus's own: drop --times %s", o.Times)
	}
	return reader(text)
}

// demands returns CPU, memory and then the metrics.
func (f *file) demands(o Options) (all []*demand, _ error) {
	targets, err := f.choose(o.Columns)
	if err != nil {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(targets))
	for _, target := range slices.Concat(slices.Sorted(maps.Keys(o.Scale)), slices.Sorted(maps.Keys(o.Counter))) {
		if targets[target] == nil {
			return nil, fmt.Errorf("there is a --scale or --counter for %q, but no such column: it has %s", target, strings.Join(names, ", "))
		}
	}
	for _, target := range slices.Concat([]string{cpu, memory}, slices.DeleteFunc(names, isResource)) {
		if targets[target] != nil {
			d, err := demandOf(target, targets[target], o)
			if err != nil {
				return nil, err
			}
			all = append(all, d)
		}
	}
	return all, nil
}
