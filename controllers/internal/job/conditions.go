package job

import (
	"fmt"
	"math"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

func (p *planner) suspended() bool { return ptr.Deref(p.Spec.Suspend, false) }

func (p *planner) followSuspension() {
	was := trueCondition(p.status.Conditions, batchv1.JobSuspended) != nil
	switch {
	case p.suspended() && !was:
		p.setCondition(batchv1.JobSuspended, corev1.ConditionTrue, "JobSuspended", "Job suspended")
		p.addEvent(corev1.EventTypeNormal, "Suspended", "Job suspended")
	case !p.suspended() && was:
		p.setCondition(batchv1.JobSuspended, corev1.ConditionFalse, "JobResumed", "Job resumed")
		p.addEvent(corev1.EventTypeNormal, "Resumed", "Job resumed")
	}
	if !p.suspended() && (was || p.status.StartTime == nil) {
		p.status.StartTime = new(p.timestamp())
	}
}

// interimCondition returns the condition that says how the Job will end once its pods have, or nil.
func (p *planner) interimCondition() *batchv1.JobCondition {
	return trueCondition(p.status.Conditions, batchv1.JobFailureTarget, batchv1.JobSuccessCriteriaMet)
}

// checkEnd sets FailureTarget or SuccessCriteriaMet if one is due. Failure wins.
func (p *planner) checkEnd() {
	fail := func(reason, message string) {
		p.setCondition(batchv1.JobFailureTarget, corev1.ConditionTrue, reason, message)
	}
	succeed := func(reason, message string) {
		p.setCondition(batchv1.JobSuccessCriteriaMet, corev1.ConditionTrue, reason, message)
	}
	completions := ptr.Deref(p.Spec.Completions, 1)
	rule := p.successRule()
	deadline, hasDeadline := p.deadline()
	if p.pastBackoffLimit() {
		fail(batchv1.JobReasonBackoffLimitExceeded, "Job has reached the specified backoff limit")
		return
	}
	if hasDeadline && deadline.After(p.now) {
		p.requeueAt(deadline)
	}
	switch {
	case hasDeadline && !deadline.After(p.now):
		fail(batchv1.JobReasonDeadlineExceeded, "Job was active longer than specified deadline")
	case len(p.failedIndexes) > int(ptr.Deref(p.Spec.MaxFailedIndexes, math.MaxInt32)):
		fail(batchv1.JobReasonMaxFailedIndexesExceeded, "Job has exceeded the specified maximal number of failed indexes")
	case len(p.failedIndexes) > 0 && len(p.failedIndexes)+len(p.completedIndexes) >= int(completions):
		fail(batchv1.JobReasonFailedIndexes, "Job has failed indexes")
	case rule >= 0:
		succeed(batchv1.JobReasonSuccessPolicy, fmt.Sprintf("Matched rules at index %d", rule))
	case p.succeeded() >= completions && len(p.active) == 0:
		succeed(batchv1.JobReasonCompletionsReached, "Reached expected number of succeeded pods")
	}
}

func (p *planner) pastBackoffLimit() bool {
	limit := ptr.Deref(p.Spec.BackoffLimit, math.MaxInt32)
	var restarts int32
	if p.Spec.Template.Spec.RestartPolicy == corev1.RestartPolicyOnFailure {
		for _, pod := range p.active {
			restarts += podstate.Restarts(pod)
		}
	}
	return p.status.Failed+int32(len(p.status.UncountedTerminatedPods.Failed)) > limit || restarts >= max(limit, 1)
}

func (p *planner) deadline() (_ time.Time, running bool) {
	if p.Spec.ActiveDeadlineSeconds == nil || p.suspended() {
		return time.Time{}, false
	}
	allowed := time.Duration(min(*p.Spec.ActiveDeadlineSeconds, math.MaxInt32)) * time.Second
	return p.status.StartTime.Add(allowed), true
}

// successRule returns the place of the first rule of the success policy that is met, or -1.
func (p *planner) successRule() int {
	if p.Spec.SuccessPolicy == nil {
		return -1
	}
	return slices.IndexFunc(p.Spec.SuccessPolicy.Rules, func(rule batchv1.SuccessPolicyRule) bool {
		have := len(p.completedIndexes)
		need := len(p.completedIndexes)
		if rule.SucceededIndexes != nil {
			named := parseIndexes(*rule.SucceededIndexes, *p.Spec.Completions)
			have = len(named.Intersection(p.completedIndexes))
			need = len(named)
		}
		return have > 0 && have >= int(ptr.Deref(rule.SucceededCount, int32(need)))
	})
}

// finish ends the Job once every pod has ended and is counted.
func (p *planner) finish(interim batchv1.JobCondition) {
	uncounted := p.status.UncountedTerminatedPods
	if len(p.terminating)+len(uncounted.Succeeded)+len(uncounted.Failed) > 0 || slices.ContainsFunc(p.pods, tracked) {
		return
	}
	if interim.Type == batchv1.JobFailureTarget {
		p.setCondition(batchv1.JobFailed, corev1.ConditionTrue, interim.Reason, interim.Message)
		p.addEvent(corev1.EventTypeWarning, interim.Reason, interim.Message)
		return
	}
	p.setCondition(batchv1.JobComplete, corev1.ConditionTrue, interim.Reason, interim.Message)
	p.status.CompletionTime = new(p.timestamp())
	p.addEvent(corev1.EventTypeNormal, "Completed", "Job completed")
}

func (p *planner) addEvent(eventType, reason, message string) {
	p.events = append(p.events, runner.Event{Type: eventType, Reason: reason, Message: message})
}

func (p *planner) timestamp() metav1.Time { return metav1.NewTime(p.now).Rfc3339Copy() }

func (p *planner) setCondition(conditionType batchv1.JobConditionType, status corev1.ConditionStatus, reason, message string) {
	others := slices.DeleteFunc(p.status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == conditionType })
	p.status.Conditions = append(others, batchv1.JobCondition{
		Type: conditionType, Status: status, Reason: reason, Message: message, LastProbeTime: p.timestamp(), LastTransitionTime: p.timestamp(),
	})
}

// trueCondition returns the first condition of one of the types that is True, or nil.
func trueCondition(conditions []batchv1.JobCondition, types ...batchv1.JobConditionType) *batchv1.JobCondition {
	for i, c := range conditions {
		if c.Status == corev1.ConditionTrue && slices.Contains(types, c.Type) {
			return &conditions[i]
		}
	}
	return nil
}
