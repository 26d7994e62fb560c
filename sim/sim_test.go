package sim_test

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/miniplane/miniplane/sim"
	"github.com/miniplane/miniplane/sim/internal/play"
)

const examples = "../examples/scenarios/"

func run(t *testing.T, o sim.Options) (string, error) {
	var out bytes.Buffer
	err := sim.Run(t.Context(), &out, o)
	return out.String(), err
}

func results(t *testing.T, o sim.Options) (all []play.Result) {
	t.Helper()
	o.Output = "json"
	out, err := run(t, o)
	if err == nil {
		err = json.Unmarshal([]byte(out), &all)
	}
	if err != nil {
		t.Fatal(err)
	}
	return all
}

// write saves a scenario whose spec starts on line 5.
func write(t *testing.T, name, spec string) []string {
	path := filepath.Join(t.TempDir(), "s.yaml")
	if err := os.WriteFile(path, []byte("apiVersion: miniplane.dev/v1\nkind: Scenario\nmetadata: {name: "+name+"}\nspec:\n"+spec), 0o600); err != nil {
		t.Fatal(err)
	}
	return []string{path}
}

func TestExamplesMeetTheirExpectations(t *testing.T) {
	for _, name := range []string{"shop-day", "zone-outage", "lost-node"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if name == "shop-day" && testing.Short() {
				t.Skip("a whole day is not short")
			}
			if result := results(t, sim.Options{Files: []string{examples + name + ".yaml"}})[0]; len(result.Verdicts) < 4 {
				t.Errorf("only these were judged: %v", result.Verdicts)
			}
		})
	}
}

func TestComparisonGivesTheSameCountsEachTime(t *testing.T) {
	t.Parallel()
	all := results(t, sim.Options{Files: []string{examples + "expanders.yaml", examples + "expanders.yaml"}})
	if all[1].Name != "lunchtime (expander=price)" || all[1].Summary.Cost >= all[0].Summary.Cost {
		t.Errorf("%s costs %v, and %s %v", all[0].Name, all[0].Summary.Cost, all[1].Name, all[1].Summary.Cost)
	}
	for i, first := range all[:2] {
		for k, sample := range first.Samples {
			if again := all[i+2].Samples[k]; !reflect.DeepEqual(sample, again) {
				t.Fatalf("%s gave %+v, and then %+v", first.Name, sample, again)
			}
		}
	}
}

const troubled = `  duration: 10m
  nodes: 1
  sampleEvery: 5m
  steps:
  - apply: {apiVersion: miniplane.dev/v1, kind: NodeGroup, metadata: {name: paid}, spec: {replicas: 2, pricePerHour: "3"}}
  - at: 61s
    apply: {apiVersion: v1, kind: Pod, metadata: {name: huge}, spec: {containers: [{name: a, image: a, resources: {requests: {cpu: 9}}}]}}
  - {at: 4m, delete: {object: po/huge}}
  - {at: 5m, patch: {object: nodegroup/paid, with: {spec: {replicas: 1}}}}
  expect:
  - {of: pendingTime, atMost: 2m}
  - {of: pendingTime, atMost: 179s}
  - {of: readyPods, atLeast: 1, sometime: true, name: <b>ready</b>}
  - {of: cost, atLeast: 0.75, atMost: 0.75, from: 10m}
`

func TestFailureBetweenSamplesSaysWhenAndWhy(t *testing.T) {
	t.Parallel()
	out, err := run(t, sim.Options{Files: write(t, "s", troubled)})
	for _, want := range []string{
		"FAIL  pendingTime is always at most 2m: at 3m1s pendingTime went above 2m; pod huge has no node: 0/4 nodes are available: 1 node(s) had untolerated taint(s), 3 Insufficient cpu.",
		"ok    pendingTime is always at most 179s",
		"FAIL  <b>ready</b>: at 10m readyPods had stayed between 0 and 0",
		"ok    cost is always at least 0.75 at most 0.75",
	} {
		if !strings.Contains(out, want) || err == nil || strings.HasPrefix(want, "FAIL") != strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v after\n%s", want, err, out)
		}
	}
}

func TestNamesStayText(t *testing.T) {
	t.Parallel()
	const name = `=1+1,"</script><b>`
	page := filepath.Join(t.TempDir(), "report.html")
	out, _ := run(t, sim.Options{Files: write(t, "'"+name+"'", troubled), Output: "csv", HTML: page})
	rows, err := csv.NewReader(strings.NewReader(out)).ReadAll()
	if err != nil || len(rows) != 4 || rows[1][0] != "'"+name {
		t.Errorf("got the rows %q, %v", rows, err)
	}
	html, err := os.ReadFile(page)
	if err != nil || bytes.Contains(html, []byte("<b>")) || bytes.Count(html, []byte("</script>")) != 2 || bytes.Contains(html, []byte("src=")) {
		t.Errorf("a name has become markup, or the page loads something: %v\n%s", err, html)
	}
}

