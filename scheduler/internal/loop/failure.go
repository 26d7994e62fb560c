package loop

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/scheduler/internal/planner"
)

// reportFailure preempts a decision's victims, and says on the pod why it is not bound.
func (w *writer) reportFailure(ctx context.Context, pod *corev1.Pod, d *planner.Decision) error {
	if err := runner.Parallel(d.Victims, func(victim *placement.Pod) error { return w.preempt(ctx, victim, d) }); err != nil {
		return err
	}
	if d.Deallocate != nil {
		if err := w.devices.deallocate(ctx, d.Deallocate); err != nil {
			return err
		}
	}
	updated, changed := w.withCondition(pod, corev1.PodCondition{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: d.Reason, Message: d.Message,
	})
	if changed || pod.Status.NominatedNodeName != d.NominatedNode {
		updated.Status.NominatedNodeName = d.NominatedNode
		if _, err := w.pods.UpdateStatus(ctx, updated); err != nil {
			return err
		}
	}
	w.r.Warning(runner.Reference(kube.Pods, pod), "FailedScheduling", d.Message)
	return nil
}

func (w *writer) preempt(ctx context.Context, victim *placement.Pod, d *planner.Decision) error {
	pod, ok := w.pods.Get(kube.KeyOf(victim))
	if !ok || pod.UID != victim.UID || pod.DeletionTimestamp != nil {
		return nil
	}
	marked, changed := w.withCondition(pod, corev1.PodCondition{
		Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: corev1.PodReasonPreemptionByScheduler,
		Message: d.Pod.Spec.SchedulerName + ": preempting to accommodate a higher priority pod",
	})
	if changed {
		if _, err := w.pods.UpdateStatus(ctx, marked); err != nil {
			return err
		}
	}
	if err := w.pods.Delete(ctx, pod, metav1.DeleteOptions{}); err != nil {
		return err
	}
	w.r.Normal(runner.Reference(kube.Pods, pod), "Preempted", fmt.Sprintf("Preempted by pod %s on node %s", d.Pod.UID, d.NominatedNode))
	return nil
}

// withCondition returns a shallow copy of a pod that has the condition. Only a new status moves its time.
func (w *writer) withCondition(pod *corev1.Pod, c corev1.PodCondition) (updated *corev1.Pod, changed bool) {
	c.ObservedGeneration = pod.Generation
	old := podstate.Condition(pod, c.Type)
	if old == nil || old.Status != c.Status {
		return podstate.WithCondition(pod, c, w.r.Clock.Now()), true
	}
	c.LastTransitionTime = old.LastTransitionTime
	return podstate.WithCondition(pod, c, c.LastTransitionTime.Time), c != *old
}
