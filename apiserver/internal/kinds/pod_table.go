package kinds

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/internal/model/podstate"
)

func podColumns() []resource.Column[*corev1.Pod] {
	return table(
		text("Ready", func(o *corev1.Pod) string { s := summarize(o); return ratio(s.ready, s.containers) }),
		text("Status", func(o *corev1.Pod) string { return summarize(o).status }),
		timed("Restarts", func(o *corev1.Pod, now time.Time) string { return summarize(o).restarts.cell(now) }),
		wide(text("IP", func(o *corev1.Pod) string { return cmp.Or(o.Status.PodIP, none) })),
		wide(text("Node", func(o *corev1.Pod) string { return cmp.Or(o.Spec.NodeName, none) })),
		wide(text("Nominated Node", func(o *corev1.Pod) string { return cmp.Or(o.Status.NominatedNodeName, none) })),
		wide(text("Readiness Gates", readinessGates)),
	)
}

// podSummary is what `get pods` says of a pod.
type podSummary struct {
	ready, containers int32
	status            string
	restarts          restarts
}

type restarts struct {
	count int32
	last  metav1.Time
}

func (r *restarts) add(c *corev1.ContainerStatus) {
	r.count += c.RestartCount
	if ended := c.LastTerminationState.Terminated; ended != nil && r.last.Before(&ended.FinishedAt) {
		r.last = ended.FinishedAt
	}
}

func (r restarts) cell(now time.Time) string {
	if r.count == 0 || r.last.IsZero() {
		return strconv.Itoa(int(r.count))
	}
	return fmt.Sprintf("%d (%s ago)", r.count, since(r.last, now))
}

func summarize(pod *corev1.Pod) podSummary {
	s := podSummary{containers: int32(len(pod.Spec.Containers)), status: cmp.Or(pod.Status.Reason, string(pod.Status.Phase))}
	if c := podstate.Condition(pod, corev1.PodScheduled); c != nil && c.Reason == corev1.PodReasonSchedulingGated {
		s.status = corev1.PodReasonSchedulingGated
	}
	initializing, lasting := s.addInitContainers(pod)
	if !initializing || podstate.Holds(pod, corev1.PodInitialized) {
		s.restarts = lasting
		s.addContainers(pod)
	}
	switch phase := pod.Status.Phase; {
	case pod.DeletionTimestamp == nil:
	case pod.Status.Reason == "NodeLost":
		s.status = "Unknown"
	case phase != corev1.PodSucceeded && phase != corev1.PodFailed:
		s.status = "Terminating"
	}
	return s
}

// addInitContainers reports whether one of them holds the pod up, and the restarts of the sidecars.
func (s *podSummary) addInitContainers(pod *corev1.Pod) (initializing bool, lasting restarts) {
	var sidecars []string
	for _, c := range pod.Spec.InitContainers {
		if podstate.Sidecar(&c) {
			sidecars = append(sidecars, c.Name)
			s.containers++
		}
	}
	for i, c := range pod.Status.InitContainerStatuses {
		s.restarts.add(&c)
		sidecar := slices.Contains(sidecars, c.Name)
		if sidecar {
			lasting.add(&c)
		}
		switch state := c.State; {
		case state.Terminated != nil && state.Terminated.ExitCode == 0:
			continue
		case sidecar && ptr.Deref(c.Started, false):
			if c.Ready {
				s.ready++
			}
			continue
		case state.Terminated != nil:
			s.status = "Init:" + endReason(state.Terminated)
		case state.Waiting != nil && state.Waiting.Reason != "" && state.Waiting.Reason != "PodInitializing":
			s.status = "Init:" + state.Waiting.Reason
		default:
			s.status = fmt.Sprintf("Init:%d/%d", i, len(pod.Spec.InitContainers))
		}
		return true, lasting
	}
	return false, lasting
}

func (s *podSummary) addContainers(pod *corev1.Pod) {
	running, failure := false, ""
	for _, c := range slices.Backward(pod.Status.ContainerStatuses) {
		s.restarts.add(&c)
		switch state := c.State; {
		case state.Waiting != nil && state.Waiting.Reason != "":
			s.status = state.Waiting.Reason
		case state.Terminated != nil:
			s.status = endReason(state.Terminated)
			if state.Terminated.ExitCode != 0 {
				failure = s.status
			}
		case c.Ready && state.Running != nil:
			running = true
			s.ready++
		}
	}
	switch {
	case s.status != "Completed":
	case running && podstate.Holds(pod, corev1.PodReady):
		s.status = "Running"
	case failure != "":
		s.status = failure
	case running:
		s.status = "NotReady"
	}
}

func endReason(ended *corev1.ContainerStateTerminated) string {
	switch {
	case ended.Reason != "":
		return ended.Reason
	case ended.Signal != 0:
		return fmt.Sprintf("Signal:%d", ended.Signal)
	}
	return fmt.Sprintf("ExitCode:%d", ended.ExitCode)
}

func readinessGates(pod *corev1.Pod) string {
	if len(pod.Spec.ReadinessGates) == 0 {
		return none
	}
	var open int32
	for _, gate := range pod.Spec.ReadinessGates {
		if podstate.Holds(pod, gate.ConditionType) {
			open++
		}
	}
	return ratio(open, int32(len(pod.Spec.ReadinessGates)))
}

func podRowConditions(pod *corev1.Pod) []metav1.TableRowCondition {
	done := metav1.TableRowCondition{Type: metav1.RowCompleted, Status: metav1.ConditionTrue, Reason: string(pod.Status.Phase)}
	switch pod.Status.Phase {
	case corev1.PodSucceeded:
		done.Message = "The pod has completed successfully."
	case corev1.PodFailed:
		done.Message = "The pod failed."
	default:
		return nil
	}
	return []metav1.TableRowCondition{done}
}
