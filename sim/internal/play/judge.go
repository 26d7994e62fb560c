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
	"github.com/miniplane/miniplane/internal/runtime/phrase"
	"github.com/miniplane/miniplane/sim/internal/scenario"
	"github.com/miniplane/miniplane/sim/internal/view"
)

// A judge follows one expectation.
type judge struct {
	*scenario.Expectation
	scope *scope

	// met says that some moment was within the bounds, and broken tells of the first that was not.
	met             bool
	broken          *Verdict
	lowest, highest float64
	// matched says that there has been something to measure, and seen that it was within from and until.
	matched, seen bool
}

// ifAny returns a value, or NaN at a moment when there is nothing to measure it on.
func ifAny(something bool, value float64) float64 {
	if !something {
		return math.NaN()
	}
	return value
}

// measure returns the value, and what it is measured on.
func (j *judge) measure(now time.Time) (float64, subject) {
	switch s := j.scope; j.Of {
	case scenario.ComputeNodes:
		return float64(s.Nodes), someNode
	case scenario.ReadyNodes:
		return float64(s.ReadyNodes), someNode
	case scenario.Cost:
		return s.cost, somePrice
	case scenario.UnavailableReplicas:
		return ifAny(s.workloads > 0, float64(s.unavailable)), someWorkload
	case scenario.UnmetCPU:
		return ifAny(s.loaded, s.unmet), someLoad
	case scenario.CPUUtilization:
		if s.requested == 0 && j.seen && j.AtLeast != nil { // its pods have stopped, and so use nothing
			return 0, someRequest
		}
		return ifAny(s.requested > 0, 100*s.used/s.requested), someRequest
	case scenario.TimeAtMaxReplicas:
		return s.timeAtMax, someAutoscaler
	default:
		return map[scenario.Measure]float64{
			scenario.Pods: float64(s.Pods), scenario.ReadyPods: float64(s.ReadyPods), scenario.ServingPods: float64(s.ServingPods),
			scenario.PendingPods: float64(s.PendingPods), scenario.TerminatingPods: float64(s.terminating), scenario.PendingTime: s.pendingFor(now),
			scenario.Restarts: float64(s.restarts), scenario.CPURequests: s.CPURequests, scenario.MemoryRequests: s.MemoryRequests,
		}[j.Of], somePod
	}
}

// wait is look for the instant before a change: a pod that starts now has been Pending until now.
func (j *judge) wait(now time.Time, at time.Duration) {
	if j.Of.IsTime() && at > j.From.Duration {
		j.look(now, at)
	}
}

func (j *judge) look(now time.Time, at time.Duration) {
	if at > j.Until.Duration {
		return
	}
	value, on := j.measure(now)
	j.matched = j.scope.found.Has(on)
	if at < j.From.Duration || math.IsNaN(value) {
		return
	}
	if !j.seen {
		j.seen, j.lowest, j.highest = true, value, value
	}
	j.lowest, j.highest = min(j.lowest, value), max(j.highest, value)
	const rounding = 1e-9 // of a cost
	low, high := j.AtLeast != nil && value < j.AtLeast.Value-rounding, j.AtMost != nil && value > j.AtMost.Value+rounding
	// A moment before there is anything to measure meets nothing.
	j.met = j.met || !low && !high && (j.matched || j.countsAll())
	if (low || high) && j.broken == nil {
		when, what := at.Seconds(), "was "+j.format(value)
		if high && j.Of.IsTime() {
			when, what = max(when-value+j.AtMost.Value, j.From.Seconds()), "went above "+j.AtMost.Text
		}
		j.broken = &Verdict{Expectation: j.Name, At: &when, Why: fmt.Sprintf("%s %s%s", j.Of, what, j.culprit())}
	}
}

// countsAll reports whether it counts all pods or all nodes, of which there may well be none.
func (j *judge) countsAll() bool {
	return j.Scope.String() == "" && (j.Of == scenario.Pods || j.Of == scenario.ComputeNodes)
}

