package validate

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/model/behaviour"
)

// Pod checks a pod.
func Pod(pod *corev1.Pod) field.ErrorList {
	var r report
	r.podAnnotations(annotationsPath, pod.Annotations, &pod.Spec)
	r.podSpec(specPath, &pod.Spec)
	trimmed := func(list string, containers []corev1.Container) {
		for i := range containers {
			if image := containers[i].Image; strings.TrimSpace(image) != image {
				r.invalid(specPath.Child(list).Index(i).Child("image"), image, "must not have leading or trailing whitespace")
			}
		}
	}
	trimmed("containers", pod.Spec.Containers)
	trimmed("initContainers", pod.Spec.InitContainers)
	if pod.ResourceVersion == "" {
		r.newPod(&pod.Spec)
		if hash, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]; mirror && pod.Spec.NodeName == "" {
			r.invalid(annotationsPath.Key(corev1.MirrorPodAnnotationKey), hash, "must set spec.nodeName if mirror pod annotation is set")
		}
	}
	return r.errs
}

func (r *report) newPod(spec *corev1.PodSpec) {
	if len(spec.EphemeralContainers) > 0 {
		r.forbidden(specPath.Child("ephemeralContainers"), "cannot be set on create; use the ephemeralcontainers updates instead")
	}
	if spec.NodeName != "" && len(spec.SchedulingGates) > 0 {
		r.forbidden(specPath.Child("nodeName"), "cannot be set until all schedulingGates have been cleared")
	}
	for i, volume := range spec.Volumes {
		for j, source := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
			if source.ServiceAccountToken != nil && spec.ServiceAccountName == "" {
				at := specPath.Child("volumes").Index(i).Child("projected", "sources").Index(j).Child("serviceAccountToken")
				r.forbidden(at, "must not be specified when serviceAccountName is not set")
			}
		}
	}
}

// PodWarnings points out what is allowed in a pod, but likely a mistake.
func PodWarnings(pod *corev1.Pod) (warnings []string) {
	for i := range pod.Spec.Containers {
		c := &pod.Spec.Containers[i]
		names := seen[string]{}
		for j := range c.Env {
			if names.again(c.Env[j].Name) {
				warnings = append(warnings, fmt.Sprintf(
					"spec.containers[%d].env[%d]: hides previous definition of %q, which may be dropped when using apply", i, j, c.Env[j].Name))
			}
		}
		if memory, ok := c.Resources.Requests[corev1.ResourceMemory]; ok && memory.MilliValue()%1000 != 0 {
			warnings = append(warnings, fmt.Sprintf(
				"spec.containers[%d].resources.requests[memory]: fractional byte value %q is invalid, must be an integer", i, memory.String()))
		}
	}
	return warnings
}

// PodTemplate checks a PodTemplate.
func PodTemplate(o *corev1.PodTemplate) field.ErrorList {
	return check(func(r *report) { r.template(field.NewPath("template"), &o.Template) })
}

func (r *report) template(at *field.Path, template *corev1.PodTemplateSpec) {
	r.labels(at.Child("labels"), template.Labels)
	r.add(apivalidation.ValidateAnnotations(template.Annotations, at.Child("annotations"))...)
	r.podAnnotations(at.Child("annotations"), template.Annotations, &template.Spec)
	r.podSpec(at.Child("spec"), &template.Spec)
	if len(template.Spec.EphemeralContainers) > 0 {
		r.forbidden(at.Child("spec", "ephemeralContainers"), "ephemeral containers not allowed in pod template")
	}
}

func (r *report) podAnnotations(at *field.Path, annotations map[string]string, spec *corev1.PodSpec) {
	if cost, ok := annotations[corev1.PodDeletionCost]; ok {
		if _, err := strconv.ParseInt(cost, 10, 32); err != nil {
			r.invalid(at.Key(corev1.PodDeletionCost), cost, "must be a 32bit integer")
		}
	}
	r.add(behaviour.ValidatePod(annotations, spec, at)...)
}

