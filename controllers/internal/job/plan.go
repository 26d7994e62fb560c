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

	"github.com/miniplane/miniplane/controllers/internal/podcontrol"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// run is one look at a Job: what it finds, and what is to be done.
type run struct {
	*batchv1.Job
	now                  time.Time
	pods, active, ending []*corev1.Pod

	completed, abandoned indexes // of an Indexed Job
	// lastFailure holds the latest failed pod of each index, where failures are limited per index.
	lastFailure map[int]*corev1.Pod

	status   batchv1.JobStatus
	events   []runner.Event
	create   []*corev1.Pod
	discard  []*corev1.Pod // to be deleted without being counted
	abort    []*corev1.Pod // to be deleted, and counted as failed
	recorded []*corev1.Pod // to lose their finalizers once the status is written
	again    time.Duration
}

func plan(job *batchv1.Job, pods []*corev1.Pod, failures *streak, now time.Time) *run {
	r := &run{Job: job, now: now, pods: pods, status: *job.Status.DeepCopy()}
	r.census(pods)
	r.tally(failures)
	if r.verdict() == nil {
		r.followSuspension()
		r.judge()
	}
	switch verdict := r.verdict(); {
	case verdict == nil:
		r.staff(failures)
	case len(r.active) == 0:
		r.conclude(*verdict)
	case holding(job.Status.Conditions, verdict.Type) == nil:
		// The verdict is stored first, so that the pods it ends can't change it.
	case verdict.Type == batchv1.JobFailureTarget:
		r.abort = r.active
	default:
		r.discard = r.active
	}
	return r
}

// census counts the pods that have not ended.
func (r *run) census(pods []*corev1.Pod) {
	r.active, r.ending = nil, nil
	var ready int32
	for _, pod := range pods {
		if podstate.Active(pod) {
			r.active = append(r.active, pod)
			if podstate.Ready(pod) {
				ready++
			}
		} else if !podstate.Terminal(pod) {
			r.ending = append(r.ending, pod)
		}
	}
	r.status.Active, r.status.Ready, r.status.Terminating = int32(len(r.active)), &ready, new(int32(len(r.ending)))
}

func (r *run) suspended() bool { return ptr.Deref(r.Spec.Suspend, false) }

func (r *run) followSuspension() {
	was := holding(r.status.Conditions, batchv1.JobSuspended) != nil
	switch {
	case r.suspended() && !was:
		r.setCondition(batchv1.JobSuspended, corev1.ConditionTrue, "JobSuspended", "Job suspended")
		r.announce(corev1.EventTypeNormal, "Suspended", "Job suspended")
	case !r.suspended() && was:
		r.setCondition(batchv1.JobSuspended, corev1.ConditionFalse, "JobResumed", "Job resumed")
		r.announce(corev1.EventTypeNormal, "Resumed", "Job resumed")
	}
	if !r.suspended() && (was || r.status.StartTime == nil) {
		r.status.StartTime = new(r.timestamp())
	}
}

// verdict returns the condition that says how the Job is going to end, or nil.
func (r *run) verdict() *batchv1.JobCondition {
	return holding(r.status.Conditions, batchv1.JobFailureTarget, batchv1.JobSuccessCriteriaMet)
}

func (r *run) judge() {
	fail := func(reason, message string) {
		r.setCondition(batchv1.JobFailureTarget, corev1.ConditionTrue, reason, message)
	}
	succeed := func(reason, message string) {
		r.setCondition(batchv1.JobSuccessCriteriaMet, corev1.ConditionTrue, reason, message)
	}
	completions, rule := ptr.Deref(r.Spec.Completions, 1), r.successRule()
	switch {
	case r.pastBackoffLimit():
		fail(batchv1.JobReasonBackoffLimitExceeded, "Job has reached the specified backoff limit")
	case r.pastDeadline():
		fail(batchv1.JobReasonDeadlineExceeded, "Job was active longer than specified deadline")
	case len(r.abandoned) > int(ptr.Deref(r.Spec.MaxFailedIndexes, math.MaxInt32)):
		fail(batchv1.JobReasonMaxFailedIndexesExceeded, "Job has exceeded the specified maximal number of failed indexes")
	case len(r.abandoned) > 0 && len(r.abandoned)+len(r.completed) >= int(completions):
		fail(batchv1.JobReasonFailedIndexes, "Job has failed indexes")
	case rule >= 0:
		succeed(batchv1.JobReasonSuccessPolicy, fmt.Sprintf("Matched rules at index %d", rule))
	case r.succeeded() >= completions && len(r.active) == 0:
		succeed(batchv1.JobReasonCompletionsReached, "Reached expected number of succeeded pods")
	}
}

