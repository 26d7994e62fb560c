package validate

import (
	"fmt"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/defaults"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/internalform"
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
	r.annotationsUpdate(pod, was)
	if resource.SemanticEqual(spec, old) || !r.sameContainers("containers", spec.Containers, old.Containers) ||
		!r.sameContainers("initContainers", spec.InitContainers, old.InitContainers) || !r.deadlineUpdate(spec.ActiveDeadlineSeconds, old.ActiveDeadlineSeconds) {
		return r.errs
	}
	if slices.ContainsFunc(old.Tolerations, func(had corev1.Toleration) bool {
		return !slices.ContainsFunc(spec.Tolerations, func(has corev1.Toleration) bool { return has.MatchToleration(&had) })
	}) {
		r.forbidden(specPath.Child("tolerations"), "existing toleration can not be modified except its tolerationSeconds")
	}
	for i, gate := range spec.SchedulingGates {
		again := slices.Contains(spec.SchedulingGates[i+1:], gate)
		if !again && !slices.Contains(old.SchedulingGates, gate) {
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
		r.forbidden(specPath, podFieldsFixed+internalform.Diff(old, rest))
	}
	return r.errs
}

// sameContainers reports whether a list is as long as it was.
func (r *report) sameContainers(list string, containers, old []corev1.Container) bool {
	if len(containers) != len(old) {
		r.forbidden(specPath.Child(list), "pod updates may not add or remove containers")
	}
	return len(containers) == len(old)
}

// deadlineUpdate lets a deadline only come closer. It reports whether upstream would look further.
func (r *report) deadlineUpdate(seconds, old *int64) bool {
	at := specPath.Child("activeDeadlineSeconds")
	if seconds == nil {
		if old != nil {
			r.invalid(at, seconds, "must not update from a positive integer to nil value")
		}
		return true
	}
	return r.passes(func() {
		within(r, at, seconds, 0, math.MaxInt32)
		if old != nil && *seconds > *old && *seconds <= math.MaxInt32 {
			r.invalid(at, *seconds, "must be less than or equal to previous value")
		}
	})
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
	at := specPath.Child("affinity", "nodeAffinity", requiredTerms, "nodeSelectorTerms")
	for i, had := range terms(old) {
		if len(terms(spec)) != len(terms(old)) {
			r.invalid(at, terms(spec), "no additions/deletions to non-empty NodeSelectorTerms list are allowed")
			break
		}
		now, empty := terms(spec)[i], func(term corev1.NodeSelectorTerm) bool { return len(term.MatchExpressions)+len(term.MatchFields) == 0 }
		if !extends(now.MatchExpressions, had.MatchExpressions) || !extends(now.MatchFields, had.MatchFields) || empty(had) && !empty(now) {
			r.invalid(at.Index(i), now, "only additions are allowed (no mutations or deletions)")
		}
	}
	spec.NodeSelector = old.NodeSelector
	affinity := ptr.Deref(spec.Affinity, corev1.Affinity{})
	affinity.NodeAffinity = ptr.Deref(old.Affinity, corev1.Affinity{}).NodeAffinity
	spec.Affinity = &affinity
	if old.Affinity == nil && affinity == (corev1.Affinity{}) {
		spec.Affinity = nil
	}
}

// EphemeralContainers allows new ephemeral containers, and no change to those that there are.
func EphemeralContainers(pod, old *corev1.Pod) field.ErrorList {
	r := report{Pod(pod)}
	if _, static := pod.Annotations[corev1.MirrorPodAnnotationKey]; static {
		return field.ErrorList{field.Forbidden(field.NewPath(""), "static pods do not support ephemeral containers")}
	}
	for _, had := range old.Spec.EphemeralContainers {
		at := specPath.Child("ephemeralContainers")
		if i := slices.IndexFunc(pod.Spec.EphemeralContainers, func(c corev1.EphemeralContainer) bool { return c.Name == had.Name }); i < 0 {
			r.forbidden(at, fmt.Sprintf("existing ephemeral containers %q may not be removed\n", had.Name))
		} else if has := &pod.Spec.EphemeralContainers[i]; !resource.SemanticEqual(has, &had) {
			r.forbidden(at, fmt.Sprintf("existing ephemeral containers %q may not be changed\n%s", had.Name, internalform.Diff(&had, has)))
		}
	}
	return r.errs
}

// PodResize allows changes to the CPU and memory of containers that keep running.
func PodResize(pod, old *corev1.Pod) field.ErrorList {
	r := report{Pod(pod)}
	refuse := func(detail string) field.ErrorList {
		return field.ErrorList{field.Forbidden(field.NewPath(""), detail)}
	}
	_, static := old.Annotations[corev1.MirrorPodAnnotationKey]
	running := slices.IndexFunc(old.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.State.Running != nil })
	switch {
	case resourcehelper.IsPodLevelResourcesSet(old):
		return refuse("pods with pod-level resources cannot be resized")
	case static:
		return refuse("static pods cannot be resized")
	case old.Spec.OS != nil && old.Spec.OS.Name == corev1.Windows:
		return refuse("windows pods cannot be resized")
	case running >= 0 && old.Status.ContainerStatuses[running].Resources == nil:
		r.forbidden(specPath, "Pod running on node without support for resize")
	}
	if defaults.QOSClass(&pod.Spec) != old.Status.QOSClass {
		r.invalid(specPath, old.Status.QOSClass, "Pod QOS Class may not change as a result of resizing")
	}
	r.resized("containers", pod.Spec.Containers, old.Spec.Containers)
	r.resized("initContainers", pod.Spec.InitContainers, old.Spec.InitContainers)
	return r.errs
}

func (r *report) resized(list string, containers, old []corev1.Container) {
	if len(containers) != len(old) {
		r.forbidden(specPath.Child(list), list+" may not be added or removed on resize")
		return
	}
	others := func(resources corev1.ResourceList) corev1.ResourceList {
		rest := maps.Clone(resources)
		delete(rest, corev1.ResourceCPU)
		delete(rest, corev1.ResourceMemory)
		return rest
	}
	for i := range containers {
		has, had, at := &containers[i], &old[i], specPath.Child(list).Index(i)
		if has.Name != had.Name {
			r.forbidden(at.Child("name"), list+" may not be renamed or reordered on resize")
			continue
		}
		fixed := "only cpu and memory resources are mutable"
		if list == "initContainers" {
			if !podstate.Sidecar(had) {
				frozen(r, specPath, has, had, "resources for non-sidecar init containers are immutable")
				continue
			}
			fixed = "only cpu and memory resources for sidecar containers are mutable"
		}
		kept := func(part string, has, had corev1.ResourceList) {
			for name := range had {
				if _, ok := has[name]; !ok {
					r.forbidden(at.Child("resources", part), "resource "+part+" cannot be removed")
					return
				}
			}
		}
		kept("requests", has.Resources.Requests, had.Resources.Requests)
		kept("limits", has.Resources.Limits, had.Resources.Limits)
		// Upstream loses the claims as it compares, so a container that has some can't be resized.
		frozen(r, specPath,
			&corev1.Container{ResizePolicy: has.ResizePolicy, Resources: corev1.ResourceRequirements{Requests: others(has.Resources.Requests), Limits: others(has.Resources.Limits)}},
			&corev1.Container{ResizePolicy: had.ResizePolicy, Resources: corev1.ResourceRequirements{Requests: others(had.Resources.Requests), Limits: others(had.Resources.Limits), Claims: had.Resources.Claims}},
			fixed)
	}
}
