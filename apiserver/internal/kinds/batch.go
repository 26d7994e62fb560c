package kinds

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/defaults"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/validate"
)

// Jobs declares the Job.
var Jobs = resource.Declare(resource.Spec[*batchv1.Job]{
	Names:          in("all", namespaced(batchv1.SchemeGroupVersion, "Job", "jobs")),
	Rules:          resource.Rules{OrphanByDefault: true},
	Default:        defaults.Job,
	Trim:           func(o *batchv1.Job) { defaults.TrimTemplate(&o.Spec.Template) },
	PrepareCreate:  selectOwnPods,
	Validate:       validate.Job,
	ValidateUpdate: validate.JobUpdate,
	Warnings:       validate.NewJobWarnings,
	UpdateWarnings: whenChanged(validate.JobWarnings),
	Changed:        specChanged[*batchv1.Job],
	Status: &resource.Status[*batchv1.Job]{
		Validate: validate.JobStatus,
	},
	Fields: map[string]func(*batchv1.Job) string{
		"status.successful": func(o *batchv1.Job) string { return strconv.Itoa(int(o.Status.Succeeded)) },
	},
	Columns: workloadTable(
		func(o *batchv1.Job) *corev1.PodTemplateSpec { return &o.Spec.Template },
		func(o *batchv1.Job) *metav1.LabelSelector { return o.Spec.Selector },
		text("Status", jobStatus), text("Completions", jobCompletions), timed("Duration", jobDuration),
	),
})

// selectOwnPods labels the template with the Job's name and UID, and selects by the UID.
func selectOwnPods(job *batchv1.Job, _ time.Time) {
	if ptr.Deref(job.Spec.ManualSelector, false) {
		return
	}
	uid, template := string(job.UID), &job.Spec.Template
	inherits := reflect.ValueOf(job.Labels).UnsafePointer() == reflect.ValueOf(template.Labels).UnsafePointer()
	template.Labels = labels.Merge(labels.Set{
		batchv1.JobNameLabel: job.Name, "job-name": job.Name, batchv1.ControllerUidLabel: uid, "controller-uid": uid,
	}, template.Labels)
	if inherits {
		job.Labels = labels.Merge(template.Labels, nil)
	}
	if job.Spec.Selector == nil {
		job.Spec.Selector = &metav1.LabelSelector{}
	}
	job.Spec.Selector.MatchLabels = labels.Merge(labels.Set{batchv1.ControllerUidLabel: uid}, job.Spec.Selector.MatchLabels)
}

func jobStatus(job *batchv1.Job) string {
	first := func(kinds ...batchv1.JobConditionType) string {
		for _, kind := range kinds {
			if slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
				return c.Type == kind && c.Status == corev1.ConditionTrue
			}) {
				return string(kind)
			}
		}
		return ""
	}
	if ended := first(batchv1.JobComplete, batchv1.JobFailed); ended != "" {
		return ended
	}
	if job.DeletionTimestamp != nil {
		return "Terminating"
	}
	if state := first(batchv1.JobSuspended, batchv1.JobFailureTarget, batchv1.JobSuccessCriteriaMet); state != "" {
		return state
	}
	return "Running"
}

func jobCompletions(job *batchv1.Job) string {
	if parallelism := ptr.Deref(job.Spec.Parallelism, 0); job.Spec.Completions == nil && parallelism > 1 {
		return fmt.Sprintf("%d/1 of %d", job.Status.Succeeded, parallelism)
	}
	return ratio(job.Status.Succeeded, ptr.Deref(job.Spec.Completions, 1))
}

func jobDuration(job *batchv1.Job, now time.Time) string {
	if job.Status.StartTime == nil {
		return ""
	}
	return since(*job.Status.StartTime, ptr.Deref(job.Status.CompletionTime, metav1.NewTime(now)).Time)
}

// CronJobs declares the CronJob.
var CronJobs = resource.Declare(resource.Spec[*batchv1.CronJob]{
	Names:          in("all", namespaced(batchv1.SchemeGroupVersion, "CronJob", "cronjobs", "cj")),
	Default:        defaults.CronJob,
	Trim:           func(o *batchv1.CronJob) { defaults.TrimTemplate(&o.Spec.JobTemplate.Spec.Template) },
	Validate:       validate.CronJob,
	ValidateCreate: validate.NewCronJob,
	Warnings:       validate.NewCronJobWarnings,
	UpdateWarnings: whenChanged(validate.CronJobWarnings),
	Changed:        specChanged[*batchv1.CronJob],
	Status:         &resource.Status[*batchv1.CronJob]{},
	Columns: workloadTable(
		func(o *batchv1.CronJob) *corev1.PodTemplateSpec { return &o.Spec.JobTemplate.Spec.Template },
		func(o *batchv1.CronJob) *metav1.LabelSelector { return o.Spec.JobTemplate.Spec.Selector },
		text("Schedule", func(o *batchv1.CronJob) string { return o.Spec.Schedule }),
		text("Timezone", func(o *batchv1.CronJob) string { return optional(o.Spec.TimeZone, none) }),
		resource.Column[*batchv1.CronJob]{Name: "Suspend", Type: "boolean", Cell: func(o *batchv1.CronJob, _ time.Time) resource.Cell {
			if ptr.Deref(o.Spec.Suspend, false) {
				return "True"
			}
			return "False"
		}},
		number("Active", func(o *batchv1.CronJob) int { return len(o.Status.Active) }),
		timed("Last Schedule", func(o *batchv1.CronJob, now time.Time) string {
			if o.Status.LastScheduleTime == nil {
				return none
			}
			return since(*o.Status.LastScheduleTime, now)
		}),
	),
})