func (r *run) pastBackoffLimit() bool {
	limit := ptr.Deref(r.Spec.BackoffLimit, math.MaxInt32)
	var restarts int32
	if r.Spec.Template.Spec.RestartPolicy == corev1.RestartPolicyOnFailure {
		for _, pod := range r.active {
			restarts += podstate.Restarts(pod)
		}
	}
	return r.status.Failed+int32(len(r.status.UncountedTerminatedPods.Failed)) > limit || restarts >= max(limit, 1)
}

func (r *run) pastDeadline() bool {
	if r.Spec.ActiveDeadlineSeconds == nil || r.suspended() {
		return false
	}
	allowed := time.Duration(min(*r.Spec.ActiveDeadlineSeconds, math.MaxInt32)) * time.Second
	return !r.waitUntil(r.status.StartTime.Add(allowed))
}

// successRule returns the place of the first rule of the success policy that is met, or -1.
func (r *run) successRule() int {
	if r.Spec.SuccessPolicy == nil {
		return -1
	}
	return slices.IndexFunc(r.Spec.SuccessPolicy.Rules, func(rule batchv1.SuccessPolicyRule) bool {
		have, need := len(r.completed), len(r.completed)
		if rule.SucceededIndexes != nil {
			named := parseIndexes(*rule.SucceededIndexes, *r.Spec.Completions)
			have, need = len(named.Intersection(r.completed)), len(named)
		}
		return have > 0 && have >= int(ptr.Deref(rule.SucceededCount, int32(need)))
	})
}

// conclude ends the Job once every pod has ended and is counted.
func (r *run) conclude(verdict batchv1.JobCondition) {
	uncounted := r.status.UncountedTerminatedPods
	if len(r.ending)+len(uncounted.Succeeded)+len(uncounted.Failed) > 0 || slices.ContainsFunc(r.pods, tracked) {
		return
	}
	if verdict.Type == batchv1.JobFailureTarget {
		r.setCondition(batchv1.JobFailed, corev1.ConditionTrue, verdict.Reason, verdict.Message)
		r.announce(corev1.EventTypeWarning, verdict.Reason, verdict.Message)
		return
	}
	r.setCondition(batchv1.JobComplete, corev1.ConditionTrue, verdict.Reason, verdict.Message)
	r.status.CompletionTime = new(r.timestamp())
	r.announce(corev1.EventTypeNormal, "Completed", "Job completed")
}

// staff brings the number of active pods to what the Job needs.
func (r *run) staff(failures *streak) {
	wanted := int(ptr.Deref(r.Spec.Parallelism, 1))
	switch {
	case r.suspended():
		wanted = 0
	case r.Spec.Completions != nil:
		wanted = min(wanted, max(int(*r.Spec.Completions-r.succeeded()), 0))
	case r.succeeded() > 0:
		wanted = min(wanted, len(r.active))
	}
	keep := podcontrol.DeletionOrder(slices.Clone(r.active), nil, r.now)
	if r.indexed() {
		keep, r.discard = r.onePerIndex(keep)
	}
	if excess := len(keep) - wanted; excess > 0 || len(r.discard) > 0 {
		r.discard = append(r.discard, keep[:max(excess, 0)]...)
		return
	}
	if r.awaitsEnd() {
		keep = append(keep, r.ending...)
	}
	missing := min(wanted-len(keep), podcontrol.Burst)
	if missing <= 0 || r.Spec.BackoffLimitPerIndex == nil && r.waitUntil(failures.retryAt()) {
		return
	}
	if r.indexed() {
		r.startIndexes(missing, keep)
		return
	}
	for range missing {
		r.create = append(r.create, r.newPod())
	}
}

// waitUntil reports whether a moment is still to come, and if so has the Job looked at then.
func (r *run) waitUntil(moment time.Time) bool {
	left := moment.Sub(r.now)
	if left > 0 && (r.again == 0 || left < r.again) {
		r.again = left
	}
	return left > 0
}

func (r *run) announce(eventType, reason, message string) {
	r.events = append(r.events, runner.Event{Type: eventType, Reason: reason, Message: message})
}

func (r *run) timestamp() metav1.Time { return metav1.NewTime(r.now).Rfc3339Copy() }

func (r *run) setCondition(conditionType batchv1.JobConditionType, status corev1.ConditionStatus, reason, message string) {
	others := slices.DeleteFunc(r.status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == conditionType })
	r.status.Conditions = append(others, batchv1.JobCondition{
		Type: conditionType, Status: status, Reason: reason, Message: message, LastProbeTime: r.timestamp(), LastTransitionTime: r.timestamp(),
	})
}

// holding returns the first condition of one of the types that is True, or nil.
func holding(conditions []batchv1.JobCondition, types ...batchv1.JobConditionType) *batchv1.JobCondition {
	for i, c := range conditions {
		if c.Status == corev1.ConditionTrue && slices.Contains(types, c.Type) {
			return &conditions[i]
		}
	}
	return nil
}
