package hpa

import (
	"fmt"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// decision is one evaluation of an autoscaler. Its methods do no I/O, and change only the decision
// and the memory that they are given.
type decision struct {
	spec   autoscalingv2.HorizontalPodAutoscalerSpec
	status autoscalingv2.HorizontalPodAutoscalerStatus
	now    time.Time

	current, desired int32
	why              string // the reason for a change of size
	warnings         []runner.Event

	selection *selection
	// settled says that the same metrics would lead to the same from now on, and steadyUntil is how long time
	// alone leaves them the same.
	settled     bool
	steadyUntil time.Time
}

func (d *decision) bounds() (least, most int32) {
	return ptr.Deref(d.spec.MinReplicas, 1), d.spec.MaxReplicas
}

// begin takes in the target's size, and reports whether the metrics are needed.
func (d *decision) begin(current int32) (measure bool) {
	d.current = current
	d.desired = current
	d.status.CurrentReplicas = current
	d.set(autoscalingv2.AbleToScale, corev1.ConditionTrue, "SucceededGetScale", "the HPA controller was able to get the target's current scale")
	switch least, most := d.bounds(); {
	case current == 0:
		d.set(autoscalingv2.ScalingActive, corev1.ConditionFalse, "ScalingDisabled", "scaling is disabled since the replica count of the target is zero")
	case current > most:
		d.desired, d.why = most, "Current number of replicas above Spec.MaxReplicas"
	case current < least:
		d.desired, d.why = least, "Current number of replicas below Spec.MinReplicas"
	default:
		return true
	}
	d.status.CurrentMetrics = nil
	return false
}

// followMetrics follows the largest proposal, and reports whether the metrics were enough to go by. A metric
// that failed might have asked for more, so it forbids going down.
func (d *decision) followMetrics(proposals []proposal, m *memory, downscaleWindow time.Duration) bool {
	var largest *proposal
	var failed []proposal
	d.status.CurrentMetrics = nil
	for i, p := range proposals {
		d.status.CurrentMetrics = append(d.status.CurrentMetrics, p.status)
		if p.err != nil {
			failed = append(failed, p)
			d.warn(p.failure, p.err.Error())
		} else if largest == nil || p.replicas > largest.replicas {
			largest = &proposals[i]
		}
	}
	if len(failed) > 0 && (largest == nil || largest.replicas < d.current) {
		d.set(autoscalingv2.ScalingActive, corev1.ConditionFalse, failed[0].failure, "the HPA was unable to compute the replica count: "+failed[0].err.Error())
		d.warn("FailedComputeMetricsReplicas", fmt.Sprintf("invalid metrics (%d invalid out of %d), first error is: %v", len(failed), len(proposals), failed[0].err))
		return false
	}
	if largest == nil {
		return false
	}
	d.set(autoscalingv2.ScalingActive, corev1.ConditionTrue, "ValidMetricFound", "the HPA was able to successfully calculate a replica count from "+largest.subject)
	d.normalize(m, largest.replicas, downscaleWindow)
	if d.desired > d.current {
		d.why = largest.subject + " above target"
	} else {
		d.why = "All metrics below target"
	}
	return true
}

// fail sets a condition to False, with a Warning of the same words.
func (d *decision) fail(conditionType autoscalingv2.HorizontalPodAutoscalerConditionType, reason, message string) {
	d.set(conditionType, corev1.ConditionFalse, reason, message)
	d.warn(reason, message)
}

func (d *decision) warn(reason, message string) {
	d.warnings = append(d.warnings, runner.Event{Type: corev1.EventTypeWarning, Reason: reason, Message: message})
}

func (d *decision) set(conditionType autoscalingv2.HorizontalPodAutoscalerConditionType, status corev1.ConditionStatus, reason, message string) {
	i := slices.IndexFunc(d.status.Conditions, func(c autoscalingv2.HorizontalPodAutoscalerCondition) bool { return c.Type == conditionType })
	if i < 0 {
		i = len(d.status.Conditions)
		d.status.Conditions = append(d.status.Conditions, autoscalingv2.HorizontalPodAutoscalerCondition{Type: conditionType})
	}
	c := &d.status.Conditions[i]
	if c.Status != status {
		c.LastTransitionTime = metav1.NewTime(d.now)
	}
	c.Status = status
	c.Reason = reason
	c.Message = message
}
