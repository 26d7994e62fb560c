package sim

import (
	"fmt"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/miniplane/miniplane/sim/internal/scenario"
)

// History says how to make a Load of a CSV export, or of what Prometheus or promtool gives.
type History struct {
	File, Name string
	// Selector picks the pods, as in "app=shop".
	Selector string
	// Columns maps "cpu", "memory" or a metric's name to a heading, Scale to a factor, and Counter to whether its rate is taken.
	Columns map[string]string
	Scale   map[string]float64
	Counter map[string]bool
	// Times says how to read the times, where the file does not.
	Times string
}

// Load returns the Load's manifest, and a few lines on how the file was read.
func (h History) Load() (manifest []byte, understood []string, _ error) {
	selector, err := labels.Parse(h.Selector)
	if err != nil {
		return nil, nil, fmt.Errorf("the selector is invalid: %w", err)
	}
	load := scenario.Load{
		Name: h.Name, Selector: scenario.Selector{Selector: selector}, History: h.File,
		Columns: h.Columns, Scale: h.Scale, Counter: h.Counter, Times: h.Times,
	}
	manifest, err = load.Manifest(0)
	return manifest, load.Understood, err
}
