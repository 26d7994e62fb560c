// Package cronjob starts Jobs on a schedule, and keeps a few of those that have finished.
package cronjob

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/controllers/internal/job"
	"github.com/miniplane/miniplane/controllers/internal/ownership"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

const workers = 8

type controller struct {
	*runner.Runner
	cronJobs kube.CachedClient[*batchv1.CronJob]
	jobs     kube.CachedClient[*batchv1.Job]
}

// Register adds the controller.
func Register(r *runner.Runner) {
	c := &controller{Runner: r, cronJobs: runner.CachedClient(r, kube.CronJobs), jobs: runner.CachedClient(r, kube.Jobs)}
	queue := r.Queue(workers, c.reconcile)
	runner.Follow(queue, c.cronJobs)
	c.jobs.OnChange(func(old, current *batchv1.Job) {
		if old == nil || current == nil || job.Outcome(current) != nil {
			if key, ok := kube.CronJobs.ControllerOf(cmp.Or(current, old)); ok {
				queue.Add(key)
			}
		}
	})
}

func (c *controller) reconcile(ctx context.Context, key kube.Key) (again time.Duration, err error) {
	stored, ok := c.cronJobs.Get(key)
	if !ok || stored.DeletionTimestamp != nil {
		return 0, nil
	}
	cronJob := stored.DeepCopy()
	jobs := ownership.Controlled(c.jobs.Cache, cronJob)
	addUnrecorded(cronJob, jobs)
	events := dropFinished(cronJob, jobs)
	if !ptr.Deref(cronJob.Spec.Suspend, false) {
		again, err = c.start(ctx, cronJob)
	}
	if !equality.Semantic.DeepEqual(cronJob.Status, stored.Status) {
		if _, err := c.cronJobs.UpdateStatus(ctx, cronJob); err != nil {
			return again, err
		}
		for _, event := range events {
			c.Record(event)
		}
	}
	for _, old := range expired(cronJob, jobs) {
		err = errors.Join(err, c.remove(ctx, cronJob, old))
	}
	return again, err
}

func jobName(cronJob *batchv1.CronJob, due time.Time) string {
	return fmt.Sprintf("%s-%d", cronJob.Name, due.Unix()/60)
}

// start makes the Job that is due, if any, and returns the time until the next one is.
func (c *controller) start(ctx context.Context, cronJob *batchv1.CronJob) (again time.Duration, _ error) {
	about := runner.Reference(kube.CronJobs, cronJob)
	now := c.Clock.Now()
	schedule, reason, err := scheduleOf(cronJob)
	if err != nil {
		c.Warning(about, reason, err.Error())
		return 0, nil // only a change to the CronJob can help
	}
	t := timingOf(cronJob, schedule, now)
	if !t.next.IsZero() {
		again = t.next.Sub(now)
	}
	switch {
	case t.due.IsZero():
		return again, nil
	case t.late:
		c.Warning(about, "MissSchedule", "Missed scheduled time to start a job: "+t.due.UTC().Format(time.RFC1123Z))
		return again, nil
	case cronJob.Spec.ConcurrencyPolicy == batchv1.ForbidConcurrent && len(cronJob.Status.Active) > 0:
		c.Normal(about, "JobAlreadyActive", "Not starting job because prior execution is running and concurrency policy is Forbid")
		return again, nil
	case t.tooManyMissed:
		c.Warning(about, "TooManyMissedTimes", "too many missed start times. Set or decrease .spec.startingDeadlineSeconds or check clock skew")
	}
	if cronJob.Spec.ConcurrencyPolicy == batchv1.ReplaceConcurrent {
		for _, ref := range cronJob.Status.Active {
			if running, ok := c.jobs.Get(kube.Key{Namespace: ref.Namespace, Name: ref.Name}); ok {
				if err := c.remove(ctx, cronJob, running); err != nil {
					return again, err
				}
			}
		}
		cronJob.Status.Active = nil
	}
	return again, c.create(ctx, cronJob, t.due)
}

func (c *controller) create(ctx context.Context, cronJob *batchv1.CronJob, due time.Time) error {
	about := runner.Reference(kube.CronJobs, cronJob)
	zone, err := zoneOf(cronJob)
	if err != nil {
		return err
	}
	template := cronJob.Spec.JobTemplate
	wanted := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: cronJob.Namespace, Name: jobName(cronJob, due), Labels: template.Labels,
			Annotations:     labels.Merge(template.Annotations, labels.Set{batchv1.CronJobScheduledTimestampAnnotation: due.In(zone).Format(time.RFC3339)}),
			OwnerReferences: []metav1.OwnerReference{kube.CronJobs.ControllerRef(cronJob)},
		},
		Spec: template.Spec,
	}
	// Starts within one minute, as of "@every 30s", have one name and share their Job.
	started, ok := c.jobs.Get(kube.KeyOf(wanted))
	if !ok || !metav1.IsControlledBy(started, cronJob) {
		var err error
		started, err = c.jobs.Create(ctx, wanted)
		if err != nil {
			if !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
				c.Warning(about, "FailedCreate", fmt.Sprintf("Error creating job: %v", err))
			}
			return err
		}
		c.Normal(about, "SuccessfulCreate", "Created job "+started.Name)
	}
	addActive(cronJob, started, due)
	return nil
}

func (c *controller) remove(ctx context.Context, cronJob *batchv1.CronJob, old *batchv1.Job) error {
	about := runner.Reference(kube.CronJobs, cronJob)
	if err := c.jobs.Delete(ctx, old, metav1.DeleteOptions{}); err != nil {
		c.Warning(about, "FailedDelete", fmt.Sprintf("Deleted job: %v", err))
		return err
	}
	c.Normal(about, "SuccessfulDelete", "Deleted job "+old.Name)
	return nil
}
