package validate

import (
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // a CronJob's time zone must not depend on the host

	"github.com/robfig/cron/v3"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

const needsIndexed = "requires indexed completion mode"

func isIndexed(spec *batchv1.JobSpec) bool {
	return ptr.Deref(spec.CompletionMode, "") == batchv1.IndexedCompletion
}

// Job checks a Job.
func Job(job *batchv1.Job) field.ErrorList {
	var r report
	spec := &job.Spec
	r.jobSpec(specPath, spec)
	if spec.Selector == nil {
		r.required(selectorPath, "")
	}
	r.selector(selectorPath, spec.Selector)
	r.selects(specPath, spec.Selector, &spec.Template)
	if spec.Selector == nil || ptr.Deref(spec.ManualSelector, false) {
		return r.errs
	}
	uid := string(job.UID)
	generated := map[string]string{batchv1.JobNameLabel: job.Name, "job-name": job.Name, batchv1.ControllerUidLabel: uid, "controller-uid": uid}
	for key, value := range generated {
		if spec.Template.Labels[key] != value {
			r.invalid(templatePath.Child("metadata", "labels").Key(key), spec.Template.Labels, "must be '"+value+"'")
		}
	}
	if selector, err := metav1.LabelSelectorAsSelector(spec.Selector); err == nil && !selector.Matches(labels.Set(generated)) {
		r.invalid(selectorPath, spec.Selector, "`selector` not auto-generated")
	}
	return r.errs
}

func (r *report) jobSpec(at *field.Path, spec *batchv1.JobSpec) {
	nonNegativeIfSet(r, at.Child("parallelism"), spec.Parallelism)
	nonNegativeIfSet(r, at.Child("completions"), spec.Completions)
	nonNegativeIfSet(r, at.Child("activeDeadlineSeconds"), spec.ActiveDeadlineSeconds)
	nonNegativeIfSet(r, at.Child("backoffLimit"), spec.BackoffLimit)
	nonNegativeIfSet(r, at.Child("ttlSecondsAfterFinished"), spec.TTLSecondsAfterFinished)
	nonNegativeIfSet(r, at.Child("backoffLimitPerIndex"), spec.BackoffLimitPerIndex)
	nonNegativeIfSet(r, at.Child("maxFailedIndexes"), spec.MaxFailedIndexes)
	oneOfIfSet(r, at.Child("completionMode"), spec.CompletionMode, batchv1.NonIndexedCompletion, batchv1.IndexedCompletion)
	r.indexes(at, spec)
	if spec.ManagedBy != nil {
		r.add(validation.IsDomainPrefixedPath(at.Child("managedBy"), *spec.ManagedBy)...)
	}

	r.template(at.Child("template"), &spec.Template)
	restart, restartAt := spec.Template.Spec.RestartPolicy, at.Child("template", "spec", "restartPolicy")
	if restart == corev1.RestartPolicyAlways {
		r.required(restartAt, `valid values: "OnFailure", "Never"`)
	} else {
		oneOf(r, restartAt, restart, corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever)
	}
	if spec.PodFailurePolicy == nil {
		oneOfIfSet(r, at.Child("podReplacementPolicy"), spec.PodReplacementPolicy, batchv1.Failed, batchv1.TerminatingOrFailed)
		return
	}
	oneOfIfSet(r, at.Child("podReplacementPolicy"), spec.PodReplacementPolicy, batchv1.Failed)
	if restart == corev1.RestartPolicyOnFailure {
		r.invalid(restartAt, restart, `only "Never" is supported when podFailurePolicy is specified`)
	}
	for i, rule := range spec.PodFailurePolicy.Rules {
		r.failureRule(at.Child("podFailurePolicy", "rules").Index(i), rule, spec)
	}
}

func (r *report) indexes(at *field.Path, spec *batchv1.JobSpec) {
	if spec.MaxFailedIndexes != nil && spec.BackoffLimitPerIndex == nil {
		r.required(at.Child("backoffLimitPerIndex"), "when maxFailedIndexes is specified")
	}
	if !isIndexed(spec) {
		for _, part := range []choice{
			{"backoffLimitPerIndex", spec.BackoffLimitPerIndex != nil}, {"maxFailedIndexes", spec.MaxFailedIndexes != nil},
			{"successPolicy", spec.SuccessPolicy != nil},
		} {
			if part.set {
				r.invalid(at.Child(part.name), field.OmitValueType{}, needsIndexed)
			}
		}
		return
	}
	if spec.Completions == nil {
		r.required(at.Child("completions"), "when completion mode is Indexed")
		return
	}
	if ptr.Deref(spec.Parallelism, 0) > 100_000 {
		r.invalid(at.Child("parallelism"), *spec.Parallelism, "must be less than or equal to 100000 when completion mode is Indexed")
	}
	if ptr.Deref(spec.MaxFailedIndexes, *spec.Completions) > *spec.Completions {
		r.invalid(at.Child("maxFailedIndexes"), *spec.MaxFailedIndexes, "must be less than or equal to completions")
	}
	if spec.SuccessPolicy == nil {
		return
	}
	at = at.Child("successPolicy", "rules")
	if len(spec.SuccessPolicy.Rules) == 0 {
		r.required(at, "at least one rules must be specified when the successPolicy is specified")
	}
	for i, rule := range spec.SuccessPolicy.Rules {
		if rule.SucceededCount == nil && rule.SucceededIndexes == nil {
			r.required(at.Index(i), "at least one of succeededCount or succeededIndexes must be specified")
		}
		within(r, at.Index(i).Child("succeededCount"), rule.SucceededCount, 0, *spec.Completions)
		r.may(at.Index(i).Child("succeededIndexes"), ptr.Deref(rule.SucceededIndexes, ""), indexList(*spec.Completions))
	}
}

// indexList accepts rising indexes and ranges of them, such as 0,2-4, below a bound.
func indexList(bound int32) func(string) []string {
	return func(list string) []string {
		last := int32(-1)
		for interval := range strings.SplitSeq(list, ",") {
			ends := strings.Split(interval, "-")
			for _, end := range ends {
				var index int32
				if _, err := fmt.Sscanf(end+"\n", "%d\n", &index); err != nil || len(ends) > 2 || index <= last || index >= bound {
					return []string{fmt.Sprintf("error parsing succeededIndexes: %q must be rising indexes below %d", interval, bound)}
				}
				last = index
			}
		}
		return nil
	}
}

func (r *report) failureRule(at *field.Path, rule batchv1.PodFailurePolicyRule, spec *batchv1.JobSpec) {
	needOneOf(r, at.Child("action"), rule.Action, batchv1.PodFailurePolicyActionCount, batchv1.PodFailurePolicyActionFailIndex,
		batchv1.PodFailurePolicyActionFailJob, batchv1.PodFailurePolicyActionIgnore)
	if rule.Action == batchv1.PodFailurePolicyActionFailIndex && spec.BackoffLimitPerIndex == nil {
		r.invalid(at.Child("action"), rule.Action, "requires the backoffLimitPerIndex to be set")
	}
	if given(rule.OnExitCodes != nil, len(rule.OnPodConditions) > 0) != 1 {
		r.invalid(at, field.OmitValueType{}, "specifying one of OnExitCodes and OnPodConditions is required")
	}
	codes := rule.OnExitCodes
	if codes == nil {
		return
	}
	at = at.Child("onExitCodes")
	needOneOf(r, at.Child("operator"), codes.Operator, batchv1.PodFailurePolicyOnExitCodesOpIn, batchv1.PodFailurePolicyOnExitCodesOpNotIn)
	if name, pod := codes.ContainerName, &spec.Template.Spec; name != nil &&
		!slices.ContainsFunc(slices.Concat(pod.Containers, pod.InitContainers), func(c corev1.Container) bool { return c.Name == *name }) {
		r.invalid(at.Child("containerName"), *name, "must be one of the container or initContainer names in the pod template")
	}
	if len(codes.Values) == 0 || !slices.IsSorted(codes.Values) {
		r.invalid(at.Child("values"), codes.Values, "must be at least one value, in order")
	}
	if i := slices.Index(codes.Values, 0); i >= 0 && codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn {
		r.invalid(at.Child("values").Index(i), 0, "must not be 0 for the In operator")
	}
}

// JobUpdate keeps what a Job's pods are and how they are counted.
func JobUpdate(job, was *batchv1.Job) field.ErrorList {
	var r report
	spec, old := &job.Spec, &was.Spec
	if !isIndexed(spec) {
		immutable(&r, specPath.Child("completions"), spec.Completions, old.Completions)
	} else if !ptr.Equal(spec.Completions, old.Completions) && !ptr.Equal(spec.Completions, spec.Parallelism) {
		r.invalid(specPath.Child("completions"), spec.Completions, "can only be modified in tandem with spec.parallelism")
	}
	template := old.Template
	if ptr.Deref(old.Suspend, false) && was.Status.StartTime == nil {
		// Until it first starts, a queueing system may still decide where it runs.
		now := &spec.Template
		template.Labels, template.Annotations = now.Labels, now.Annotations
		template.Spec.NodeSelector, template.Spec.Affinity = now.Spec.NodeSelector, now.Spec.Affinity
		template.Spec.Tolerations, template.Spec.SchedulingGates = now.Spec.Tolerations, now.Spec.SchedulingGates
	}
	immutable(&r, templatePath, spec.Template, template)
	immutable(&r, selectorPath, spec.Selector, old.Selector)
	immutable(&r, specPath.Child("completionMode"), spec.CompletionMode, old.CompletionMode)
	immutable(&r, specPath.Child("podFailurePolicy"), spec.PodFailurePolicy, old.PodFailurePolicy)
	immutable(&r, specPath.Child("backoffLimitPerIndex"), spec.BackoffLimitPerIndex, old.BackoffLimitPerIndex)
	immutable(&r, specPath.Child("managedBy"), spec.ManagedBy, old.ManagedBy)
	immutable(&r, specPath.Child("successPolicy"), spec.SuccessPolicy, old.SuccessPolicy)
	return r.errs
}

// JobStatus checks a write to a Job's status.
func JobStatus(job, _ *batchv1.Job) field.ErrorList {
	s := &job.Status
	is := func(kind batchv1.JobConditionType) bool {
		return slices.ContainsFunc(s.Conditions, func(c batchv1.JobCondition) bool { return c.Type == kind && c.Status == corev1.ConditionTrue })
	}
	return check(func(r *report) {
		complete, failed := is(batchv1.JobComplete), is(batchv1.JobFailed)
		if complete && (failed || !is(batchv1.JobSuccessCriteriaMet)) || failed && !is(batchv1.JobFailureTarget) {
			r.invalid(statusPath.Child("conditions"), field.OmitValueType{}, "Complete=True needs SuccessCriteriaMet=True, Failed=True needs FailureTarget=True, and a Job can't be both")
		}
		if complete && s.CompletionTime == nil {
			r.required(statusPath.Child("completionTime"), "completionTime is required for Complete jobs")
		}
		if (complete || failed) && s.StartTime == nil && !ptr.Deref(job.Spec.Suspend, false) {
			r.required(statusPath.Child("startTime"), "startTime is required for finished job")
		}
		r.counts(tally{"active", s.Active}, tally{"succeeded", s.Succeeded}, tally{"failed", s.Failed},
			tally{"ready", ptr.Deref(s.Ready, 0)}, tally{"terminating", ptr.Deref(s.Terminating, 0)})
	})
}

// CronJob checks a CronJob.
func CronJob(job *batchv1.CronJob) field.ErrorList {
	var r report
	spec := &job.Spec
	if len(job.Name) > 52 {
		r.invalid(namePath, job.Name, "must be no more than 52 characters")
	}
	r.need(specPath.Child("schedule"), spec.Schedule, schedule)
	if zone := spec.TimeZone; zone != nil {
		if _, err := time.LoadLocation(*zone); err != nil || *zone == "" || strings.EqualFold(*zone, "Local") {
			r.invalid(specPath.Child("timeZone"), *zone, "unknown time zone "+*zone)
		}
	}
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

func schedule(text string) []string {
	if strings.Contains(text, "TZ") {
		return []string{"cannot use TZ or CRON_TZ in schedule, use timeZone field instead"}
	}
	if _, err := cron.ParseStandard(text); err != nil {
		return []string{err.Error()}
	}
	return nil
}
