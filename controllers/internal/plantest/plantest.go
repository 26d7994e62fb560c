// Package plantest runs a planner through the text scenarios in its package's testdata folder.
//
// A case is the word "plan", a state in YAML, a line "----", and the decisions:
//
//	# What the case shows.
//	plan
//	spec: {replicas: 2}
//	pods:
//	- {name: web-0, state: ready, since: 5s ago}
//	----
//	create pod web-1
//
// Each case stands alone. A time is written as "5s ago". A case fails if its state has a field that
// the scenario's type lacks, if the planner changes its input, or if it decides otherwise when asked again.
//
// To record what the planners decide now, run this and read the diff:
//
//	go test ./controllers/internal/{deployment,statefulset,daemonset,job} -rewrite
package plantest

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"sigs.k8s.io/yaml"
)

// Now is the time of every plan.
var Now = time.Date(2025, 1, 1, 12, 0, 0, 0, time.UTC)

// Planner ties a planner to its scenarios.
type Planner[Scenario, State, Work any] struct {
	// Defaults returns the scenario that a case's YAML is laid over.
	Defaults func() Scenario
	// State builds the planner's input.
	State func(Scenario) State
	Plan  func(State, time.Time) Work
	// Print writes the decisions.
	Print func(*Output, State, Work)
}

// Run runs every file in testdata.
func (p Planner[Scenario, State, Work]) Run(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			if d.Cmd != "plan" || len(d.CmdArgs) > 0 {
				d.Fatalf(t, `a case starts with the word "plan", alone on its line`)
			}
			decisions, err := p.run(d.Input)
			if err != nil {
				d.Fatalf(t, "%v", err)
			}
			return decisions
		})
	})
}

var (
	errChangedInput = errors.New("the planner changed its input")
	errUnrepeatable = errors.New("the planner decided otherwise when it was asked again")
)

func (p Planner[Scenario, State, Work]) run(input string) (string, error) {
	state, err := p.parse(input)
	if err != nil {
		return "", err
	}
	// A second parse shares nothing with the first, so it is a deep copy of any type of state.
	untouched, err := p.parse(input)
	if err != nil {
		return "", err
	}
	work := p.Plan(state, Now)
	var out Output
	p.Print(&out, state, work)
	if !reflect.DeepEqual(state, untouched) {
		return "", errChangedInput
	}
	if again := p.Plan(untouched, Now); !reflect.DeepEqual(work, again) {
		return "", errUnrepeatable
	}
	return out.text.String(), nil
}

var relativeTime = regexp.MustCompile(`\b(\d+(ms|[hms]))+ ago\b`)

func (p Planner[Scenario, State, Work]) parse(input string) (state State, _ error) {
	input = relativeTime.ReplaceAllStringFunc(input, func(ago string) string {
		age, _ := time.ParseDuration(strings.TrimSuffix(ago, " ago")) // the pattern admits only durations
		return fmt.Sprintf("%q", Now.Add(-age).Format(time.RFC3339Nano))
	})
	scenario := p.Defaults()
	if err := yaml.UnmarshalStrict([]byte(input), &scenario); err != nil {
		return state, fmt.Errorf("reading the state: %w", err)
	}
	return p.State(scenario), nil
}
