package validate

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	netutils "k8s.io/utils/net"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/model/podstate"
)

// PodStatus checks a write to a pod's status.
func PodStatus(pod, old *corev1.Pod) field.ErrorList {
	var r report
	r.annotationsUpdate(pod, old)
	r.podAnnotations(annotationsPath, pod.Annotations, &pod.Spec)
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
	r.podConditions(status.Conditions)
	r.podAddresses(status)
	r.claimStatuses(pod)
	restarts := func(_ string, exitCode int32) bool {
		return old.Spec.RestartPolicy == corev1.RestartPolicyAlways || old.Spec.RestartPolicy == corev1.RestartPolicyOnFailure && exitCode != 0
	}
	r.containerStatuses("containerStatuses", pod, status.ContainerStatuses, old.Status.ContainerStatuses, restarts)
	r.containerStatuses("initContainerStatuses", pod, status.InitContainerStatuses, old.Status.InitContainerStatuses, func(name string, exitCode int32) bool {
		return restarts(name, exitCode) || slices.ContainsFunc(old.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == name && podstate.Sidecar(&c) })
	})
	r.containerStatuses("ephemeralContainerStatuses", pod, status.EphemeralContainerStatuses, old.Status.EphemeralContainerStatuses, func(string, int32) bool { return false })
	return r.errs
}

func (r *report) podConditions(conditions []corev1.PodCondition) {
	for i, condition := range conditions {
		if condition.ObservedGeneration < 0 {
			r.invalid(statusPath.Child("conditions").Index(i).Child("observedGeneration"), condition.ObservedGeneration, "must be a non-negative integer")
		}
		switch condition.Type {
		case corev1.PodScheduled, corev1.PodReady, corev1.PodInitialized, corev1.ContainersReady, corev1.PodReadyToStartContainers:
		default:
			r.each(statusPath.Child("conditions").Index(i).Child("Type"), condition.Type, validation.IsQualifiedName(string(condition.Type)))
		}
	}
}

func (r *report) podAddresses(status *corev1.PodStatus) {
	addresses := func(at *field.Path, shown any, texts []string) {
		for i, text := range texts {
			r.ip(at.Index(i), text)
		}
		if len(texts) < 2 {
			return
		}
		if dual, err := netutils.IsDualStackIPStrings(texts); err != nil {
			r.add(field.InternalError(at, fmt.Errorf("failed to check for dual stack with error:%w", err)))
		} else if dual && len(texts) == 2 {
			return
		}
		r.invalid(at, shown, "may specify no more than one IP for each IP family")
	}
	var own, host []string
	for _, address := range status.PodIPs {
		own = append(own, address.IP)
	}
	for _, address := range status.HostIPs {
		host = append(host, address.IP)
	}
	addresses(statusPath.Child("podIPs"), status.PodIPs, own)
	addresses(statusPath.Child("hostIPs"), status.HostIPs, host)
	if len(host) > 0 && host[0] != status.HostIP {
		r.invalid(statusPath.Child("hostIPs").Index(0).Child("ip"), host[0], "must be equal to `hostIP`")
	}
}

func (r *report) claimStatuses(pod *corev1.Pod) {
	names := seen[string]{}
	for i, status := range pod.Status.ResourceClaimStatuses {
		at := statusPath.Child("resourceClaimStatuses").Index(i)
		if !hasClaim(&pod.Spec, status.Name) {
			r.invalid(at.Child("name"), status.Name, "must match the name of an entry in `spec.resourceClaims`")
		}
		unique(r, at.Child("name"), names, status.Name)
		r.ifSet(at.Child("name"), status.ResourceClaimName, dnsName)
	}
}

// containerStatuses checks one list of them. A container that has ended stays so unless it restarts.
func (r *report) containerStatuses(list string, pod *corev1.Pod, statuses, old []corev1.ContainerStatus, restarts func(name string, exitCode int32) bool) {
	for i := range statuses {
		status := &statuses[i]
		if status.State.Terminated == nil && slices.ContainsFunc(old, func(had corev1.ContainerStatus) bool {
			return had.Name == status.Name && had.State.Terminated != nil && !restarts(had.Name, had.State.Terminated.ExitCode)
		}) {
			r.forbidden(statusPath.Child(list).Index(i).Child("state"), "may not be transitioned to non-terminated state")
		}
		if status.User == nil || status.User.Linux == nil {
			continue
		}
		user, at := status.User.Linux, statusPath.Child(list).Index(i).Child("user", "linux")
		if ptr.Deref(pod.Spec.OS, corev1.PodOS{}).Name == corev1.Windows {
			r.forbidden(at, "cannot be set for a windows pod")
			continue
		}
		r.id(at.Child("uid"), &user.UID)
		r.id(at.Child("gid"), &user.GID)
		for j := range user.SupplementalGroups {
			r.id(at.Child("supplementalGroups").Index(j), &user.SupplementalGroups[j])
		}
	}
}

// annotationsUpdate keeps the annotations that say what a pod is, and how it is confined.
func (r *report) annotationsUpdate(pod, old *corev1.Pod) {
	subject := func(key string) string {
		if key == corev1.MirrorPodAnnotationKey {
			return "mirror pod annotation"
		} else if strings.HasPrefix(key, appArmorKeyPrefix) {
			return "AppArmor annotations"
		}
		return ""
	}
	for key, had := range old.Annotations {
		if has, ok := pod.Annotations[key]; (!ok || has != had) && subject(key) != "" {
			r.forbidden(annotationsPath.Key(key), "may not remove or update "+subject(key))
		}
	}
	for key := range pod.Annotations {
		if _, had := old.Annotations[key]; !had && subject(key) != "" {
			r.forbidden(annotationsPath.Key(key), "may not add "+subject(key))
		}
	}
}
