package validate

import (
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
)

func jobIs(job *batchv1.Job, kind batchv1.JobConditionType) bool {
	return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == kind && c.Status == corev1.ConditionTrue })
}

// JobStatus checks a write to a Job's status.
func JobStatus(job, old *batchv1.Job) field.ErrorList {
	var r report
	s, had := &job.Status, &old.Status
	r.counts(tally{"active", s.Active}, tally{"succeeded", s.Succeeded}, tally{"failed", s.Failed},
		tally{"ready", ptr.Deref(s.Ready, 0)}, tally{"terminating", ptr.Deref(s.Terminating, 0)})
	if ptr.Deref(s.Ready, 0) > s.Active && s.Ready != nil {
		r.invalid(statusPath.Child("ready"), *s.Ready, "cannot set more ready pods than active")
	}
	r.uncounted(s.UncountedTerminatedPods)
	r.jobConditions(job, old)
	r.jobEnd(job)
	r.jobIndexes(job)
	if s.Failed < had.Failed {
		r.invalid(statusPath.Child("failed"), s.Failed, "cannot decrease the failed counter")
	}
	if elastic := isIndexed(&job.Spec) && ptr.Equal(job.Spec.Completions, job.Spec.Parallelism); s.Succeeded < had.Succeeded && !elastic {
		r.invalid(statusPath.Child("succeeded"), s.Succeeded, "cannot decrease the succeeded counter")
	}
	if s.CompletionTime != nil && had.CompletionTime != nil {
		immutable(&r, statusPath.Child("completionTime"), s.CompletionTime, had.CompletionTime)
	}
	if had.StartTime != nil && !resource.SemanticEqual(s.StartTime, had.StartTime) && !ptr.Deref(job.Spec.Suspend, false) && !resuming(job, old) {
		r.required(statusPath.Child("startTime"), "startTime cannot be removed for unsuspended job")
	}
	return r.errs
}

// resuming reports whether a write says that a Job is no longer suspended, which starts its time anew.
func resuming(job, old *batchv1.Job) bool {
	return jobIs(old, batchv1.JobSuspended) && !jobIs(job, batchv1.JobSuspended)
}

func (r *report) uncounted(pods *batchv1.UncountedTerminatedPods) {
	if pods == nil {
		return
	}
	listed := seen[types.UID]{}
	list := func(at *field.Path, uids []types.UID) {
		for i, uid := range uids {
			if uid == "" {
				r.invalid(at.Index(i), uid, "must not be empty")
			} else {
				unique(r, at.Index(i), listed, uid)
			}
		}
	}
	list(statusPath.Child("uncountedTerminatedPods", "succeeded"), pods.Succeeded)
	list(statusPath.Child("uncountedTerminatedPods", "failed"), pods.Failed)
}

func (r *report) jobConditions(job, old *batchv1.Job) {
	refuse := func(cause bool, detail string) {
		r.each(statusPath.Child("conditions"), field.OmitValueType{}, complain(cause, detail))
	}
	complete, failed := jobIs(job, batchv1.JobComplete), jobIs(job, batchv1.JobFailed)
	failing, succeeding := jobIs(job, batchv1.JobFailureTarget), jobIs(job, batchv1.JobSuccessCriteriaMet)
	refuse(complete && failed, "cannot set Complete=True and Failed=true conditions")
	refuse(complete && failing, "cannot set Complete=True and FailureTarget=true conditions")
	refuse(failed && !failing, "cannot set Failed=True condition without the FailureTarget=true condition")
	refuse(complete && !succeeding, "cannot set Complete=True condition without the SuccessCriteriaMet=true condition")
	refuse(succeeding && failed, "cannot set SuccessCriteriaMet=True and Failed=true conditions")
	refuse(succeeding && failing, "cannot set SuccessCriteriaMet=True and FailureTarget=true conditions")
	refuse(job.Spec.SuccessPolicy != nil && complete && !succeeding, "cannot set Complete=True for Job with SuccessPolicy unless it has SuccessCriteriaMet=True")
	refuse(succeeding && !jobIs(old, batchv1.JobSuccessCriteriaMet) && jobIs(old, batchv1.JobComplete), "cannot set SuccessCriteriaMet=True for Job already has Complete=true conditions")
	refuse(!succeeding && jobIs(old, batchv1.JobSuccessCriteriaMet), "cannot disable the SuccessCriteriaMet=True condition")
	for _, kind := range []batchv1.JobConditionType{batchv1.JobFailed, batchv1.JobComplete, batchv1.JobFailureTarget} {
		refuse(jobIs(old, kind) && !jobIs(job, kind), fmt.Sprintf("cannot disable the terminal %s=True condition", kind))
	}
}