func (j *judge) format(value float64) string {
	if j.Of.IsTime() {
		return scenario.Format(time.Duration(value * float64(time.Second)))
	}
	text := strconv.FormatFloat(math.Round(value*1000)/1000, 'f', -1, 64)
	if j.Of == scenario.CPUUtilization {
		text += "%"
	}
	return text
}

// culprit says what is wrong with one of the things that have broken a bound.
func (j *judge) culprit() string {
	var pod *corev1.Pod
	switch j.Of {
	case scenario.ReadyPods, scenario.ServingPods, scenario.UnavailableReplicas, scenario.UnmetCPU:
		pod = j.scope.unready
	case scenario.PendingPods, scenario.PendingTime:
		pod = j.scope.oldestPending
	case scenario.TimeAtMaxReplicas:
		if j.scope.atMax != "" {
			return "; " + j.scope.atMax + " is at its maximum"
		}
	default:
	}
	if pod == nil {
		return ""
	}
	return fmt.Sprintf("; pod %s %s", view.ShortName(pod.Namespace, pod.Name), trouble(pod))
}

// firstOf tells of one of several things, and counts the others.
func firstOf[T string | Block](things []T, noun string) string {
	if len(things) == 1 {
		return fmt.Sprint(things[0])
	}
	return fmt.Sprintf("%s (and %s)", things[0], phrase.Count(len(things)-1, "more "+noun))
}

// trouble says why a pod does not serve.
func trouble(pod *corev1.Pod) string {
	switch {
	case pod.DeletionTimestamp != nil:
		return "is terminating on node " + pod.Spec.NodeName
	case podstate.Ready(pod):
		return "is lost with node " + pod.Spec.NodeName
	case pod.Spec.NodeName == "":
		var message string
		if c := podstate.Condition(pod, corev1.PodScheduled); c != nil {
			message, _, _ = strings.Cut(c.Message, " preemption:")
			message = strings.TrimSuffix(message, " no new claims to deallocate,")
		}
		return "has no node: " + cmp.Or(message, "no scheduler has looked at it")
	}
	why := "is not Ready on node " + pod.Spec.NodeName
	for _, c := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses) {
		if waiting := c.State.Waiting; waiting != nil {
			why = "waits: " + cmp.Or(waiting.Message, waiting.Reason)
		}
	}
	return why
}

func (j *judge) verdict(end time.Duration) Verdict {
	_, on := j.measure(time.Time{})
	switch {
	case !j.matched && !j.countsAll():
		when := "at any time"
		if j.Until.Duration < end {
			when = "until " + scenario.Format(j.Until.Duration)
		}
		if narrowed := j.Scope.String(); narrowed != "" {
			return Verdict{Expectation: j.Name, Why: fmt.Sprintf("%s matched nothing %s: no %s", strings.TrimPrefix(narrowed, "in "), when, on)}
		}
		return Verdict{Expectation: j.Name, Why: fmt.Sprintf("it matched nothing %s: there was no %s", when, on)}
	case !j.seen:
		return Verdict{Expectation: j.Name, Why: fmt.Sprintf("it matched nothing from %s on: there was no %s", scenario.Format(j.From.Duration), on)}
	case j.Of == scenario.TimeAtMaxReplicas && j.scope.idleAutoscalers() != nil:
		return Verdict{Expectation: j.Name, Why: firstOf(j.scope.idleAutoscalers(), "autoscaler")}
	case j.Sometime && !j.met:
		return Verdict{Expectation: j.Name, At: new(j.Until.Seconds()), Why: fmt.Sprintf("%s had stayed between %s and %s", j.Of, j.format(j.lowest), j.format(j.highest))}
	case !j.Sometime && j.broken != nil:
		return *j.broken
	}
	return Verdict{Expectation: j.Name, Held: true}
}