func TestThePageReplacesOnlyAnEarlierOne(t *testing.T) {
	t.Parallel()
	files := write(t, "twice", troubled)
	if out, err := run(t, sim.Options{Files: files, HTML: files[0]}); out != "" || err == nil || !strings.Contains(err.Error(), "is no report") {
		t.Fatalf("got %v after\n%s", err, out)
	}
	page := filepath.Join(t.TempDir(), "report.html")
	for range 2 {
		if _, err := run(t, sim.Options{Files: files, HTML: page}); err != nil && strings.Contains(err.Error(), page) {
			t.Fatal(err)
		}
	}
}

func TestMistakesAreRefusedWithTheirLineBeforeAnythingRuns(t *testing.T) {
	t.Parallel()
	for spec, want := range map[string]string{
		"durashun: 1h": `s.yaml:6: unknown field "durashun"`,
		"steps:\n  - at: 1m\n    fial: {node: a}":            `s.yaml:8: unknown field "fial"`,
		"steps:\n  - fail: {node: a, how: down}":             `s.yaml:7: unknown field "how"`,
		"steps:\n  - fail: {node: a, as: fire}":              `s.yaml:7: as is "fire"`,
		"steps:\n  - {at: 2h, recover: {node: a}}":           "s.yaml:7: the step is at 2h, after the end",
		"steps:\n  - {at: soon}":                             `s.yaml:7: "soon" must be a duration`,
		"steps:\n  - {at: 1m}":                               "s.yaml:7: a step needs exactly one of",
		"steps:\n  - apply: [nope.yaml]":                     "nope.yaml: no such file",
		"steps:\n  - delete: {object: shop}":                 "must be KIND/NAME",
		"settings:\n    expandr: price":                      `s.yaml:7: unknown setting "expandr"`,
		"compare: {setting: scan-interval, values: [x]}":     `s.yaml:6: invalid argument "x"`,
		"expect:\n  - {of: podz, atLeast: 1}":                `s.yaml:7: of is "podz"`,
		"expect:\n  - {of: pendingTime, atMost: 5}":          `s.yaml:7: "5" must be a duration`,
		"expect:\n  - {of: pods}":                            "needs atLeast, atMost or both",
		"steps:\n  - drain: {}":                              "exactly one of node, selector and nodeOf",
		"steps:\n  - upgrade: {nodeGroup: a, maxSurge: 0}":   "cannot both be 0",
		"expect:\n  - {of: cpuUtilization, atMost: 0.8}":     "s.yaml:7: cpuUtilization is in percent: write 80%",
		"expect:\n  - {of: pods, workload: shop, atMost: 1}": "must be KIND/NAME",
		"compare: {object: hpa/shop, values: [1]}":           "an object and a field",
		"from: nowhere":                                      "nowhere: no such file",
		"nodes: many":                                        "s.yaml:6: the value `many` has the wrong form",
	} {
		_, err := run(t, sim.Options{Files: write(t, "s", "  duration: 1h\n  "+spec), Progress: func(string, time.Duration, time.Duration) { t.Error("it ran") }})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", spec, err, want)
		}
	}
}

func TestAStepFailsAPodsNodeAndForcesThePodOff(t *testing.T) {
	t.Parallel()
	results(t, sim.Options{Files: write(t, "s", `  duration: 5m
  steps:
  - apply: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a}]}}
  - {at: 1m, fail: {nodeOf: a}}
  - {at: 3m, delete: {object: pod/a}}
  - {at: 4m, delete: {object: pod/a, force: true}}
  expect:
  - {of: readyPods, atMost: 0, from: 150s}
  - {of: terminatingPods, atLeast: 1, from: 190s, until: 230s}
  - {of: terminatingPods, atMost: 0, from: 250s}
`)})
}

func TestAScenarioWhosePodsAreLostAtOnceComesToItsEnd(t *testing.T) {
	t.Parallel()
	results(t, sim.Options{Files: write(t, "loop", `  duration: 1h
  steps:
  - apply: {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: a}, spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}},
      spec: {nodeName: node-1, containers: [{name: a, image: a, resources: {requests: {cpu: "1000"}}}]}}}}
  expect:
  - {name: none runs, of: readyPods, atMost: 0}
`)})
}
