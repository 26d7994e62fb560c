package clustertest

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/cluster/internal/outcome"
	"github.com/miniplane/miniplane/cluster/internal/sabotage"
)

// Trial is an operator, and what a user does with it. Runs go side by side, each on a cluster of its own, so
// Operator and Workload must keep what they remember apart by c.
type Trial struct {
	// Options are those of every cluster. The clock is always paused, and there is no DataDir.
	Options cluster.Options
	// Operator runs until ctx ends, with that config, and is called again after each crash. Its controllers must
	// use cluster.NewQueue and c.NewInformer.
	Operator func(ctx context.Context, c *cluster.Cluster, config *rest.Config) error
	// Workload is what the user does: apply, skip, change, delete. It is called once the operator has started.
	Workload func(t testing.TB, c *cluster.Cluster)
	// MaxRuns bounds the runs with a fault, of which a write takes three. It is 300 if left out.
	MaxRuns int
	// Ignore lists what may rightly differ after a fault: kinds, or fields such as "Website.status.attempts".
	Ignore []string
}

const defaultMaxRuns = 300

// Explore runs a workload undisturbed, and records the operator's writes. For each write it runs the workload again
// in a fresh cluster, three ways: the write fails; it succeeds but reports failure; the operator crashes just after
// it, and is started anew. Each of those runs is a subtest, and must leave the objects that the first one did, apart
// from what differs between undisturbed runs.
func Explore(t *testing.T, trial Trial) {
	t.Helper()
	switch {
	case trial.Operator == nil || trial.Workload == nil:
		t.Fatal("a Trial needs an Operator and a Workload")
	case trial.Options.DataDir != "":
		t.Fatal("a Trial can't have Options.DataDir: each run needs a fresh cluster")
	case trial.MaxRuns != 0 && trial.MaxRuns < len(sabotage.Faults()):
		t.Fatalf("Trial.MaxRuns is %d, and one write takes %d runs", trial.MaxRuns, len(sabotage.Faults()))
	}
	e := &exploration{Trial: trial}
	e.undisturbed = []record{e.runUndisturbed(t, 0), e.runUndisturbed(t, 1)}
	e.norm = e.normOf(t, e.undisturbed, record.atEnd)
	points, stable := sabotage.Points(e.undisturbed[0].writes, e.undisturbed[1].writes)
	if len(points) == 0 {
		t.Fatal("the operator has made no write, so there is nothing to try: does it use the config that it is given?")
	}
	chosen := choose(points, cmp.Or(trial.MaxRuns, defaultMaxRuns)/len(sabotage.Faults()))
	t.Logf("trying %d of the operator's %d writes", len(chosen), len(points))
	if varying := e.norm.Varying(); len(varying) > 0 {
		t.Logf("not compared, as undisturbed runs differ there: %s", strings.Join(varying, ", "))
	}

	var runs errgroup.Group
	runs.SetLimit(parallelism())
	for _, point := range chosen {
		for _, fault := range sabotage.Faults() {
			runs.Go(func() error {
				t.Run(point.String()+"_"+string(fault), func(t *testing.T) { e.try(t, sabotage.Plan{Point: point, Fault: fault, Stable: stable}) })
				return nil
			})
		}
	}
	_ = runs.Wait() // the subtests have the errors
	if e.missed.Load() > 0 && e.struck.Load() == 0 {
		t.Error("no fault has struck: the operator's writes are not the same from run to run")
	}
}

// exploration is a call of Explore.
type exploration struct {
	Trial
	undisturbed    []record
	norm           *outcome.Norm
	struck, missed atomic.Int64
}

// parallelism is what `go test -parallel` says.
func parallelism() int {
	n, _ := strconv.Atoi(flag.Lookup("test.parallel").Value.String()) // package testing has checked it
	return max(n, 1)
}

// choose keeps at most n points, in their order. The first write of each sort comes before the second of any.
func choose(points []sabotage.Point, n int) []sabotage.Point {
	rank, sorts := map[sabotage.Point]int{}, map[sabotage.Write]int{}
	for _, p := range points {
		sort := sabotage.Write{Verb: p.Verb, Resource: p.Resource, Subresource: p.Subresource}
		sorts[sort]++
		rank[p] = sorts[sort]
	}
	best := slices.SortedStableFunc(slices.Values(points), func(a, b sabotage.Point) int { return cmp.Compare(rank[a], rank[b]) })
	best = best[:min(n, len(best))]
	return slices.DeleteFunc(slices.Clone(points), func(p sabotage.Point) bool { return !slices.Contains(best, p) })
}

func (e *exploration) normOf(t *testing.T, runs []record, moment func(record) outcome.Outcome) *outcome.Norm {
	t.Helper()
	var outcomes []outcome.Outcome
	for _, r := range runs {
		outcomes = append(outcomes, moment(r))
	}
	norm, err := outcome.NewNorm(e.Ignore, outcomes...)
	if err != nil {
		t.Fatal(err)
	}
	return norm
}

// try is one subtest. Controllers that run side by side can make a write in one run and not in the next.
func (e *exploration) try(t *testing.T, plan sabotage.Plan) {
	const attempts = 3
	for range attempts {
		if e.runDisturbed(t, plan) || t.Failed() {
			e.struck.Add(1)
			return
		}
	}
	e.missed.Add(1)
	t.Skipf("the operator has not made this write in %d more runs", attempts)
}

// runDisturbed reports whether the fault has struck.
func (e *exploration) runDisturbed(t *testing.T, plan sabotage.Plan) (struck bool) {
	r := e.start(t, plan, 0)
	defer r.finish()
	r.play()
	if struck, _ = r.operator.Struck(); !struck || len(e.norm.Differences(r.end)) == 0 {
		return struck
	}
	// Two runs can agree by chance, as on the wall's second, so a third has its say.
	runs := append(slices.Clip(e.undisturbed), e.runUndisturbed(t, 2))
	norm := e.normOf(t, runs, record.atEnd)
	found := norm.Differences(r.end)
	if len(found) == 0 {
		return true
	}
	const shown = 20
	if len(found) > shown {
		found = append(found[:shown], fmt.Sprintf("and %d more", len(found)-shown))
	}
	report := fmt.Sprintf("%s\nthe run ends otherwise than an undisturbed one:\n  %s", describe(plan), strings.Join(found, "\n  "))
	r.recover()
	if r.hasLeftSurplus(norm) || len(e.normOf(t, runs, record.afterRecovery).Differences(r.later)) > 0 {
		t.Error(report)
		r.explained = true
	} else {
		t.Logf("%s\nbut it has recovered within %s", report, recovery)
	}
	return true
}

// runUndisturbed ends the test if the run fails.
func (e *exploration) runUndisturbed(t *testing.T, variant int) record {
	t.Helper()
	r := e.start(t, sabotage.Plan{}, variant)
	defer r.finish()
	r.play()
	r.recover()
	if r.hasFailed() {
		t.FailNow()
	}
	return r.record
}

func describe(plan sabotage.Plan) string {
	if plan.Fault == "" {
		return "the run has no fault"
	}
	return fmt.Sprintf("the write: %s\nthe fault: %s", plan.Point.Describe(), plan.Fault.Describe())
}
