package validate

import (
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // a CronJob's time zone must not depend on the host

	"github.com/robfig/cron/v3"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// CronJob checks a CronJob.
func CronJob(job *batchv1.CronJob) field.ErrorList {
	var r report
	spec := &job.Spec
	r.need(specPath.Child("schedule"), spec.Schedule, schedule)
	r.ifSet(specPath.Child("timeZone"), spec.TimeZone, timeZone)
	oneOf(&r, specPath.Child("concurrencyPolicy"), spec.ConcurrencyPolicy, batchv1.AllowConcurrent, batchv1.ForbidConcurrent, batchv1.ReplaceConcurrent)
	nonNegativeIfSet(&r, specPath.Child("startingDeadlineSeconds"), spec.StartingDeadlineSeconds)
	nonNegativeIfSet(&r, specPath.Child("successfulJobsHistoryLimit"), spec.SuccessfulJobsHistoryLimit)
	nonNegativeIfSet(&r, specPath.Child("failedJobsHistoryLimit"), spec.FailedJobsHistoryLimit)
	at, template := specPath.Child("jobTemplate", "spec"), &spec.JobTemplate.Spec
	r.jobSpec(at, template)
	if template.Selector != nil {
		r.invalid(at.Child("selector"), template.Selector, "`selector` will be auto-generated")
	}
	if ptr.Deref(template.ManualSelector, false) {
		r.add(field.NotSupported(at.Child("manualSelector"), true, []string{"nil", "false"}))
	}
	return r.errs
}

// NewCronJob leaves room in the name for what its Jobs' names add.
func NewCronJob(job *batchv1.CronJob) field.ErrorList {
	return check(func(r *report) {
		r.each(namePath, job.Name, complain(len(job.Name) > 52, "must be no more than 52 characters"))
	})
}

func schedule(text string) (complaints []string) {
	complaints = complain(strings.Contains(text, "TZ"), "cannot use TZ or CRON_TZ in schedule, use timeZone field instead")
	if complaints != nil && !strings.Contains(text, " ") {
		return complaints // which the parser would panic on
	}
	if _, err := cron.ParseStandard(text); err != nil {
		complaints = append(complaints, err.Error())
	}
	return complaints
}

var isZonePart = pattern(`^[A-Za-z\.\-_0-9+]{1,14}$`)

func timeZone(zone string) []string {
	if zone == "" {
		return []string{"timeZone must be nil or non-empty string"}
	}
	for part := range strings.SplitSeq(zone, "/") {
		if part == "." || part == ".." || strings.HasPrefix(part, "-") || !isZonePart(part) {
			return []string{fmt.Sprintf("unknown time zone %s", zone)}
		}
	}
	complaints := complain(strings.EqualFold(zone, "Local"), "timeZone must be an explicit time zone as defined in https://www.iana.org/time-zones")
	if _, err := time.LoadLocation(zone); err != nil {
		complaints = append(complaints, err.Error())
	}
	return complaints
}

// CronJobWarnings points out what is allowed in a CronJob, but likely a mistake.
func CronJobWarnings(job *batchv1.CronJob) []string {
	return jobWarnings(&job.Spec.JobTemplate.Spec, "spec", "jobTemplate", "spec")
}

// NewCronJobWarnings looks at the name too.
func NewCronJobWarnings(job *batchv1.CronJob) []string {
	return append(WorkloadWarnings(job.Name, nil), CronJobWarnings(job)...)
}
