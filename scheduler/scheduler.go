// Package scheduler binds pods to nodes, as upstream's default profile would. It takes the pods
// whose schedulerName is default-scheduler, and leaves the rest alone.
//
// Releases keep the fields of Options, which cluster.Options holds. The other names are for package
// plane, and may change in any release.
package scheduler

import (
	"cmp"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/scheduler/internal/loop"
)

const (
	leastAllocated = "LeastAllocated"
	mostAllocated  = "MostAllocated"
)

// Options configures the scheduler. The zero value is upstream's default.
type Options struct {
	// ScoringStrategy is "LeastAllocated", which spreads pods, or "MostAllocated", which packs them.
	ScoringStrategy string
	// PercentageOfNodesToScore is the share of a large cluster's nodes after which a search ends.
	// With 0 it falls from 50 to 5 as the cluster grows.
	PercentageOfNodesToScore int
}

// AddFlags adds a flag for each option.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.ScoringStrategy, "scoring-strategy", cmp.Or(o.ScoringStrategy, leastAllocated),
		leastAllocated+" spreads pods over the nodes, "+mostAllocated+" packs them onto few")
	flags.IntVar(&o.PercentageOfNodesToScore, "percentage-of-nodes-to-score", o.PercentageOfNodesToScore,
		"share of the nodes, at least 100 of them, that are scored for each pod; 0 adapts it to the cluster's size")
}

// Register adds the scheduler's loops to a runner.
func Register(r *runner.Runner, o Options) error {
	if s := o.ScoringStrategy; s != "" && s != leastAllocated && s != mostAllocated {
		return fmt.Errorf("--scoring-strategy is %q: it must be %s or %s", s, leastAllocated, mostAllocated)
	}
	if p := o.PercentageOfNodesToScore; p < 0 || p > 100 {
		return fmt.Errorf("--percentage-of-nodes-to-score is %d: it must be from 0 to 100", p)
	}
	loop.Register(r.Named("default-scheduler"), placement.Options{
		Pack: o.ScoringStrategy == mostAllocated, PercentageOfNodesToScore: o.PercentageOfNodesToScore, Seed: r.Seed,
	})
	return nil
}
