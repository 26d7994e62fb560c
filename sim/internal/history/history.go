// Package history turns a user's own measurements into the points of a Load. It reads CSV as
// Grafana and spreadsheets save it, and the JSON of a Prometheus range query.
package history

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/manifest"
)

const (
	maxFile = 256 << 20
	// maxSamples, over all columns, keeps a Load well within what etcd stores.
	maxSamples = 8000
	maxValue   = 1e15
)

// Options says what the columns mean.
type Options struct {
	// Columns maps "cpu", "memory" or a metric's name to a column's heading. Without it every column
	// is used: as CPU or memory if its heading says so, and otherwise as a metric of that name.
	Columns map[string]string
	// Scale multiplies the values, by the same keys. CPU is in cores and memory in bytes.
	Scale map[string]float64
	// Span, unless it is 0, leaves out what comes later than that after the first sample.
	Span time.Duration
}

// A column is one measured quantity, in order of time.
type column struct {
	heading string
	// unit is that of the cells that name none.
	unit    string
	samples []sample
}

type sample struct {
	at    time.Time
	value float64
}

// Read returns the points of a file.
func Read(path string, o Options) ([]miniplanev1.LoadPoint, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFile+1))
	if err == nil && len(data) > maxFile {
		err = fmt.Errorf("it is larger than the limit of %d MiB", maxFile>>20)
	}
	var points []miniplanev1.LoadPoint
	if err == nil {
		points, err = Parse(data, o)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return points, nil
}

// Parse is Read for a file's contents.
func Parse(data []byte, o Options) ([]miniplanev1.LoadPoint, error) {
	text, err := decode(data)
	if err != nil {
		return nil, err
	}
	parse := parseCSV
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		parse = parsePrometheus
	}
	columns, err := parse(text)
	if err != nil {
		return nil, err
	}
	targets, err := assign(columns, o.Columns)
	if err != nil {
		return nil, err
	}
	for target := range o.Scale {
		if _, ok := targets[target]; !ok {
			return nil, fmt.Errorf("there is a scale for %q, but no such column", target)
		}
	}
	return points(targets, o)
}

// decode also recognizes UTF-16 without a byte-order mark, by the zero byte of its first letter.
func decode(data []byte) ([]byte, error) {
	switch {
	case len(data) > 1 && data[0] != 0 && data[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder().Bytes(data)
	case len(data) > 1 && data[0] == 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder().Bytes(data)
	}
	return manifest.Text(data)
}

var (
	notInName = regexp.MustCompile(`[^a-z0-9]+`)
	cpuWord   = regexp.MustCompile(`(^|_)(cpus?|cores)(_|$)`)
	memWord   = regexp.MustCompile(`(^|_)(mem|memory|ram)(_|$)`)
)

// assign returns the column for CPU, for memory and for each metric.
func assign(columns []column, chosen map[string]string) (map[string]column, error) {
	columns = slices.DeleteFunc(columns, func(c column) bool { return len(c.samples) == 0 })
	if len(columns) == 0 {
		return nil, errors.New("it has no values")
	}
	targets := map[string]column{}
	var headings []string
	for _, c := range columns {
		headings = append(headings, c.heading)
	}
	for _, target := range slices.Sorted(maps.Keys(chosen)) {
		at := slices.IndexFunc(headings, func(h string) bool { return strings.EqualFold(h, chosen[target]) })
		if at < 0 {
			return nil, fmt.Errorf("it has no column %q, but %q", chosen[target], headings)
		}
		targets[target] = columns[at]
	}
	if len(chosen) > 0 {
		return targets, nil
	}
	for _, c := range columns {
		target := strings.Trim(notInName.ReplaceAllString(strings.ToLower(c.heading), "_"), "_")
		switch {
		case cpuWord.MatchString(target):
			target = "cpu"
		case memWord.MatchString(target):
			target = "memory"
		case target == "" || strings.HasPrefix(target, unnamed):
			return nil, fmt.Errorf("nothing says what column %q measures: name it, as in cpu=%[1]q", c.heading)
		}
		if other, taken := targets[target]; taken {
			return nil, fmt.Errorf("columns %q and %q could both be %s: choose one, as in %[3]s=%[1]q", other.heading, c.heading, target)
		}
		targets[target] = c
	}
	return targets, nil
}

// unnamed starts the heading of a column that has none.
const unnamed = "value"

func points(targets map[string]column, o Options) ([]miniplanev1.LoadPoint, error) {
	start := slices.MinFunc(slices.Collect(maps.Values(targets)), func(a, b column) int { return a.samples[0].at.Compare(b.samples[0].at) }).samples[0].at
	byTime := map[time.Duration]*miniplanev1.LoadPoint{}
	for target, c := range targets {
		samples := c.samples
		if past := slices.IndexFunc(samples, func(s sample) bool { return s.at.Sub(start) >= o.Span }); o.Span > 0 && past >= 0 {
			samples = samples[:past+1]
		}
		for _, s := range thin(samples, max(maxSamples/len(targets), 4)) {
			value := s.value * cmp.Or(o.Scale[target], 1)
			if !(value >= 0 && value <= maxValue) {
				return nil, fmt.Errorf("column %q gives %v for %s, which must be from 0 to %g", c.heading, value, target, maxValue)
			}
			at := s.at.Sub(start).Round(time.Millisecond)
			if byTime[at] == nil {
				byTime[at] = &miniplanev1.LoadPoint{At: metav1.Duration{Duration: at}}
			}
			set(byTime[at], target, value)
		}
	}
	var all []miniplanev1.LoadPoint
	for _, at := range slices.Sorted(maps.Keys(byTime)) {
		all = append(all, *byTime[at])
	}
	return all, nil
}

func set(point *miniplanev1.LoadPoint, target string, value float64) {
	amount := resource.NewMilliQuantity(int64(math.Round(value*1000)), resource.DecimalSI)
	switch target {
	case "cpu":
		point.CPU = amount
	case "memory":
		point.Memory = resource.NewQuantity(int64(math.Round(value)), resource.BinarySI)
	default:
		if point.Metrics == nil {
			point.Metrics = map[string]resource.Quantity{}
		}
		point.Metrics[target] = *amount
	}
}

// thin cuts samples that are too many into stretches, and keeps the lowest and the highest of each:
// peaks are what an autoscaler is tested by.
func thin(samples []sample, most int) []sample {
	if len(samples) <= most {
		return samples
	}
	byValue := func(a, b sample) int { return cmp.Compare(a.value, b.value) }
	kept, stretches := []sample{samples[0]}, most/2-1
	for stretch := range slices.Chunk(samples, (len(samples)+stretches-1)/stretches) {
		kept = append(kept, slices.MinFunc(stretch, byValue), slices.MaxFunc(stretch, byValue))
	}
	return append(kept, samples[len(samples)-1])
}
