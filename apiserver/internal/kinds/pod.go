package kinds

import (
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/defaults"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/validate"
	"github.com/miniplane/miniplane/internal/model/podstate"
)

// Pods declares the Pod.
var Pods = resource.Declare(resource.Spec[*corev1.Pod]{
	Names:          in("all", namespaced(corev1.SchemeGroupVersion, "Pod", "pods", "po")),
	Rules:          resource.Rules{ReturnDeleted: true},
	Default:        defaults.Pod,
	Trim:           defaults.TrimPod,
	PrepareCreate:  preparePod,
	Validate:       validate.Pod,
	ValidateCreate: validate.NewPod,
	ValidateUpdate: validate.PodUpdate,
	EarlyWarnings:  validate.AppArmorWarnings,
	Warnings:       validate.PodWarnings,
	UpdateWarnings: noWarnings[*corev1.Pod],
	Changed:        func(o, old *corev1.Pod) bool { return !resource.SemanticEqual(&o.Spec, &old.Spec) },
	Grace:          podGrace,
	Status: &resource.Status[*corev1.Pod]{
		Copy: func(dst, src *corev1.Pod) { dst.Status = src.Status },
		Prepare: func(o, old *corev1.Pod, _ time.Time) {
			o.OwnerReferences = old.OwnerReferences
			if o.Status.QOSClass == "" {
				o.Status.QOSClass = old.Status.QOSClass
			}
		},
		Validate: validate.PodStatus,
		Warnings: validate.PodStatusWarnings,
	},
	Subresources: []resource.Subresource[*corev1.Pod]{{
		Name: "ephemeralcontainers",
		Copy: func(o, requested *corev1.Pod, _ time.Time) {
			o.Spec.EphemeralContainers = requested.Spec.EphemeralContainers
		},
		Validate: validate.EphemeralContainers,
	}, {
		Name: "resize",
		Copy: func(o, requested *corev1.Pod, _ time.Time) {
			o.Spec.Containers = resized(o.Spec.Containers, requested.Spec.Containers)
			o.Spec.InitContainers = resized(o.Spec.InitContainers, requested.Spec.InitContainers)
		},
		Validate: validate.PodResize,
	}},
	Fields: map[string]func(*corev1.Pod) string{
		"spec.nodeName":            func(o *corev1.Pod) string { return o.Spec.NodeName },
		"spec.restartPolicy":       func(o *corev1.Pod) string { return string(o.Spec.RestartPolicy) },
		"spec.schedulerName":       func(o *corev1.Pod) string { return o.Spec.SchedulerName },
		"spec.serviceAccountName":  func(o *corev1.Pod) string { return o.Spec.ServiceAccountName },
		"spec.hostNetwork":         func(o *corev1.Pod) string { return strconv.FormatBool(o.Spec.HostNetwork) },
		"status.phase":             func(o *corev1.Pod) string { return string(o.Status.Phase) },
		"status.podIP":             func(o *corev1.Pod) string { return o.Status.PodIP },
		"status.nominatedNodeName": func(o *corev1.Pod) string { return o.Status.NominatedNodeName },
	},
	Columns:       podColumns(),
	RowConditions: podRowConditions,
})

func preparePod(pod *corev1.Pod, now time.Time) {
	pod.Status = corev1.PodStatus{Phase: corev1.PodPending, QOSClass: defaults.QOSClass(&pod.Spec)}
	if len(pod.Spec.SchedulingGates) > 0 {
		pod.Status.Conditions = []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(now),
			Reason: corev1.PodReasonSchedulingGated, Message: "Scheduling is blocked due to non-empty scheduling gates",
		}}
	}
	defaults.AppArmorFields(pod)
	for _, spread := range pod.Spec.TopologySpreadConstraints {
		narrow(spread.LabelSelector, spread.MatchLabelKeys, metav1.LabelSelectorOpIn, pod.Labels)
	}
	if pod.Spec.Affinity == nil {
		return
	}
	for _, terms := range []*corev1.PodAffinity{pod.Spec.Affinity.PodAffinity, (*corev1.PodAffinity)(pod.Spec.Affinity.PodAntiAffinity)} {
		if terms == nil {
			continue
		}
		all := slices.Clone(terms.RequiredDuringSchedulingIgnoredDuringExecution)
		for _, weighted := range terms.PreferredDuringSchedulingIgnoredDuringExecution {
			all = append(all, weighted.PodAffinityTerm)
		}
		for _, term := range all {
			narrow(term.LabelSelector, term.MatchLabelKeys, metav1.LabelSelectorOpIn, pod.Labels)
			narrow(term.LabelSelector, term.MismatchLabelKeys, metav1.LabelSelectorOpNotIn, pod.Labels)
		}
	}
}

// narrow adds the pod's own values of some label keys to a selector.
func narrow(selector *metav1.LabelSelector, keys []string, operator metav1.LabelSelectorOperator, own map[string]string) {
	for _, key := range keys {
		if value, ok := own[key]; ok && selector != nil {
			selector.MatchExpressions = append(selector.MatchExpressions,
				metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: []string{value}})
		}
	}
}

func podGrace(pod *corev1.Pod, requested *int64) int64 {
	if pod.Spec.NodeName == "" || podstate.Terminal(pod) {
		return 0
	}
	seconds := ptr.Deref(requested, ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, 0))
	if seconds < 0 {
		return 1
	}
	return seconds
}

// resized gives containers the requested resources. Where the two lists name other containers it
// returns the requested ones, for validation to refuse.
func resized(containers, requested []corev1.Container) []corev1.Container {
	if !slices.EqualFunc(containers, requested, func(a, b corev1.Container) bool { return a.Name == b.Name }) {
		return requested
	}
	for i := range containers {
		containers[i].Resources, containers[i].ResizePolicy = requested[i].Resources, requested[i].ResizePolicy
	}
	return containers
}

// PodTemplates declares the PodTemplate.
var PodTemplates = resource.Declare(resource.Spec[*corev1.PodTemplate]{
	Names:    namespaced(corev1.SchemeGroupVersion, "PodTemplate", "podtemplates"),
	Rules:    resource.Rules{ReturnDeleted: true},
	Default:  func(o *corev1.PodTemplate) { defaults.PodSpec(&o.Template.Spec) },
	Trim:     func(o *corev1.PodTemplate) { defaults.TrimTemplate(&o.Template) },
	Validate: validate.PodTemplate,
	Warnings: func(o *corev1.PodTemplate) []string { return validate.TemplateWarnings(&o.Template, "template") },
	Changed:  func(o, old *corev1.PodTemplate) bool { return !resource.SemanticEqual(&o.Template, &old.Template) },
	Columns: append(named(containerColumns(func(o *corev1.PodTemplate) *corev1.PodTemplateSpec { return &o.Template })),
		text("Pod Labels", func(o *corev1.PodTemplate) string { return labels.FormatLabels(o.Template.Labels) })),
})
