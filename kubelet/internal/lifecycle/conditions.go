package lifecycle

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/model/podstate"
)

// A conditionValue is a condition without its type and times.
type conditionValue struct {
	holds           bool
	reason, message string
}

func (p *Pod) conditions(phase corev1.PodPhase, nodeReady bool) []corev1.PodCondition {
	initialized, containers := conditionValue{holds: true}, conditionValue{holds: true}
	if names := p.containerNames(func(c *Container) bool { return c.role <= RoleSidecar && !c.initDone() }); !p.initialized && names != nil {
		initialized = conditionValue{false, "ContainersNotInitialized", fmt.Sprintf("containers with incomplete status: %v", names)}
	}
	if names := p.containerNames(func(c *Container) bool { return (c.role == RoleSidecar || c.role == RoleApp) && !c.ready() }); names != nil {
		containers = conditionValue{false, "ContainersNotReady", fmt.Sprintf("containers with unready status: %v", names)}
	}
	switch phase {
	case corev1.PodSucceeded:
		initialized.reason, containers = "PodCompleted", conditionValue{reason: "PodCompleted"}
	case corev1.PodFailed:
		containers = conditionValue{reason: "PodFailed"}
	}
	ready := containers
	if ready.holds {
		ready = p.readinessGates()
		ready.holds = ready.holds && nodeReady
	}

	ours := append(make([]corev1.PodCondition, 0, 6),
		p.condition(corev1.PodReadyToStartContainers, conditionValue{holds: p.ip != "" && !p.ended()}),
		p.condition(corev1.PodInitialized, initialized),
		p.condition(corev1.PodReady, ready),
		p.condition(corev1.ContainersReady, containers),
		p.condition(corev1.PodScheduled, conditionValue{holds: true}))
	if p.resize.reason != "" {
		ours = append(ours, p.condition(corev1.PodResizePending, conditionValue{true, p.resize.reason, p.resize.message}))
	}
	var others []corev1.PodCondition
	for _, c := range p.spec.Status.Conditions {
		if c.Type != corev1.PodResizePending && !slices.ContainsFunc(ours, func(our corev1.PodCondition) bool { return our.Type == c.Type }) {
			others = append(others, c)
		}
	}
	if others == nil {
		return ours
	}
	return append(others, ours...)
}

func (p *Pod) containerNames(pick func(*Container) bool) []string {
	var names []string
	for _, c := range p.containers {
		if pick(c) {
			names = append(names, c.Spec.Name)
		}
	}
	return names
}

func (p *Pod) readinessGates() conditionValue {
	var unmet []string
	for _, gate := range p.spec.Spec.ReadinessGates {
		switch c := podstate.Condition(p.spec, gate.ConditionType); {
		case c == nil:
			unmet = append(unmet, fmt.Sprintf("corresponding condition of pod readiness gate %q does not exist.", gate.ConditionType))
		case c.Status != corev1.ConditionTrue:
			unmet = append(unmet, fmt.Sprintf("the status of pod readiness gate %q is not \"True\", but %v", gate.ConditionType, c.Status))
		}
	}
	if unmet != nil {
		return conditionValue{false, "ReadinessGatesNotReady", strings.Join(unmet, ", ")}
	}
	return conditionValue{holds: true}
}

func (p *Pod) condition(conditionType corev1.PodConditionType, v conditionValue) corev1.PodCondition {
	c := corev1.PodCondition{
		Type: conditionType, Status: corev1.ConditionFalse, Reason: v.reason, Message: v.message,
		ObservedGeneration: p.spec.Generation, LastTransitionTime: metav1.NewTime(p.now),
	}
	if v.holds {
		c.Status = corev1.ConditionTrue
	}
	if last := podstate.Condition(p.spec, conditionType); last != nil && last.Status == c.Status {
		c.LastTransitionTime = last.LastTransitionTime
	}
	return c
}
