package hpa

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/controllers/internal/metrics"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
)

// workload is what an autoscaler scales, at one moment. Its methods turn metrics into a number of
// replicas, on the assumption that twice the pods each bear half the load.
type workload struct {
	Settings
	now time.Time
	// current is the number of replicas that it wants, and existing the number that it has.
	current, existing int32
	pods              []*corev1.Pod
}

// podMetric is a metric that each pod has a value of.
type podMetric struct {
	samples map[string]metrics.Sample
	cpu     bool
	// target is in thousandths for each pod or, if there are requests, a percentage of those.
	target   int64
	requests map[string]int64
}

// reading is the mean of a podMetric over the pods that count.
type reading struct{ average, utilization int64 }

func (w workload) tolerates(ratio float64) bool {
	return 1-w.Tolerance <= ratio && ratio <= 1+w.Tolerance
}

func ceil(replicas float64) int32 { return int32(min(max(math.Ceil(replicas), 0), math.MaxInt32)) }

func (w workload) perPod(m podMetric) (int32, reading, error) {
	var values tally
	var missing, unready []string
	for _, pod := range w.pods {
		switch s, sampled := m.samples[pod.Name]; {
		case podstate.Terminating(pod), pod.Status.Phase == corev1.PodFailed:
		case pod.Status.Phase == corev1.PodPending, sampled && m.cpu && w.warmingUp(pod, s):
			unready = append(unready, pod.Name)
		case !sampled:
			missing = append(missing, pod.Name)
		default:
			values.add(s.Value, m.requests[pod.Name])
		}
	}
	if values.pods == 0 {
		return 0, reading{}, errors.New("did not receive metrics for targeted pods (pods might be unready)")
	}
	ratio, first, err := m.ratio(values)
	switch {
	case err != nil:
		return 0, first, err
	case len(missing) > 0 || len(unready) > 0 && ratio > 1:
	case w.tolerates(ratio):
		return w.current, first, nil
	default:
		return ceil(ratio * float64(values.pods)), first, nil
	}

	// Pods without a usable sample are given the value that least favours scaling.
	if ratio > 1 {
		for _, name := range slices.Concat(missing, unready) {
			values.add(0, m.requests[name])
		}
	} else if ratio < 1 {
		for _, name := range missing {
			value := m.target
			if m.requests != nil {
				value = m.requests[name] * max(m.target, 100) / 100
			}
			values.add(value, m.requests[name])
		}
	}
	second, _, err := m.ratio(values)
	switch proposal := ceil(second * float64(values.pods)); {
	case w.tolerates(second), (ratio < 1) != (second < 1):
		return w.current, first, err
	case second < 1: // a rollout's surge must not turn the direction round
		return min(proposal, w.current), first, err
	default:
		return max(proposal, w.current), first, err
	}
}

// tally sums the pods that count.
type tally struct{ pods, used, requested int64 }

func (t *tally) add(used, requested int64) {
	t.pods++
	t.used += used
	t.requested += requested
}

func (m podMetric) ratio(values tally) (float64, reading, error) {
	r := reading{average: values.used / values.pods}
	if m.requests == nil {
		return float64(r.average) / float64(m.target), r, nil
	}
	if values.requested == 0 {
		return 0, r, errors.New("no metrics returned matched known pods")
	}
	r.utilization = values.used * 100 / values.requested
	return float64(r.utilization) / float64(m.target), r, nil
}

// warmingUp reports whether a CPU sample may show a pod's start rather than its work.
func (w workload) warmingUp(pod *corev1.Pod, s metrics.Sample) bool {
	ready := podstate.Condition(pod, corev1.PodReady)
	start := pod.Status.StartTime
	if ready == nil || start == nil {
		return true
	}
	notReady := ready.Status == corev1.ConditionFalse
	if start.Add(w.CPUInitializationPeriod).After(w.now) {
		return notReady || s.At.Before(ready.LastTransitionTime.Add(s.Window))
	}
	return notReady && start.Add(w.InitialReadinessDelay).After(ready.LastTransitionTime.Time)
}

// mayWarmUp reports whether time alone may change what warmingUp says of a pod.
func (w workload) mayWarmUp(pod *corev1.Pod) bool {
	start := pod.Status.StartTime
	return start != nil && start.Add(w.CPUInitializationPeriod).After(w.now) && w.warmingUp(pod, metrics.Sample{At: w.now, Window: kubeletapi.Window})
}

// requests returns each pod's request, or that of the named container alone.
func (w workload) requests(resource corev1.ResourceName, container string) (map[string]int64, error) {
	requests := make(map[string]int64, len(w.pods))
	for _, pod := range w.pods {
		request, missingIn := podstate.Request(pod, resource, container)
		if missingIn != "" {
			return nil, fmt.Errorf("missing request for %s in container %s of Pod %s", resource, missingIn, pod.Name)
		}
		requests[pod.Name] = request
	}
	return requests, nil
}

// total is for one value that should be at its target.
func (w workload) total(value, target int64) (int32, error) {
	ratio := float64(value) / float64(target)
	if w.tolerates(ratio) {
		return w.current, nil
	}
	if len(w.pods) == 0 {
		return 0, errNoPods
	}
	ready := 0
	for _, pod := range w.pods {
		if pod.Status.Phase == corev1.PodRunning && podstate.Ready(pod) {
			ready++
		}
	}
	return ceil(ratio * float64(ready)), nil
}

var errNoPods = errors.New("no pods returned by selector while calculating replica count")

// shared is for one value of which each replica should bear the target.
func (w workload) shared(value, target int64) (proposal int32, average int64) {
	average = int64(math.Ceil(float64(value) / float64(max(w.existing, 1))))
	if w.tolerates(float64(value) / (float64(target) * float64(w.existing))) {
		return w.existing, average
	}
	return ceil(float64(value) / float64(target)), average
}