func (r *report) podSpec(at *field.Path, spec *corev1.PodSpec) {
	r.containers(at, spec, r.volumes(at.Child("volumes"), spec.Volumes))
	oneOf(r, at.Child("restartPolicy"), spec.RestartPolicy, corev1.RestartPolicyAlways, corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever)
	r.dns(at, spec)
	r.scheduling(at, spec)
	r.podSecurity(at.Child("securityContext"), spec.SecurityContext)
	r.may(at.Child("serviceAccountName"), spec.ServiceAccountName, dnsName)
	r.may(at.Child("nodeName"), spec.NodeName, dnsName)
	r.may(at.Child("priorityClassName"), spec.PriorityClassName, dnsName)
	r.may(at.Child("runtimeClassName"), ptr.Deref(spec.RuntimeClassName, ""), dnsName)
	within(r, at.Child("activeDeadlineSeconds"), spec.ActiveDeadlineSeconds, 1, math.MaxInt32)
	for i, gate := range spec.ReadinessGates {
		r.each(at.Child("readinessGates").Index(i).Child("conditionType"), gate.ConditionType, validation.IsQualifiedName(string(gate.ConditionType)))
	}
	if spec.HostPID && ptr.Deref(spec.ShareProcessNamespace, false) {
		r.invalid(at.Child("shareProcessNamespace"), true, "ShareProcessNamespace and HostPID cannot both be enabled")
	}
	if spec.OS != nil {
		oneOf(r, at.Child("os"), spec.OS.Name, corev1.Linux, corev1.Windows)
	}
	if spec.Resources != nil {
		r.podResources(at.Child("resources"), spec)
	}
}

func (r *report) dns(at *field.Path, spec *corev1.PodSpec) {
	oneOf(r, at.Child("dnsPolicy"), spec.DNSPolicy, corev1.DNSClusterFirstWithHostNet, corev1.DNSClusterFirst, corev1.DNSDefault, corev1.DNSNone)
	r.may(at.Child("hostname"), spec.Hostname, dnsLabel)
	r.may(at.Child("subdomain"), spec.Subdomain, dnsLabel)
	for i, alias := range spec.HostAliases {
		at := at.Child("hostAliases").Index(i)
		r.each(at.Child("ip"), alias.IP, ipAddress(alias.IP))
		for j, name := range alias.Hostnames {
			r.each(at.Child("hostnames").Index(j), name, dnsName(name))
		}
	}
	config := spec.DNSConfig
	if config == nil {
		if spec.DNSPolicy == corev1.DNSNone {
			r.required(at.Child("dnsConfig"), "must provide `dnsConfig` when `dnsPolicy` is None")
		}
		return
	}
	servers := at.Child("dnsConfig", "nameservers")
	if spec.DNSPolicy == corev1.DNSNone && len(config.Nameservers) == 0 {
		r.required(servers, "must provide at least one DNS nameserver when `dnsPolicy` is None")
	}
	if len(config.Nameservers) > 3 {
		r.invalid(servers, config.Nameservers, "must not have more than 3 nameservers")
	}
	for i, server := range config.Nameservers {
		r.each(servers.Index(i), server, ipAddress(server))
	}
}

func (r *report) podSecurity(at *field.Path, security *corev1.PodSecurityContext) {
	if security == nil {
		return
	}
	within(r, at.Child("runAsUser"), security.RunAsUser, 0, math.MaxInt32)
	within(r, at.Child("runAsGroup"), security.RunAsGroup, 0, math.MaxInt32)
	within(r, at.Child("fsGroup"), security.FSGroup, 0, math.MaxInt32)
	oneOfIfSet(r, at.Child("fsGroupChangePolicy"), security.FSGroupChangePolicy, corev1.FSGroupChangeAlways, corev1.FSGroupChangeOnRootMismatch)
	r.seccomp(at.Child("seccompProfile"), security.SeccompProfile)
}

func (r *report) containerSecurity(at *field.Path, security *corev1.SecurityContext) {
	within(r, at.Child("runAsUser"), security.RunAsUser, 0, math.MaxInt32)
	within(r, at.Child("runAsGroup"), security.RunAsGroup, 0, math.MaxInt32)
	r.seccomp(at.Child("seccompProfile"), security.SeccompProfile)
	if ptr.Deref(security.AllowPrivilegeEscalation, true) {
		return
	}
	if ptr.Deref(security.Privileged, false) {
		r.invalid(at, security, "cannot set `allowPrivilegeEscalation` to false and `privileged` to true")
	}
	if security.Capabilities != nil && slices.Contains(security.Capabilities.Add, "CAP_SYS_ADMIN") {
		r.invalid(at, security, "cannot set `allowPrivilegeEscalation` to false and `capabilities.Add` CAP_SYS_ADMIN")
	}
}

func (r *report) seccomp(at *field.Path, profile *corev1.SeccompProfile) {
	if profile == nil {
		return
	}
	needOneOf(r, at.Child("type"), profile.Type, corev1.SeccompProfileTypeLocalhost, corev1.SeccompProfileTypeRuntimeDefault, corev1.SeccompProfileTypeUnconfined)
	if profile.Type == corev1.SeccompProfileTypeLocalhost && profile.LocalhostProfile == nil {
		r.required(at.Child("localhostProfile"), "must be set when seccomp type is Localhost")
	}
}
