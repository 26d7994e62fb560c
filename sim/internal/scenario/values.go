package scenario

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const maxDuration = 366 * 24 * time.Hour

func badValue(node *yaml.Node, err error) error {
	if err == nil {
		return nil
	}
	return &yaml.TypeError{Errors: []string{fmt.Sprintf("line %d: %v", node.Line, err)}}
}

// UnmarshalYAML implements yaml.Unmarshaler.
func (d *Duration) UnmarshalYAML(node *yaml.Node) (err error) {
	d.Duration, err = parseDuration(node.Value)
	return badValue(node, err)
}

func parseDuration(text string) (time.Duration, error) {
	days, rest, counted := strings.Cut(text, "d")
	if !counted {
		days, rest = "0", text
	} else if rest == "" {
		rest = "0"
	}
	count, daysErr := strconv.ParseUint(days, 10, 10)
	d, err := time.ParseDuration(rest)
	if daysErr != nil || err != nil || d < 0 || d > maxDuration-time.Duration(count)*24*time.Hour {
		return 0, fmt.Errorf("%.40q must be a duration of at most 366d, such as 90s, 1h30m or 7d", text)
	}
	return d + time.Duration(count)*24*time.Hour, nil
}

// Format prints a duration without the units that are zero.
func Format(d time.Duration) string {
	text := d.Round(time.Second).String()
	for _, zero := range [][2]string{{"m0s", "m"}, {"h0m", "h"}} {
		text = strings.Replace(text, zero[0], zero[1], 1)
	}
	return text
}

// UnmarshalYAML implements yaml.Unmarshaler.
func (s *Selector) UnmarshalYAML(node *yaml.Node) (err error) {
	if node.Kind != yaml.ScalarNode {
		return badValue(node, errors.New("a selector is text, such as app=shop"))
	}
	s.Selector, err = labels.Parse(node.Value)
	return badValue(node, err)
}

// Picks reports whether the selector, if there is one, matches.
func (s Selector) Picks(set labels.Set) bool { return s.Selector == nil || s.Matches(set) }

// UnmarshalYAML implements yaml.Unmarshaler.
func (b *Bound) UnmarshalYAML(node *yaml.Node) error { return node.Decode(&b.Text) }

func (b *Bound) parse(of Measure) error {
	if of.IsTime() {
		d, err := parseDuration(b.Text)
		b.Value = d.Seconds()
		return err
	}
	text := b.Text
	if of == CPUUtilization {
		text = strings.TrimSuffix(text, "%")
	}
	// The quantity parser takes as long as an exponent is large.
	if !strings.ContainsAny(text, "eE") {
		if q, err := resource.ParseQuantity(text); err == nil && q.Sign() >= 0 && q.AsApproximateFloat64() < 1e15 {
			b.Value = float64(q.MilliValue()) / 1000
			if of == MemoryRequests && strings.HasSuffix(text, "m") || of != MemoryRequests && q.Format == resource.BinarySI {
				return fmt.Errorf("%s has the wrong unit for %s: memory is written as 512Mi, and CPU as 500m", text, of)
			}
			if of == CPUUtilization && text == b.Text && b.Value > 0 && b.Value < 1 {
				return fmt.Errorf("%s is in percent: write %g%%, or %s%% if that is meant", of, 100*b.Value, text)
			}
			return nil
		}
	}
	return fmt.Errorf("%.40q must be a number that is not negative, such as 3, 2.5 or 4Gi", b.Text)
}

// UnmarshalYAML implements yaml.Unmarshaler.
func (a *Amount) UnmarshalYAML(node *yaml.Node) error {
	if _, err := strconv.ParseUint(strings.TrimSuffix(node.Value, "%"), 10, 16); err != nil {
		return badValue(node, fmt.Errorf("%.40q must be a number of nodes or a percentage, such as 2 or 25%%", node.Value))
	}
	a.IntOrString = intstr.Parse(node.Value)
	return nil
}

// Of returns the amount for a group of some size, rounded up.
func (a Amount) Of(nodes int) int {
	amount, _ := intstr.GetScaledValueFromIntOrPercent(&a.IntOrString, nodes, true) // it was checked as it was read
	return amount
}
