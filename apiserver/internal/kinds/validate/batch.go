package validate

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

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
	if completions := ptr.Deref(spec.Completions, 0); isIndexed(spec) && completions > 0 {
		if last := fmt.Sprintf("%s-%d", job.Name, completions-1); dnsLabel(last) != nil {
			r.invalid(namePath, job.Name, "will not able to create pod with invalid DNS label: "+last)
		}
	}
	if spec.Selector == nil || ptr.Deref(spec.ManualSelector, false) {
		return r.errs
	}
	uid := string(job.UID)
	generated := map[string]string{batchv1.JobNameLabel: job.Name, "job-name": job.Name, batchv1.ControllerUidLabel: uid, "controller-uid": uid}
	for key, value := range generated {
		if has, ok := spec.Template.Labels[key]; !ok {
			r.required(templatePath.Child("metadata", "labels").Key(key), "must be '"+value+"'")
		} else if has != value {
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
		r.tooLong(at.Child("managedBy"), *spec.ManagedBy, 63)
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
	r.tooMany(at.Child("podFailurePolicy", "rules"), len(spec.PodFailurePolicy.Rules), 20)
	for i, rule := range spec.PodFailurePolicy.Rules {
		r.failureRule(at.Child("podFailurePolicy", "rules").Index(i), rule, spec)
	}
}

func (r *report) indexes(at *field.Path, spec *batchv1.JobSpec) {
	if spec.MaxFailedIndexes != nil && spec.BackoffLimitPerIndex == nil {
		r.required(at.Child("backoffLimitPerIndex"), "when maxFailedIndexes is specified")
	}
	if !isIndexed(spec) {
		plain := ptr.Deref(spec.CompletionMode, batchv1.NonIndexedCompletion) == batchv1.NonIndexedCompletion
		if plain && spec.BackoffLimitPerIndex != nil {
			r.invalid(at.Child("backoffLimitPerIndex"), *spec.BackoffLimitPerIndex, needsIndexed)
		}
		if plain && spec.MaxFailedIndexes != nil {
			r.invalid(at.Child("maxFailedIndexes"), *spec.MaxFailedIndexes, needsIndexed)
		}
		if spec.SuccessPolicy != nil {
			r.invalid(at.Child("successPolicy"), *spec.SuccessPolicy, needsIndexed)
		}
		return
	}
	atMost := func(name string, n *int32, most int32, when string) {
		if ptr.Deref(n, 0) > most {
			r.invalid(at.Child(name), *n, fmt.Sprintf("must be less than or equal to %d%s", most, when))
		}
	}
	atMost("parallelism", spec.Parallelism, 100_000, " when completion mode is Indexed")
	atMost("maxFailedIndexes", spec.MaxFailedIndexes, 100_000, "")
	if spec.Completions == nil {
		r.required(at.Child("completions"), "when completion mode is Indexed")
		return
	}
	if ptr.Deref(spec.MaxFailedIndexes, *spec.Completions) > *spec.Completions {
		r.invalid(at.Child("maxFailedIndexes"), *spec.MaxFailedIndexes, "must be less than or equal to completions")
	}
	if *spec.Completions > 100_000 && spec.BackoffLimitPerIndex != nil {
		const when = " when completions are above 100000 and used with backoff limit per index"
		if spec.MaxFailedIndexes == nil {
			r.required(at.Child("maxFailedIndexes"), "must be specified when completions is above 100000")
		}
		atMost("parallelism", spec.Parallelism, 10_000, when)
		atMost("maxFailedIndexes", spec.MaxFailedIndexes, 10_000, when)
	}
	if spec.SuccessPolicy != nil {
		r.successRules(at.Child("successPolicy", "rules"), spec.SuccessPolicy.Rules, *spec.Completions)
	}
}

func (r *report) successRules(at *field.Path, rules []batchv1.SuccessPolicyRule, completions int32) {
	if len(rules) == 0 {
		r.required(at, "at least one rules must be specified when the successPolicy is specified")
	}
	r.tooMany(at, len(rules), 20)
	for i, rule := range rules {
		at := at.Index(i)
		if rule.SucceededCount == nil && rule.SucceededIndexes == nil {
			r.required(at, "at least one of succeededCount or succeededIndexes must be specified")
		}
		list := ptr.Deref(rule.SucceededIndexes, "")
		r.tooLong(at.Child("succeededIndexes"), list, 64<<10)
		listed, err := countIndexes(list, completions)
		if err != nil {
			r.invalid(at.Child("succeededIndexes"), list, "error parsing succeededIndexes: "+err.Error())
		}
		if count, at := rule.SucceededCount, at.Child("succeededCount"); count != nil {
			nonNegative(r, at, *count)
			r.each(at, *count, complain(*count > completions, fmt.Sprintf("must be less than or equal to %d (the number of specified completions)", completions)))
			r.each(at, *count, complain(rule.SucceededIndexes != nil && *count > listed,
				fmt.Sprintf("must be less than or equal to %d (the number of indexes in the specified succeededIndexes field)", listed)))
		}
	}
}

// countIndexes reads rising indexes and ranges of them, such as 0,2-4, which must be below a bound.
func countIndexes(list string, bound int32) (count int32, err error) {
	if list == "" {
		return 0, nil
	}
	last := int32(-1)
	for interval := range strings.SplitSeq(list, ",") {
		first, end, err := parseInterval(interval, bound)
		if err == nil && first <= last {
			err = fmt.Errorf("non-increasing order, previous: %d, current: %d", last, first)
		}
		if err != nil {
			return 0, err
		}
		count, last = count+end-first+1, end
	}
	return count, nil
}

func parseInterval(interval string, bound int32) (first, last int32, err error) {
	ends := strings.Split(interval, "-")
	if len(ends) > 2 {
		return 0, 0, fmt.Errorf("the fragment %q violates the requirement that an index interval can have at most two parts separated by '-'", interval)
	}
	for i, end := range ends {
		index, err := strconv.Atoi(end)
		switch {
		case err != nil:
			return 0, 0, fmt.Errorf("cannot convert string to integer for index: %q", end)
		case index >= int(bound):
			return 0, 0, fmt.Errorf("too large index: %q", end)
		case i == 0:
			first = int32(index)
		case int32(index) <= first:
			return 0, 0, fmt.Errorf("non-increasing order, previous: %d, current: %d", first, index)
		}
		last = int32(index)
	}
	return first, last, nil
}

func (r *report) failureRule(at *field.Path, rule batchv1.PodFailurePolicyRule, spec *batchv1.JobSpec) {
	listedOrOneOf(r, at.Child("action"), rule.Action, "Count", "FailIndex", "FailJob", "Ignore")
	if rule.Action == batchv1.PodFailurePolicyActionFailIndex && spec.BackoffLimitPerIndex == nil {
		r.invalid(at.Child("action"), rule.Action, "requires the backoffLimitPerIndex to be set")
	}
	switch given(rule.OnExitCodes != nil, len(rule.OnPodConditions) > 0) {
	case 0:
		r.invalid(at, field.OmitValueType{}, "specifying one of OnExitCodes and OnPodConditions is required")
	case 2:
		r.invalid(at, field.OmitValueType{}, "specifying both OnExitCodes and OnPodConditions is not supported")
	}
	r.tooMany(at.Child("onPodConditions"), len(rule.OnPodConditions), 20)
	for i, condition := range rule.OnPodConditions {
		at := at.Child("onPodConditions").Index(i)
		r.each(at.Child("type"), condition.Type, validation.IsQualifiedName(string(condition.Type)))
		oneOf(r, at.Child("status"), condition.Status, corev1.ConditionFalse, corev1.ConditionTrue, corev1.ConditionUnknown)
	}
	if rule.OnExitCodes != nil {
		r.exitCodes(at.Child("onExitCodes"), rule.OnExitCodes, &spec.Template.Spec)
	}
}

// listedOrOneOf is needOneOf, but lists the values for one that is missing too.
func listedOrOneOf[S ~string](r *report, at *field.Path, value S, allowed ...S) {
	if value == "" {
		r.required(at, fmt.Sprintf("valid values: %q", allowed))
	} else {
		oneOf(r, at, value, allowed...)
	}
}

func (r *report) exitCodes(at *field.Path, codes *batchv1.PodFailurePolicyOnExitCodesRequirement, pod *corev1.PodSpec) {
	listedOrOneOf(r, at.Child("operator"), codes.Operator, batchv1.PodFailurePolicyOnExitCodesOpIn, batchv1.PodFailurePolicyOnExitCodesOpNotIn)
	if name := codes.ContainerName; name != nil && !hasContainer(pod, *name) {
		r.invalid(at.Child("containerName"), *name, "must be one of the container or initContainer names in the pod template")
	}
	at = at.Child("values")
	r.each(at, codes.Values, complain(len(codes.Values) == 0, "at least one value is required"))
	r.tooMany(at, len(codes.Values), 255)
	r.each(at, codes.Values, complain(!slices.IsSorted(codes.Values), "must be ordered"))
	listed := seen[int32]{}
	for i, code := range codes.Values {
		r.each(at.Index(i), code, complain(code == 0 && codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn, "must not be 0 for the In operator"))
		unique(r, at.Index(i), listed, code)
	}
}

// JobUpdate keeps what a Job's pods are and how they are counted.
func JobUpdate(job, was *batchv1.Job) field.ErrorList {
	var r report
	spec, old := &job.Spec, &was.Spec
	if !isIndexed(spec) {
		immutable(&r, specPath.Child("completions"), spec.Completions, old.Completions)
	} else if spec.Completions != nil && !ptr.Equal(spec.Completions, old.Completions) && !ptr.Equal(spec.Completions, spec.Parallelism) {
		r.invalid(specPath.Child("completions"), spec.Completions, "can only be modified in tandem with spec.parallelism")
	}
	template := old.Template
	if ptr.Deref(old.Suspend, false) && was.Status.StartTime == nil {
		// Until it first starts, a queueing system may still decide where it runs.
		now := &spec.Template
		template.Labels, template.Annotations = now.Labels, now.Annotations
		template.Spec.NodeSelector = now.Spec.NodeSelector
		affinity := ptr.Deref(template.Spec.Affinity, corev1.Affinity{})
		affinity.NodeAffinity = ptr.Deref(now.Spec.Affinity, corev1.Affinity{}).NodeAffinity
		template.Spec.Affinity = &affinity
		if now.Spec.Affinity == nil && affinity == (corev1.Affinity{}) {
			template.Spec.Affinity = nil
		}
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

// JobWarnings points out what is allowed in a Job, but likely a mistake.
func JobWarnings(job *batchv1.Job) []string { return jobWarnings(&job.Spec, "spec") }

// NewJobWarnings looks at the name too.
func NewJobWarnings(job *batchv1.Job) []string {
	return append(WorkloadWarnings(job.Name, nil), JobWarnings(job)...)
}

func jobWarnings(spec *batchv1.JobSpec, path ...string) []string {
	w := warnings(TemplateWarnings(&spec.Template, append(path, "template")...))
	if isIndexed(spec) && ptr.Deref(spec.Completions, 0) > 100_000 && ptr.Deref(spec.Parallelism, 0) > 10_000 {
		w.add(field.NewPath(path[0], path[1:]...), "In Indexed Jobs with a number of completions higher than 10^5 and a parallelism higher than 10^4, "+
			"Kubernetes might not be able to track completedIndexes when a big number of indexes fail")
	}
	return w
}
