package history

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/prometheus/common/model"
)

// A collection gathers Prometheus series, each of which may come in pieces.
type collection struct {
	file
	byHeading map[string]*series
}

func newCollection() *collection {
	return &collection{file: file{times: "Unix time"}, byHeading: map[string]*series{}}
}

// seriesOf returns the series that has some labels, its name among them.
func (c *collection) seriesOf(name string, labels map[string]string) (*series, error) {
	labels = maps.Clone(labels)
	name = cmp.Or(labels[nameLabel], name)
	delete(labels, nameLabel)
	s := labelled(name, labels)
	if c.byHeading[s.heading] == nil {
		if len(c.series) == maxSeries {
			return nil, errTooManySeries
		}
		c.byHeading[s.heading], c.series = s, append(c.series, s)
	}
	return c.byHeading[s.heading], nil
}

// record adds a value, unless it is what a division by zero or a stale series gives.
func (s *series) record(at int64, value float64) {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return
	}
	if value < 0 && s.flaw == nil {
		s.flaw = fmt.Errorf("%s has the value %v, and a demand cannot be negative", headings([]*series{s}), value)
	}
	s.add(at, value, s.unit)
}

// finish puts the pieces in order. They may overlap where they agree.
func (c *collection) finish() (*file, error) {
	for _, s := range c.series {
		slices.SortStableFunc(s.samples, func(a, b sample) int { return cmp.Compare(a.at, b.at) })
		s.samples = slices.Compact(s.samples)
		for i := 1; i < len(s.samples); i++ {
			if s.samples[i].at == s.samples[i-1].at {
				return nil, fmt.Errorf("%s has two values at %s: export each query to a file of its own", headings([]*series{s}), model.Time(s.samples[i].at))
			}
		}
	}
	return &c.file, nil
}

// An answer is any level of the JSON of a range query: its envelope, its data, or one series.
type answer struct {
	Error    string
	Warnings []string
	Data     json.RawMessage

	ResultType string
	Result     json.RawMessage

	Metric map[string]string
	Values json.RawMessage
	Value  json.RawMessage
	// Timestamps go with plain Values in an export of VictoriaMetrics.
	Timestamps []int64
}

var errInstant = errors.New("it holds one moment, and its resultType must be matrix: ask /api/v1/query_range, or use promtool query range")

// parseJSON reads one or more answers to /api/v1/query_range, or what promtool and jq leave of them.
func parseJSON(text []byte) (*file, error) {
	c := newCollection()
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		var value json.RawMessage
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return c.finish()
		} else if err != nil {
			return nil, fmt.Errorf("it is not the JSON of a Prometheus range query: %w", err)
		}
		if err := c.addJSON(value, 0); err != nil {
			return nil, err
		}
	}
}

func (c *collection) addJSON(value json.RawMessage, depth int) error {
	const deepest = 2 // the envelope, its data, their series
	if !bytes.HasPrefix(value, []byte("[")) {
		value = slices.Concat([]byte("["), value, []byte("]"))
	}
	var answers []answer
	if err := json.Unmarshal(value, &answers); err != nil {
		return fmt.Errorf("it is not the JSON of a Prometheus range query: %w", err)
	}
	for _, a := range answers {
		for _, warning := range a.Warnings {
			c.notes = append(c.notes, "Prometheus warned: "+few([]string{warning}))
		}
		var err error
		switch {
		case a.Error != "":
			err = fmt.Errorf("it holds Prometheus's error: %s", a.Error)
		case a.Value != nil, a.ResultType != "" && a.ResultType != model.ValMatrix.String():
			err = errInstant
		case a.Data != nil && depth < deepest:
			err = c.addJSON(a.Data, depth+1)
		case a.Result != nil && depth < deepest:
			err = c.addJSON(a.Result, depth+1)
		case a.Values != nil:
			err = c.addSeries(a)
		default:
			err = errors.New("it is not the JSON of a Prometheus range query, whose series have \"metric\" and \"values\": export other sources as CSV")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *collection) addSeries(a answer) error {
	s, err := c.seriesOf("", a.Metric)
	if err != nil {
		return err
	}
	if a.Timestamps != nil {
		var values []*float64
		if err := json.Unmarshal(a.Values, &values); err != nil || len(values) != len(a.Timestamps) {
			return fmt.Errorf("%s must have a number for each of its timestamps", headings([]*series{s}))
		}
		for i, value := range values {
			if value != nil {
				s.record(a.Timestamps[i], *value)
			}
		}
		return nil
	}
	var pairs []model.SamplePair
	if err := json.Unmarshal(a.Values, &pairs); err != nil {
		return fmt.Errorf("reading the values of %s: %w", headings([]*series{s}), err)
	}
	for _, pair := range pairs {
		const latest = 1e14
		if pair.Timestamp > latest || pair.Timestamp < 0 {
			return fmt.Errorf("%s has the time %s, which is not in Unix seconds", headings([]*series{s}), pair.Timestamp)
		}
		s.record(int64(pair.Timestamp), float64(pair.Value))
	}
	return nil
}
