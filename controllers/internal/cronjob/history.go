package cronjob

import (
	"fmt"
	"math"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/controllers/internal/job"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// addUnrecorded adds to the status the Jobs that were created just before a write of it failed.
func addUnrecorded(cronJob *batchv1.CronJob, jobs []*batchv1.Job) {
	for _, j := range jobs {
		due, err := time.Parse(time.RFC3339, j.Annotations[batchv1.CronJobScheduledTimestampAnnotation])
		if err == nil && j.Name == jobName(cronJob, due) && due.After(lastStart(cronJob)) {
			addActive(cronJob, j, due)
		}
	}
}

func addActive(cronJob *batchv1.CronJob, started *batchv1.Job, due time.Time) {
	cronJob.Status.Active = append(cronJob.Status.Active, runner.Reference(kube.Jobs, started))
	cronJob.Status.LastScheduleTime = new(metav1.NewTime(due))
}

// dropFinished takes the Jobs that have ended or gone off the active list.
func dropFinished(cronJob *batchv1.CronJob, jobs []*batchv1.Job) (events []runner.Event) {
	status := &cronJob.Status
	var active []corev1.ObjectReference
	for _, ref := range status.Active {
		event := runner.Event{About: runner.Reference(kube.CronJobs, cronJob), Type: corev1.EventTypeNormal}
		if i := slices.IndexFunc(jobs, func(j *batchv1.Job) bool { return j.UID == ref.UID }); i < 0 {
			event.Reason = "MissingJob"
			event.Message = "Active job went missing: " + ref.Name
		} else if outcome := job.Outcome(jobs[i]); outcome != nil {
			event.Reason = "SawCompletedJob"
			event.Message = fmt.Sprintf("Saw completed job: %s, condition: %s", ref.Name, outcome.Type)
		} else {
			active = append(active, ref)
			continue
		}
		events = append(events, event)
	}
	status.Active = active
	for _, j := range jobs {
		if end := j.Status.CompletionTime; end != nil && (status.LastSuccessfulTime == nil || status.LastSuccessfulTime.Before(end)) {
			status.LastSuccessfulTime = end
		}
	}
	return events
}

// expired returns the finished Jobs beyond the history limits.
func expired(cronJob *batchv1.CronJob, jobs []*batchv1.Job) (old []*batchv1.Job) {
	room := map[batchv1.JobConditionType]int32{
		batchv1.JobComplete: ptr.Deref(cronJob.Spec.SuccessfulJobsHistoryLimit, math.MaxInt32),
		batchv1.JobFailed:   ptr.Deref(cronJob.Spec.FailedJobsHistoryLimit, math.MaxInt32),
	}
	slices.SortStableFunc(jobs, func(a, b *batchv1.Job) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	for _, j := range slices.Backward(jobs) {
		if outcome := job.Outcome(j); outcome != nil && j.DeletionTimestamp == nil {
			room[outcome.Type]--
			if room[outcome.Type] < 0 {
				old = append(old, j)
			}
		}
	}
	return old
}