func (r *report) jobEnd(job *batchv1.Job) {
	s, complete, at := &job.Status, jobIs(job, batchv1.JobComplete), statusPath.Child("completionTime")
	switch {
	case s.CompletionTime == nil && complete:
		r.required(at, "completionTime is required for Complete jobs")
	case s.CompletionTime != nil && !complete:
		r.invalid(at, s.CompletionTime, "cannot set completionTime when there is no Complete=True condition")
	}
	if s.StartTime != nil && s.CompletionTime != nil && s.CompletionTime.Before(s.StartTime) {
		r.invalid(at, s.CompletionTime, "must be equal to or after `startTime`")
	}
	if !complete && !jobIs(job, batchv1.JobFailed) {
		return
	}
	if nothingToDo := ptr.Deref(job.Spec.Suspend, false) && ptr.Deref(job.Spec.Completions, 1) == 0; s.StartTime == nil && !nothingToDo {
		r.required(statusPath.Child("startTime"), "startTime is required for finished job")
	}
	r.each(statusPath.Child("active"), s.Active, complain(s.Active > 0, "active>0 is invalid for finished job"))
	r.each(statusPath.Child("terminating"), s.Terminating, complain(ptr.Deref(s.Terminating, 0) > 0, "terminating>0 is invalid for finished job"))
	if pods := s.UncountedTerminatedPods; pods != nil && len(pods.Succeeded)+len(pods.Failed) > 0 {
		r.invalid(statusPath.Child("uncountedTerminatedPods"), pods, "must be empty for finished job")
	}
}

func (r *report) jobIndexes(job *batchv1.Job) {
	completed, failed := job.Status.CompletedIndexes, ptr.Deref(job.Status.FailedIndexes, "")
	completedAt, failedAt := statusPath.Child("completedIndexes"), statusPath.Child("failedIndexes")
	if completed != "" && !isIndexed(&job.Spec) {
		r.invalid(completedAt, completed, "cannot set non-empty completedIndexes when non-indexed completion mode")
	}
	if job.Status.FailedIndexes != nil && job.Spec.BackoffLimitPerIndex == nil {
		r.invalid(failedAt, failed, "cannot set non-null failedIndexes when backoffLimitPerIndex is null")
	}
	if job.Spec.Completions == nil {
		return
	}
	bound := *job.Spec.Completions
	_, completedErr := countIndexes(completed, bound)
	if completedErr != nil {
		r.invalid(completedAt, completed, "error parsing completedIndexes: "+completedErr.Error())
	}
	_, failedErr := countIndexes(failed, bound)
	if failedErr != nil && job.Spec.BackoffLimitPerIndex != nil {
		r.invalid(failedAt, failed, "error parsing failedIndexes: "+failedErr.Error())
	}
	if completed == "" || failed == "" || completedErr != nil || failedErr != nil {
		return
	}
	for first, second := strings.Split(completed, ","), strings.Split(failed, ","); len(first) > 0 && len(second) > 0; {
		from, to, _ := parseInterval(first[0], bound) // countIndexes has read them all
		otherFrom, otherTo, _ := parseInterval(second[0], bound)
		switch {
		case to < otherFrom:
			first = first[1:]
		case otherTo < from:
			second = second[1:]
		default:
			r.invalid(failedAt, failed, fmt.Sprintf("failedIndexes and completedIndexes overlap at index: %d", max(from, otherFrom)))
			return
		}
	}
}
