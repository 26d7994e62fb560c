package history

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// promtoolStart matches the first line, comments aside, of what promtool prints.
var promtoolStart = regexp.MustCompile(`\A(\s*#.*\n)*\s*([\w:]+|[\w:]*\{.*\})( =>.*| [\w.+-]+ [\d.]+| [\d.e+-]+)\s*(\n|\z)`)

// parsePromtool reads what three commands of promtool print:
//
//	query range:            cpu{pod="a"} =>
//	                        1.5 @[1700000000]
//	tsdb dump:              {__name__="cpu", pod="a"} 1.5 1700000000000
//	tsdb dump-openmetrics:  cpu{pod="a"} 1.5 1700000000.000
func parsePromtool(text []byte) (*file, error) {
	c, at := newCollection(), row{}
	var current *series
	var currentHeading string
	for line := range bytes.Lines(text) {
		at.line++
		heading, value, stamp, err := splitPromtoolLine(strings.TrimSpace(string(line)))
		if err == nil && heading != "" && heading != currentHeading {
			parsed := newSeries(heading)
			current, err = c.seriesOf(parsed.name, parsed.labels)
			currentHeading = heading
		}
		if err != nil {
			return nil, at.errorf("%w", err)
		}
		if stamp == "" {
			continue
		}
		number, err := strconv.ParseFloat(value, 64)
		count, ok := parseCount(stamp)
		if err != nil || !ok || current == nil {
			return nil, at.errorf("%.60q is not a sample as promtool prints it", bytes.TrimSpace(line))
		}
		// Only a dump, which has the name among the labels, always counts milliseconds.
		if !strings.Contains(heading, nameLabel) && count < 1e11 {
			count *= 1000
		}
		current.record(int64(math.Round(count)), number)
	}
	return c.finish()
}

// splitPromtoolLine returns those of a series' heading, a value and its time that a line has.
func splitPromtoolLine(line string) (heading, value, stamp string, _ error) {
	if line == "" || line[0] == '#' {
		return "", "", "", nil
	}
	if heading, ok := strings.CutSuffix(line, " =>"); ok {
		return heading, "", "", nil
	}
	if value, stamp, ok := strings.Cut(line, " @["); ok && strings.HasSuffix(line, "]") {
		if strings.Contains(value, " => ") {
			return "", "", "", errInstant
		}
		return "", value, strings.TrimSuffix(stamp, "]"), nil
	}
	end := max(strings.LastIndex(line, "}"), 0)
	fields := strings.Fields(line[end:])
	switch len(fields) {
	case 2:
		return "", "", "", errors.New("it has no time, as in a scrape of /metrics: ask Prometheus for a range")
	case 3:
		return line[:end] + fields[0], fields[1], fields[2], nil
	}
	return "", "", "", fmt.Errorf("%.60q is not a sample as promtool prints it", line)
}
