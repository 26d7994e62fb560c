package validate

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/diff"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/defaults"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/internal/model/podstate"
)

const podFieldsFixed = "pod updates may not change fields other than `spec.containers[*].image`," +
	"`spec.initContainers[*].image`,`spec.activeDeadlineSeconds`,`spec.tolerations` (only additions to existing tolerations)," +
	"`spec.terminationGracePeriodSeconds` (allow it to be set to 1 if it was previously negative)\n"

// PodUpdate allows only the few changes that a running pod can take.
func PodUpdate(pod, was *corev1.Pod) field.ErrorList {
	spec, old := &pod.Spec, &was.Spec
	var r report
	r.mirrorAnnotation(pod, was)
	if r.errs != nil || resource.SemanticEqual(spec, old) {
		return r.errs
	}
	for list, same := range map[string]bool{
		"containers": len(spec.Containers) == len(old.Containers), "initContainers": len(spec.InitContainers) == len(old.InitContainers),
	} {
		if !same {
			r.forbidden(specPath.Child(list), "pod updates may not add or remove containers")
		}
	}
	if r.errs != nil {
		return r.errs
	}
	if at := specPath.Child("activeDeadlineSeconds"); old.ActiveDeadlineSeconds != nil {
		if spec.ActiveDeadlineSeconds == nil {
			r.invalid(at, nil, "must not update from a positive integer to nil value")
		} else if *spec.ActiveDeadlineSeconds > *old.ActiveDeadlineSeconds {
			r.invalid(at, *spec.ActiveDeadlineSeconds, "must be less than or equal to previous value")
		}
	}
	if slices.ContainsFunc(old.Tolerations, func(had corev1.Toleration) bool {
		return !slices.ContainsFunc(spec.Tolerations, func(has corev1.Toleration) bool { return has.MatchToleration(&had) })
	}) {
		r.forbidden(specPath.Child("tolerations"), "existing toleration can not be modified except its tolerationSeconds")
	}
	for i, gate := range spec.SchedulingGates {
		if !slices.Contains(old.SchedulingGates, gate) {
			r.forbidden(specPath.Child("schedulingGates").Index(i).Child("name"), "only deletion is allowed, but found new scheduling gate '"+gate.Name+"'")
		}
	}

	rest := spec.DeepCopy()
	for i := range rest.Containers {
		rest.Containers[i].Image = old.Containers[i].Image
	}
	for i := range rest.InitContainers {
		rest.InitContainers[i].Image = old.InitContainers[i].Image
	}
	rest.ActiveDeadlineSeconds, rest.Tolerations, rest.SchedulingGates = old.ActiveDeadlineSeconds, old.Tolerations, old.SchedulingGates
	if len(old.SchedulingGates) > 0 {
		r.narrowedPlacement(rest, old)
	}
	if !resource.SemanticEqual(rest, old) {
		r.forbidden(specPath, podFieldsFixed+diff.Diff(old, rest))
	}
	return r.errs
}

// narrowedPlacement lets a gated pod's choice of nodes shrink, and then puts the old one back.
func (r *report) narrowedPlacement(spec, old *corev1.PodSpec) {
	for key, value := range old.NodeSelector {
		if now, ok := spec.NodeSelector[key]; !ok || now != value {
			r.invalid(specPath.Child("nodeSelector"), spec.NodeSelector, "only additions to spec.nodeSelector are allowed (no mutations or deletions)")
			break
		}
	}
	terms := func(s *corev1.PodSpec) []corev1.NodeSelectorTerm {
		nodes := ptr.Deref(ptr.Deref(s.Affinity, corev1.Affinity{}).NodeAffinity, corev1.NodeAffinity{})
		return ptr.Deref(nodes.RequiredDuringSchedulingIgnoredDuringExecution, corev1.NodeSelector{}).NodeSelectorTerms
	}
	extends := func(now, had []corev1.NodeSelectorRequirement) bool {
		return len(now) >= len(had) && resource.SemanticEqual(now[:len(had)], had)
	}
	if len(terms(old)) > 0 && !slices.EqualFunc(terms(spec), terms(old), func(now, had corev1.NodeSelectorTerm) bool {
		return extends(now.MatchExpressions, had.MatchExpressions) && extends(now.MatchFields, had.MatchFields)
	}) {
		r.invalid(specPath.Child("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms"),
			terms(spec), "only additions are allowed (no mutations or deletions)")
	}
	spec.NodeSelector = old.NodeSelector
	affinity := ptr.Deref(spec.Affinity, corev1.Affinity{})
	affinity.NodeAffinity = ptr.Deref(old.Affinity, corev1.Affinity{}).NodeAffinity
	spec.Affinity = &affinity
	if old.Affinity == nil && affinity == (corev1.Affinity{}) {
		spec.Affinity = nil
	}
}

