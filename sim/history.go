package sim

import (
	"fmt"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/miniplane/miniplane/sim/internal/scenario"
)

// History says how to make a Load of a CSV export, or of the JSON of a Prometheus range query.
type History struct {
	File, Name string
	// Selector picks the pods, as in "app=shop".
	Selector string
	// Columns maps "cpu", "memory" or a metric's name to a heading, and Scale to a factor.
	Columns map[string]string
	Scale   map[string]float64
}

// Load returns the Load's manifest.
func (h History) Load() ([]byte, error) {
	selector, err := labels.Parse(h.Selector)
	if err != nil {
		return nil, fmt.Errorf("the selector is invalid: %w", err)
	}
	load := scenario.Load{Name: h.Name, Selector: scenario.Selector{Selector: selector}, History: h.File, Columns: h.Columns, Scale: h.Scale}
	return load.Manifest(0)
}
