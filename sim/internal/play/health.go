package play

import (
	"cmp"
	"slices"
	"time"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/sim/internal/view"
)

// Health is how a workload's pods, or a group's nodes, have fared at every moment of a run.
type Health struct {
	// Name is its key in a sample.
	Name string `json:"name"`
	// Least and Most bound the number that it has asked for.
	Least int `json:"least"`
	Most  int `json:"most"`
	// Short is when fewer served than it asked for, but for brief waits for new ones.
	Short Spells `json:"short,omitempty"`
	// Worst is the moment of those at which the smallest share served.
	Worst *Strength `json:"worst,omitempty"`
	// Down is when none served after some had. If it was NeverUp, that is all of Short.
	Down    Spells `json:"down,omitempty"`
	NeverUp bool   `json:"neverUp,omitempty"`
}

// Spell is a stretch of a run.
type Spell struct {
	From  float64 `json:"from"`
	Until float64 `json:"until"`
}

// Spells are in order, and don't overlap.
type Spells []Spell

// Seconds returns how long they are together.
func (all Spells) Seconds() (sum float64) {
	for _, s := range all {
		sum += s.Until - s.From
	}
	return sum
}

// Strength is how many serve, of those that are asked for.
type Strength struct {
	Serving int `json:"serving"`
	Wanted  int `json:"wanted"`
}

func (s Strength) weakerThan(other *Strength) bool {
	return other == nil || s.Serving*other.Wanted < other.Serving*s.Wanted
}

// WorseFirst orders by the time down, then by the time short, and then by how much there is to see.
func WorseFirst(a, b Health) int {
	// A spell that begins as the run ends has no length.
	longer := func(a, b Spells) int {
		return cmp.Or(cmp.Compare(b.Seconds(), a.Seconds()), cmp.Compare(len(b), len(a)))
	}
	return cmp.Or(
		longer(a.Down, b.Down), longer(a.Short, b.Short),
		cmp.Compare(b.Most-b.Least, a.Most-a.Least), cmp.Compare(b.Most, a.Most), cmp.Compare(a.Name, b.Name))
}

// briefWait is how long new pods or nodes may take before their absence counts. Each scale-up has some wait.
const briefWait = time.Minute

// A headcount is a strength, and whether there is meant to be a time with none, as between the pods of a Job.
type headcount struct {
	Strength
	mayEnd bool
}

// A healthLog follows workloads or groups by their names.
type healthLog map[string]*healthRecord

type healthRecord struct {
	Health
	// had is the most that have served, of those that it still asks for.
	had          int
	served, down bool
	// shortage is the one that is under way, if any is.
	shortage *shortage
}

// A shortage is a time in which fewer serve than are asked for.
type shortage struct {
	began time.Duration
	worst Strength
	// lost says that some stopped serving, and were not just yet to start.
	lost bool
}

// observe takes in a moment. What is not counted has gone.
func (l healthLog) observe(at time.Duration, counts map[string]headcount) {
	for name, count := range counts {
		if l[name] == nil {
			l[name] = &healthRecord{Health: Health{Name: name, Least: count.Wanted}}
		}
		l[name].Least, l[name].Most = min(l[name].Least, count.Wanted), max(l[name].Most, count.Wanted)
	}
	for name, record := range l {
		record.observe(at, counts[name])
	}
}

func (r *healthRecord) observe(at time.Duration, count headcount) {
	r.had, r.served = min(max(r.had, count.Serving), count.Wanted), r.served || count.Serving > 0
	down := r.had > 0 && count.Serving == 0 && !count.mayEnd
	if down && !r.down {
		r.Down = append(r.Down, Spell{From: at.Seconds()})
	}
	if down || r.down {
		r.Down[len(r.Down)-1].Until = at.Seconds()
	}
	r.down = down
	if count.Serving >= count.Wanted {
		r.endShortage(at, briefWait)
		return
	}
	if r.shortage == nil {
		r.shortage = &shortage{began: at, worst: count.Strength}
	}
	if count.weakerThan(&r.shortage.worst) {
		r.shortage.worst = count.Strength
	}
	r.shortage.lost = r.shortage.lost || count.Serving < r.had && !count.mayEnd
}

func (r *healthRecord) endShortage(at, excused time.Duration) {
	s := r.shortage
	r.shortage = nil
	if s == nil || !s.lost && at-s.began <= excused {
		return
	}
	r.Short = append(r.Short, Spell{s.began.Seconds(), at.Seconds()})
	if s.worst.weakerThan(r.Worst) {
		r.Worst = &s.worst
	}
}

// finish returns all, the worst first.
func (l healthLog) finish(end time.Duration) []Health {
	all := []Health{}
	for _, r := range l {
		if r.down {
			r.Down[len(r.Down)-1].Until = end.Seconds()
		}
		// Nothing shows that a wait which outlasts the run would have been brief.
		r.endShortage(end, startTime)
		if !r.served && r.Short != nil {
			r.NeverUp, r.Down = true, r.Short
		}
		all = append(all, r.Health)
	}
	slices.SortFunc(all, WorseFirst)
	return all
}

// workloadCounts takes a workload that states no wish to ask for the pods that it has.
func (c *census) workloadCounts() map[string]headcount {
	counts := map[string]headcount{}
	for w, wish := range c.wishes {
		counts[c.names.of[w]] = headcount{Strength: Strength{Wanted: wish.Replicas}}
	}
	for i, pod := range c.pods {
		w := c.workloads[i]
		count := counts[c.names.of[w]]
		if _, stated := c.wishes[w]; !stated && podstate.Active(pod) {
			count.Wanted++
		}
		if c.Serving(pod) {
			count.Serving++
		}
		count.mayEnd = w.Kind == view.Job
		counts[c.names.of[w]] = count
	}
	return counts
}

func (c *census) groupCounts() map[string]headcount {
	counts := map[string]headcount{}
	for _, group := range c.Groups.List() {
		counts[group.Name] = headcount{Strength: Strength{Wanted: int(group.Spec.Replicas)}}
	}
	for _, node := range c.Nodes.List() {
		name := node.Labels[miniplanev1.LabelNodeGroup]
		if count, ok := counts[name]; ok && machine.Ready(node) && view.Answers(node) {
			count.Serving++
			counts[name] = count
		}
	}
	return counts
}
