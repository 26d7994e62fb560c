package clustertest

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/cluster/internal/guest"
	"github.com/miniplane/miniplane/cluster/internal/outcome"
	"github.com/miniplane/miniplane/cluster/internal/sabotage"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// recovery is the cluster time that an operator has to mend what a fault has done, as by a RequeueAfter.
const recovery = 10 * time.Minute

// record is what is kept of a run.
type record struct {
	writes     []sabotage.Write
	end, later outcome.Outcome
}

func (r record) atEnd() outcome.Outcome         { return r.end }
func (r record) afterRecovery() outcome.Outcome { return r.later }

// run is one run of a trial. It is also the workload's testing.TB, whose context and cleanups end with the run.
type run struct {
	testing.TB
	record
	workload func(testing.TB, *cluster.Cluster)
	cluster  *cluster.Cluster
	operator *sabotage.Operator
	ctx      context.Context
	cancel   context.CancelCauseFunc
	// began and ended are the revisions of the last writes before the operator's start, and of the workload's end.
	began, ended int64
	stopOperator func()
	// failedBefore says that the test had failed before the run, and explained that the run's failure names its fault.
	failedBefore, explained bool

	mu       sync.Mutex
	cleanups []func()
}

func (r *run) Context() context.Context { return r.ctx }

func (r *run) Cleanup(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cleanups = append(r.cleanups, f)
}

// start starts a cluster. Each variant has a seed and revisions of its own, so that what follows from those shows as varying.
func (e *exploration) start(t *testing.T, plan sabotage.Plan, variant int) *run {
	t.Helper()
	options := e.Options
	options.Paused, options.Seed = true, cmp.Or(options.Seed, 1)+uint64(variant)
	c := start(t, options)
	r := &run{TB: t, workload: e.Workload, cluster: c, ended: math.MaxInt64, failedBefore: t.Failed(), stopOperator: func() {}}
	r.ctx, r.cancel = context.WithCancelCause(t.Context())
	r.operator = &sabotage.Operator{
		Plan: plan, Config: c.RESTConfig(), Guests: guest.Of(c.Clock()),
		Main: func(ctx context.Context, config *rest.Config) error { return e.Operator(ctx, c, config) },
	}
	if err := r.prepare(variant); err != nil {
		c.Stop()
		t.Fatal(err)
	}
	return r
}

func (r *run) prepare(variant int) (err error) {
	for n := range variant {
		const lease = "{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {namespace: kube-system, name: explore-%d}}"
		if err := r.cluster.ApplyYAML(r.ctx, fmt.Sprintf(lease, n)); err != nil {
			return err
		}
	}
	if r.operator.Client, err = kube.NewClient(r.cluster.RESTConfig()); err != nil {
		return err
	}
	r.began, err = r.operator.Revision(r.ctx)
	return err
}

// play starts the operator, runs the workload, and reads what it leaves.
func (r *run) play() {
	r.Helper()
	r.operator.Guests.ExpectOperator()
	ctx, stop := context.WithCancel(context.WithoutCancel(r.ctx))
	var running sync.WaitGroup
	running.Go(func() {
		if err := r.operator.Run(ctx); err != nil {
			r.Error(err)
			r.cancel(err)
		}
	})
	r.stopOperator = func() {
		stop()
		running.Wait()
	}
	r.check(r.cluster.Settle(r.ctx))
	r.workload(r, r.cluster)
	r.operator.Guests.ExpectFailures() // the workload has heard of those, and has gone on
	r.check(r.cluster.Settle(r.ctx))
	if r.operator.Fault == "" { // it is the same operator in the others
		r.check(r.operator.Check())
	}
	ended, err := r.operator.Revision(r.ctx)
	r.check(err)
	r.ended, r.writes, r.end = ended, r.operator.Writes(), r.read()
}

func (r *run) recover() {
	r.Helper()
	r.check(r.cluster.Skip(r.ctx, recovery))
	r.later = r.read()
}

// hasLeftSurplus reports whether the operator had made too many objects by the workload's end, and has done
// nothing since. If they have gone, as a Job does after its time to live, that is no recovery.
func (r *run) hasLeftSurplus(norm *outcome.Norm) bool {
	r.Helper()
	writes, err := controlapi.Trace(r.ctx, r.operator.Client, controlapi.TraceQuery{})
	r.check(err)
	made := sets.New[string]()
	for _, w := range writes {
		switch {
		case w.Writer != sabotage.Agent:
		case w.Revision > r.ended:
			return false
		case w.Verb == "create":
			made.Insert(w.Kind)
		}
	}
	return norm.Surplus(r.end, made)
}

func (r *run) read() outcome.Outcome {
	r.Helper()
	objects, err := outcome.Read(r.ctx, r.cluster.RESTConfig())
	r.check(err)
	return objects
}

func (r *run) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// hasFailed reports whether it is this run that has failed the test.
func (r *run) hasFailed() bool { return r.Failed() && !r.failedBefore }

// finish ends the run, and shows a failed one's trace.
func (r *run) finish() {
	r.Helper()
	defer r.cluster.Stop()
	defer r.stopOperator()
	defer func() {
		if r.hasFailed() {
			r.report()
		}
	}()
	r.cancel(nil)
	for _, cleanup := range r.cleanups {
		defer cleanup()
	}
}

func (r *run) report() {
	r.Helper()
	if !r.explained {
		r.Log(describe(r.operator.Plan))
	}
	if trace, err := r.trace(); err != nil {
		r.Logf("the trace can't be shown: %v", err)
	} else {
		r.Log(trace)
	}
}

// trace shows the writes around the fault, or the last ones if there was none.
func (r *run) trace() (string, error) {
	const before, after = 20, 40
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	writes, err := controlapi.Trace(ctx, r.operator.Client, controlapi.TraceQuery{})
	if err != nil {
		return "", err
	}
	writes = slices.DeleteFunc(writes, func(w controlapi.Write) bool { return w.Revision <= r.began || w.Revision > r.ended })
	text := &strings.Builder{}
	text.WriteString("the trace:\n")
	table := &controlapi.TraceTable{Out: text}
	struck, at := r.operator.Struck()
	if !struck {
		err = table.Print(last(writes, lastWrites)...)
		return text.String(), err
	}
	cut, _ := slices.BinarySearchFunc(writes, at+1, func(w controlapi.Write, revision int64) int { return cmp.Compare(w.Revision, revision) })
	end := min(len(writes), cut+after)
	table.Widen(writes[max(0, cut-before):end]...)
	if err := table.Print(last(writes[:cut], before)...); err != nil {
		return "", err
	}
	fmt.Fprintf(text, "--> here comes the %s: %s\n", r.operator.Point.Describe(), r.operator.Fault.Describe())
	err = table.Print(writes[cut:end]...)
	if end < len(writes) {
		fmt.Fprintf(text, "and %d more\n", len(writes)-end)
	}
	return text.String(), err
}
