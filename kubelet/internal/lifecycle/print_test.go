package lifecycle_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/kubelet/internal/lifecycle"
)

// These are shown only after the command verbose.
var (
	routineEvents     = []string{"Pulling", "Pulled", "Created"}
	routineConditions = []corev1.PodConditionType{corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.ContainersReady, corev1.PodScheduled}
)

func (s *scenario) printf(format string, args ...any) { fmt.Fprintf(&s.out, format+"\n", args...) }

func (s *scenario) printIndented(lines []string) {
	for _, line := range lines {
		s.printf("  %s", line)
	}
}

func since(t time.Time) time.Duration { return t.Sub(epoch) }

func (s *scenario) describeEvents(events []lifecycle.Event) (lines []string) {
	for _, e := range events {
		line := "event " + e.Type + " " + e.Reason + ": " + e.Message
		switch {
		case s.verbose && e.FieldPath != "":
			lines = append(lines, line+" ["+e.FieldPath+"]")
		case s.verbose || !slices.Contains(routineEvents, e.Reason):
			lines = append(lines, line)
		}
	}
	return lines
}

// A statusLine describes one part of a status.
type statusLine struct{ subject, text string }

func (s *scenario) describeStatus(status *corev1.PodStatus) (lines []statusLine) {
	for _, c := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses, status.EphemeralContainerStatuses) {
		lines = append(lines, statusLine{"container " + c.Name, s.describeContainer(&c)})
	}
	for _, c := range status.Conditions {
		if s.verbose {
			text := fmt.Sprintf("%s since %s", c.Status, since(c.LastTransitionTime.Time))
			lines = append(lines, statusLine{"condition " + string(c.Type), join(text, c.Reason, c.Message)})
		} else if !slices.Contains(routineConditions, c.Type) {
			lines = append(lines, statusLine{"condition " + string(c.Type), join(string(c.Status), c.Reason)})
		}
	}
	if s.verbose && status.PodIP != "" {
		lines = append(lines, statusLine{"podIP", status.PodIP})
	}
	return append(lines, statusLine{"phase", join(string(status.Phase), status.Reason, status.Message)})
}

func (s *scenario) describeContainer(c *corev1.ContainerStatus) string {
	var parts []string
	switch state := c.State; {
	case state.Running != nil:
		parts = append(parts, fmt.Sprintf("running since %s", since(state.Running.StartedAt.Time)))
		if !*c.Started {
			parts = append(parts, "not started")
		}
		if c.Ready {
			parts = append(parts, "ready")
		}
	case state.Terminated != nil:
		parts = append(parts, describeExit(state.Terminated))
	case s.verbose:
		parts = append(parts, "waiting", state.Waiting.Reason, state.Waiting.Message)
	default:
		parts = append(parts, "waiting", state.Waiting.Reason)
	}
	if c.RestartCount > 0 {
		parts = append(parts, fmt.Sprintf("restarts %d", c.RestartCount))
	}
	if last := c.LastTerminationState.Terminated; last != nil {
		parts = append(parts, "last "+describeExit(last))
	}
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		if amount, ok := c.AllocatedResources[name]; ok {
			parts = append(parts, fmt.Sprintf("has %s %s", name, &amount))
		}
	}
	return join(parts...)
}

func describeExit(state *corev1.ContainerStateTerminated) string {
	return fmt.Sprintf("exited %d (%s) at %s", state.ExitCode, state.Reason, since(state.FinishedAt.Time))
}

func join(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ", ")
}

func changedLines(before, after []statusLine) (lines []string) {
	for _, line := range before {
		if !slices.ContainsFunc(after, func(other statusLine) bool { return other.subject == line.subject }) {
			lines = append(lines, line.subject+": removed")
		}
	}
	for _, line := range after {
		if !slices.Contains(before, line) {
			lines = append(lines, line.subject+": "+line.text)
		}
	}
	return lines
}