// PodStatus checks a write to a pod's status.
func PodStatus(pod, old *corev1.Pod) field.ErrorList {
	var r report
	r.mirrorAnnotation(pod, old)
	status := &pod.Status
	if status.QOSClass != old.Status.QOSClass {
		immutable(&r, statusPath.Child("qosClass"), status.QOSClass, old.Status.QOSClass)
	}
	if status.NominatedNodeName != old.Status.NominatedNodeName {
		r.may(statusPath.Child("nominatedNodeName"), status.NominatedNodeName, dnsName)
	}
	if status.ObservedGeneration < 0 {
		r.invalid(statusPath.Child("observedGeneration"), status.ObservedGeneration, "must be a non-negative integer")
	}
	for i, address := range status.PodIPs {
		if complaints := ipAddress(address.IP); complaints != nil {
			r.each(statusPath.Child("podIPs").Index(i), address.IP, complaints)
		}
	}
	for _, had := range old.Status.ContainerStatuses {
		ended := had.State.Terminated
		if policy := old.Spec.RestartPolicy; ended == nil || policy == corev1.RestartPolicyAlways ||
			policy == corev1.RestartPolicyOnFailure && ended.ExitCode != 0 {
			continue
		}
		for i, has := range status.ContainerStatuses {
			if has.Name == had.Name && has.State.Terminated == nil {
				r.forbidden(statusPath.Child("containerStatuses").Index(i).Child("state"), "may not be transitioned to non-terminated state")
			}
		}
	}
	return r.errs
}

// EphemeralContainers allows new ephemeral containers, and no change to those that there are.
func EphemeralContainers(pod, old *corev1.Pod) field.ErrorList {
	r := report{Pod(pod)}
	for _, had := range old.Spec.EphemeralContainers {
		at := specPath.Child("ephemeralContainers")
		if i := slices.IndexFunc(pod.Spec.EphemeralContainers, func(c corev1.EphemeralContainer) bool { return c.Name == had.Name }); i < 0 {
			r.forbidden(at, `existing ephemeral containers "`+had.Name+`" may not be removed`)
		} else {
			frozen(&r, at, &pod.Spec.EphemeralContainers[i], &had, `existing ephemeral containers "`+had.Name+`" may not be changed`)
		}
	}
	return r.errs
}

// PodResize allows changes to the CPU and memory of containers that keep running.
func PodResize(pod, old *corev1.Pod) field.ErrorList {
	r := report{Pod(pod)}
	if old.Spec.Resources != nil {
		r.forbidden(specPath, "pods with pod-level resources cannot be resized")
		return r.errs
	}
	if defaults.QOSClass(&pod.Spec) != old.Status.QOSClass {
		r.invalid(specPath, old.Status.QOSClass, "Pod QOS Class may not change as a result of resizing")
	}
	r.resized("containers", pod.Spec.Containers, old.Spec.Containers)
	r.resized("initContainers", pod.Spec.InitContainers, old.Spec.InitContainers)
	return r.errs
}

func (r *report) resized(list string, containers, old []corev1.Container) {
	if !slices.EqualFunc(containers, old, func(a, b corev1.Container) bool { return a.Name == b.Name }) {
		r.forbidden(specPath.Child(list), "containers may not be added, removed, renamed or reordered on resize")
		return
	}
	others := func(resources corev1.ResourceList) corev1.ResourceList {
		rest := maps.Clone(resources)
		delete(rest, corev1.ResourceCPU)
		delete(rest, corev1.ResourceMemory)
		return rest
	}
	for i := range containers {
		has, had := &containers[i].Resources, &old[i].Resources
		if list == "initContainers" && !podstate.Sidecar(&old[i]) {
			frozen(r, specPath, has, had, "resources for non-sidecar init containers are immutable")
			continue
		}
		compare := func(part string, has, had corev1.ResourceList) {
			if len(has)-len(others(has)) < len(had)-len(others(had)) {
				r.forbidden(specPath.Child(list).Index(i).Child("resources", part), "resource "+part+" cannot be removed")
			}
		}
		compare("requests", has.Requests, had.Requests)
		compare("limits", has.Limits, had.Limits)
		frozen(r, specPath, [2]corev1.ResourceList{others(has.Requests), others(has.Limits)},
			[2]corev1.ResourceList{others(had.Requests), others(had.Limits)}, "only cpu and memory resources are mutable")
	}
}

// mirrorAnnotation keeps a pod from becoming a mirror pod, or ceasing to be one.
func (r *report) mirrorAnnotation(pod, old *corev1.Pod) {
	const key = corev1.MirrorPodAnnotationKey
	value, is := pod.Annotations[key]
	switch oldValue, was := old.Annotations[key]; {
	case was && (!is || value != oldValue):
		r.forbidden(annotationsPath.Key(key), "may not remove or update mirror pod annotation")
	case is && !was:
		r.forbidden(annotationsPath.Key(key), "may not add mirror pod annotation")
	}
}
