package play

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/sim/internal/scenario"
)

// Verdict says whether an expectation held and, if not, when and why not.
type Verdict struct {
	Expectation string   `json:"expectation"`
	Held        bool     `json:"held"`
	At          *float64 `json:"at,omitempty"`
	Why         string   `json:"why,omitempty"`
}

// A judge follows one expectation.
type judge struct {
	*scenario.Expectation
	measured measurements

	// met says that some moment was within the bounds, and broken tells of the first that was not.
	met             bool
	broken          *Verdict
	lowest, highest float64
	seen            bool
}

func (j *judge) value(now time.Time) float64 {
	c := &j.measured
	return map[scenario.Measure]float64{
		scenario.Pods: float64(c.Pods), scenario.ReadyPods: float64(c.ReadyPods), scenario.PendingPods: float64(c.PendingPods),
		scenario.TerminatingPods: float64(c.terminating), scenario.PendingTime: c.pendingFor(now), scenario.Restarts: float64(c.restarts),
		scenario.CPURequests: c.CPURequests, scenario.MemoryRequests: c.MemoryRequests,
		scenario.ComputeNodes: float64(c.Nodes), scenario.ReadyNodes: float64(c.ReadyNodes), scenario.Cost: c.Cost,
	}[j.Of]
}

// wait is look for the instant before a change: a pod that starts now has been Pending until now.
func (j *judge) wait(start time.Time, at time.Duration) {
	if j.Of == scenario.PendingTime && at > j.From.Duration {
		j.look(start, at)
	}
}

func (j *judge) look(start time.Time, at time.Duration) {
	if at < j.From.Duration || at > j.Until.Duration {
		return
	}
	value := j.value(start.Add(at))
	if !j.seen {
		j.seen, j.lowest, j.highest = true, value, value
	}
	j.lowest, j.highest = min(j.lowest, value), max(j.highest, value)
	const rounding = 1e-9 // of a cost
	low, high := j.AtLeast != nil && value < j.AtLeast.Value-rounding, j.AtMost != nil && value > j.AtMost.Value+rounding
	j.met = j.met || !low && !high
	if (low || high) && j.broken == nil {
		when, what := at.Seconds(), "was "+j.format(value)
		if high && j.Of == scenario.PendingTime { // which grows between two looks
			when, what = max(when-value+j.AtMost.Value, j.From.Seconds()), "went above "+j.AtMost.Text
		}
		j.broken = &Verdict{Expectation: j.Name, At: &when, Why: fmt.Sprintf("%s %s%s", j.Of, what, j.culprit())}
	}
}

func (j *judge) format(value float64) string {
	if j.Of == scenario.PendingTime {
		return scenario.Format(time.Duration(value * float64(time.Second)))
	}
	return strconv.FormatFloat(math.Round(value*1000)/1000, 'f', -1, 64)
}

// culprit says what is wrong with one of the pods that have broken a bound.
func (j *judge) culprit() string {
	pod := map[scenario.Measure]*corev1.Pod{
		scenario.ReadyPods: j.measured.unready, scenario.PendingPods: j.measured.oldestPending, scenario.PendingTime: j.measured.oldestPending,
	}[j.Of]
	if pod == nil {
		return ""
	}
	why := "is not Ready on node " + pod.Spec.NodeName
	for _, c := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses) {
		if waiting := c.State.Waiting; waiting != nil {
			why = "waits: " + cmp.Or(waiting.Message, waiting.Reason)
		}
	}
	if pod.DeletionTimestamp != nil {
		why = "is terminating on node " + pod.Spec.NodeName
	} else if pod.Spec.NodeName == "" {
		var message string
		if c := podstate.Condition(pod, corev1.PodScheduled); c != nil {
			message, _, _ = strings.Cut(c.Message, " preemption:")
		}
		why = "has no node: " + cmp.Or(message, "no scheduler has looked at it")
	}
	return fmt.Sprintf("; pod %s %s", shortName(pod, pod.Name), why)
}

func (j *judge) verdict() Verdict {
	switch {
	case j.Sometime && !j.met:
		return Verdict{Expectation: j.Name, At: new(j.Until.Seconds()), Why: fmt.Sprintf("%s had stayed between %s and %s", j.Of, j.format(j.lowest), j.format(j.highest))}
	case !j.Sometime && j.broken != nil:
		return *j.broken
	}
	return Verdict{Expectation: j.Name, Held: true}
}
