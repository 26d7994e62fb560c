package job

import (
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/controllers/internal/podcontrol"
	"github.com/miniplane/miniplane/internal/runtime/clock"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// state is what plan goes by.
type state struct {
	job     *batchv1.Job
	pods    []*corev1.Pod
	backoff backoff
}

// work is what a Job needs done, in the order of the fields.
type work struct {
	// backoff is to be kept for the next plan.
	backoff backoff
	// discard holds the pods to delete without counting them, so they lose their finalizers first.
	discard []*corev1.Pod
	// abort holds the pods to delete and count as failed.
	abort  []*corev1.Pod
	create []*corev1.Pod
	status batchv1.JobStatus
	// events and release wait until the status is stored, or a failed write would repeat an Event
	// or lose a pod's result. release holds the pods that are then to lose their finalizers.
	events  []runner.Event
	release []*corev1.Pod
	// again is the time until the deadline or the end of a back-off; zero if there is neither.
	again time.Duration
}

// planner holds what the steps of one plan share.
type planner struct {
	*batchv1.Job
	work
	now                       time.Time
	pods, active, terminating []*corev1.Pod

	completedIndexes, failedIndexes indexes
	// lastFailure holds the latest failed pod of each index, where failures are limited per index.
	lastFailure map[int]*corev1.Pod
}

// plan counts the pods that have finished, decides whether the Job is over, and if not gives it the
// pods that it needs. It does no I/O, and leaves its input as it is.
func plan(s state, now time.Time) work {
	p := &planner{Job: s.job, now: now, pods: s.pods}
	p.status = *s.job.Status.DeepCopy()
	p.active, p.terminating = countUnfinished(&p.status, s.pods)
	p.backoff = s.backoff.after(s.pods, p.failed)
	p.countFinished()
	if p.interimCondition() == nil {
		p.followSuspension()
		p.checkEnd()
	}
	switch interim := p.interimCondition(); {
	case interim == nil:
		p.manageActive()
	case len(p.active) == 0:
		p.finish(*interim)
	case trueCondition(s.job.Status.Conditions, interim.Type) == nil:
		// The condition is stored first, so that the pods it ends can't change it.
	case interim.Type == batchv1.JobFailureTarget:
		p.abort = p.active
	default:
		p.discard = p.active
	}
	return p.work
}

// manageActive brings the number of active pods to what the Job needs.
func (p *planner) manageActive() {
	wanted := int(ptr.Deref(p.Spec.Parallelism, 1))
	switch {
	case p.suspended():
		wanted = 0
	case p.Spec.Completions != nil:
		wanted = min(wanted, max(int(*p.Spec.Completions-p.succeeded()), 0))
	case p.succeeded() > 0:
		wanted = min(wanted, len(p.active))
	}
	keep := podcontrol.DeletionOrder(slices.Clone(p.active), nil, p.now)
	if p.indexed() {
		keep, p.discard = p.onePerIndex(keep)
	}
	if excess := len(keep) - wanted; excess > 0 || len(p.discard) > 0 {
		p.discard = append(p.discard, keep[:max(excess, 0)]...)
		return
	}
	if p.replacesOnlyFailed() {
		keep = append(keep, p.terminating...)
	}
	missing := min(wanted-len(keep), podcontrol.Burst)
	if missing <= 0 {
		return
	}
	if retryAt := p.backoff.retryAt(); p.Spec.BackoffLimitPerIndex == nil && retryAt.After(p.now) {
		p.requeueAt(retryAt)
		return
	}
	if p.indexed() {
		p.startIndexes(missing, keep)
		return
	}
	for range missing {
		p.create = append(p.create, p.newPod())
	}
}

// requeueAt has the Job looked at again at a moment that is still to come, if not sooner.
func (p *planner) requeueAt(moment time.Time) {
	p.again = clock.Sooner(p.again, moment.Sub(p.now))
}
