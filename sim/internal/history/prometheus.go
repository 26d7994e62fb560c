package history

import (
	"encoding/json"
	"fmt"
	"math"

	"github.com/prometheus/common/model"
)

// parsePrometheus reads the answer to /api/v1/query_range. Each series is a column.
func parsePrometheus(text []byte) ([]column, error) {
	var answer struct {
		Error string
		Data  struct {
			ResultType string
			Result     json.RawMessage
		}
	}
	if err := json.Unmarshal(text, &answer); err != nil {
		return nil, fmt.Errorf("it is not the JSON of a Prometheus range query: %w", err)
	}
	var matrix []struct {
		Metric model.Metric
		Values []model.SamplePair
	}
	switch {
	case answer.Error != "":
		return nil, fmt.Errorf("it holds Prometheus's error: %s", answer.Error)
	case answer.Data.ResultType != model.ValMatrix.String():
		return nil, fmt.Errorf("its resultType is %q, and must be matrix: ask /api/v1/query_range", answer.Data.ResultType)
	}
	if err := json.Unmarshal(answer.Data.Result, &matrix); err != nil {
		return nil, fmt.Errorf("reading its series: %w", err)
	}
	columns := make([]column, len(matrix))
	for i, series := range matrix {
		c := &columns[i]
		c.heading = string(series.Metric[model.MetricNameLabel])
		if len(matrix) > 1 {
			c.heading = series.Metric.String()
		} else if c.heading == "" {
			c.heading = unnamed
		}
		for k, pair := range series.Values {
			if k > 0 && pair.Timestamp <= series.Values[k-1].Timestamp {
				return nil, fmt.Errorf("the samples of %s are out of order at %s", c.heading, pair.Timestamp)
			}
			if !math.IsNaN(float64(pair.Value)) {
				c.samples = append(c.samples, sample{pair.Timestamp.Time(), float64(pair.Value)})
			}
		}
	}
	return columns, nil
}
