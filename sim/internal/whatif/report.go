package whatif

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/miniplane/miniplane/internal/runtime/phrase"
	"github.com/miniplane/miniplane/sim/internal/scenario"
	"github.com/miniplane/miniplane/sim/internal/view"
)

// Report is all the answers.
type Report struct {
	Source    string `json:"source"`
	Nodes     int    `json:"nodes"`
	Zones     int    `json:"zones"`
	Workloads int    `json:"workloads"`
	// Findings has the worst first.
	Findings  []*Finding  `json:"findings"`
	Questions []*Question `json:"questions"`
	Headroom  []Headroom  `json:"headroom"`
	// Spare has nodes without all of which each pod would still have a place.
	Spare []string `json:"spareNodes"`
	// Doubts are what could make the real cluster answer otherwise, and Account says how the input was read.
	Doubts  []string `json:"doubts,omitempty"`
	Account []string `json:"account"`
}

// Down returns the workloads that would go down.
func (r *Report) Down() (names []string) {
	for _, f := range r.Findings {
		if name := f.Workload.String(); f.Effect == Down && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// The topics of questions.
const (
	asItStands = "baseline"
	zoneLost   = "zone"
	nodeLost   = "node"
	drained    = "drain"
)

// Topics returns those that can be asked about.
func Topics() []string { return []string{zoneLost, nodeLost, drained} }

// Question is one thing that is done to the cluster.
type Question struct {
	Topic string `json:"topic"`
	// Name is that of the zone or the node, and Alike has the other nodes that the answer stands for.
	Name  string   `json:"name,omitempty"`
	Alike []string `json:"alike,omitempty"`
	When  string   `json:"when"`
	// Findings counts them. Short has the workloads that end with fewer pods than they had, findings or not.
	Findings int      `json:"findings"`
	Short    []string `json:"short,omitempty"`

	// span is the longest that it is followed, and patience how long a drain waits for a pod.
	span, patience time.Duration
	findings       []*Finding
	// zone is that of its node, and alone says that no other node may be lost with that.
	zone  string
	alone bool
}

// Effect is what happens to a workload.
type Effect string

// The effects, worst first.
const (
	Down        Effect = "down"
	BelowBudget Effect = "belowBudget"
	BlocksDrain Effect = "blocksDrain"
	NoRoom      Effect = "noRoom"
	// NotReplaced is the loss of pods whose owner does not run here.
	NotReplaced Effect = "notReplaced"
)

var effects = []Effect{Down, BelowBudget, BlocksDrain, NoRoom, NotReplaced}

// Finding is one effect on one workload in the answer to one question.
type Finding struct {
	view.Workload
	Effect Effect `json:"effect"`
	When   string `json:"when"`
	// Seconds is how long it held, and Lasting says that it still did at the end.
	Seconds float64 `json:"seconds"`
	Lasting bool    `json:"lasting"`
	// Budget names the one that it is below, of whose Needed pods only Left served at the worst moment.
	Budget string `json:"budget,omitempty"`
	Needed int    `json:"needed,omitempty"`
	Left   *int   `json:"left,omitempty"`
	// Pods are those that find no room, or block the drain.
	Pods   []string `json:"pods,omitempty"`
	Causes []Cause  `json:"causes"`
	// Scenario is the file that shows it, if those were asked for.
	Scenario string `json:"scenario,omitempty"`

	question *Question
	// selector is the budget's or the Service's, and had the number of pods that served before.
	selector string
	had      int
}

// Cause is why something happens, and what would mend it.
type Cause struct {
	Text string `json:"text"`
	Fix  string `json:"fix,omitempty"`
}

// What says what happens, in a few words.
func (f *Finding) What() string {
	long := " for " + scenario.Format(time.Duration(f.Seconds*float64(time.Second)))
	switch {
	case f.question.Topic == asItStands:
		long = " already"
	case f.Lasting && slices.Contains(f.Causes, foreignOwner):
		long = " until its operator acts"
	case f.Lasting:
		long = ", and stays so"
	}
	switch f.Effect {
	case Down:
		return "down" + long
	case BelowBudget:
		return fmt.Sprintf("below its budget (%d of %d)%s", *f.Left, f.Needed, long)
	case BlocksDrain:
		return "blocks the drain"
	case NoRoom:
		return "no room for " + phrase.Count(len(f.Pods), "pod") + long
	default:
		return "loses pods that nothing here would replace"
	}
}

func worseFirst(a, b *Finding) int {
	length := func(f *Finding) float64 {
		switch {
		case f.question.Topic == asItStands:
			return math.Inf(1)
		case f.Lasting:
			return math.MaxFloat64
		}
		return f.Seconds
	}
	return cmp.Or(
		cmp.Compare(slices.Index(effects, a.Effect), slices.Index(effects, b.Effect)), cmp.Compare(length(b), length(a)),
		a.Compare(b.Workload), cmp.Compare(a.Budget, b.Budget))
}

// Headroom is how far a workload can grow on the nodes that there are.
type Headroom struct {
	view.Workload
	Replicas int `json:"replicas"`
	// More is how many further replicas would run. Limit says what stops the next, and is empty if counting did.
	More  int    `json:"more"`
	Limit string `json:"limit,omitempty"`
	// MaxReplicas is that of its autoscaler.
	MaxReplicas int `json:"maxReplicas,omitempty"`
	// CPUUtilization is in percent of its requests, and there if the input says what it uses.
	CPUUtilization *int `json:"cpuUtilization,omitempty"`
}
