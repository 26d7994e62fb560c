package validate

import (
	"encoding/json"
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
	r.podSpec(specPath, &pod.Spec, pod.Name)
	if _, static := pod.Annotations[corev1.MirrorPodAnnotationKey]; static && len(pod.Spec.ResourceClaims) > 0 {
		r.forbidden(field.NewPath(""), "static pods do not support resource claims")
	}
	for c, at := range containersOf(&pod.Spec, specPath) {
		if strings.TrimSpace(c.Image) != c.Image {
			r.invalid(at.Child("image"), c.Image, "must not have leading or trailing whitespace")
		}
	}
	for i, volume := range pod.Spec.Volumes {
		for j, source := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
			if source.ServiceAccountToken != nil && pod.Spec.ServiceAccountName == "" {
				at := specPath.Child("volumes").Index(i).Child("projected", "sources").Index(j).Child("serviceAccountToken")
				r.forbidden(at, "must not be specified when serviceAccountName is not set")
			}
		}
	}
	return r.errs
}

// NewPod checks what only a later write may give a pod.
func NewPod(pod *corev1.Pod) field.ErrorList {
	var r report
	spec := &pod.Spec
	if len(spec.EphemeralContainers) > 0 {
		r.forbidden(specPath.Child("ephemeralContainers"), "cannot be set on create")
	}
	if spec.NodeName != "" && len(spec.SchedulingGates) > 0 {
		r.forbidden(specPath.Child("nodeName"), "cannot be set until all schedulingGates have been cleared")
	}
	r.profilesAgree(specPath, pod.Annotations, spec)
	return r.errs
}

// PodTemplate checks a PodTemplate.
func PodTemplate(o *corev1.PodTemplate) field.ErrorList {
	return check(func(r *report) { r.template(field.NewPath("template"), &o.Template) })
}

func (r *report) template(at *field.Path, template *corev1.PodTemplateSpec) {
	r.templateMetadata(at, template)
	r.podSpec(at.Child("spec"), &template.Spec, "")
	r.profilesAgree(at.Child("spec"), template.Annotations, &template.Spec)
	if len(template.Spec.EphemeralContainers) > 0 {
		r.forbidden(at.Child("spec", "ephemeralContainers"), "ephemeral containers not allowed in pod template")
	}
}

func (r *report) templateMetadata(at *field.Path, template *corev1.PodTemplateSpec) {
	r.labels(at.Child("labels"), template.Labels)
	r.add(apivalidation.ValidateAnnotations(template.Annotations, at.Child("annotations"))...)
	r.podAnnotations(at.Child("annotations"), template.Annotations, &template.Spec)
}

func (r *report) podAnnotations(at *field.Path, annotations map[string]string, spec *corev1.PodSpec) {
	if hash, mirror := annotations[corev1.MirrorPodAnnotationKey]; mirror && spec.NodeName == "" {
		r.invalid(at.Key(corev1.MirrorPodAnnotationKey), hash, "must set spec.nodeName if mirror pod annotation is set")
	}
	if text := annotations[corev1.TolerationsAnnotationKey]; text != "" {
		var tolerations []corev1.Toleration
		if err := json.Unmarshal([]byte(text), &tolerations); err != nil {
			r.invalid(at, corev1.TolerationsAnnotationKey, err.Error())
		} else {
			r.tolerations(at.Child(corev1.TolerationsAnnotationKey), tolerations)
		}
	}
	if cost, ok := annotations[corev1.PodDeletionCost]; ok {
		if _, err := strconv.ParseInt(cost, 10, 32); err != nil || cost[0] == '+' || cost[0] == '0' && cost != "0" {
			r.invalid(at.Key(corev1.PodDeletionCost), cost, "must be a 32bit integer")
		}
	}
	r.profileAnnotations(at, annotations, spec)
	r.add(behaviour.ValidatePod(annotations, spec, at)...)
}

// podSpec checks the spec of a pod of some name, or of a template.
func (r *report) podSpec(at *field.Path, spec *corev1.PodSpec, name string) {
	r.containers(at, spec, r.volumes(at.Child("volumes"), spec.Volumes, name))
	r.podClaims(at.Child("resourceClaims"), spec.ResourceClaims)
	oneOf(r, at.Child("restartPolicy"), spec.RestartPolicy, corev1.RestartPolicyAlways, corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever)
	r.dns(at, spec)
	r.scheduling(at, spec)
	r.podSecurity(at, spec)
	r.may(at.Child("serviceAccountName"), spec.ServiceAccountName, dnsName)
	r.may(at.Child("nodeName"), spec.NodeName, dnsName)
	r.may(at.Child("priorityClassName"), spec.PriorityClassName, dnsName)
	r.ifSet(at.Child("runtimeClassName"), spec.RuntimeClassName, dnsName)
	within(r, at.Child("activeDeadlineSeconds"), spec.ActiveDeadlineSeconds, 1, math.MaxInt32)
	for i, gate := range spec.ReadinessGates {
		r.each(at.Child("readinessGates").Index(i).Child("conditionType"), gate.ConditionType, validation.IsQualifiedName(string(gate.ConditionType)))
	}
	if spec.Overhead != nil {
		r.requirements(at.Child("overhead"), &corev1.ResourceRequirements{Limits: spec.Overhead}, nil, r.containerResource)
	}
	if spec.Resources != nil {
		r.podResources(at, spec)
	}
}

func (r *report) podClaims(at *field.Path, claims []corev1.PodResourceClaim) {
	names := seen[string]{}
	for i, claim := range claims {
		at := at.Index(i)
		if _, taken := names[claim.Name]; taken {
			r.add(field.Duplicate(at.Child("name"), claim.Name))
		} else if r.passes(func() { r.need(at.Child("name"), claim.Name, dnsLabel) }) {
			names.again(claim.Name)
		}
		switch given(claim.ResourceClaimName != nil, claim.ResourceClaimTemplateName != nil) {
		case 0:
			r.invalid(at, claim, "must specify one of: `resourceClaimName`, `resourceClaimTemplateName`")
		case 2:
			r.invalid(at, claim, "at most one of `resourceClaimName` or `resourceClaimTemplateName` may be specified")
		}
		r.ifSet(at.Child("resourceClaimName"), claim.ResourceClaimName, dnsName)
		r.ifSet(at.Child("resourceClaimTemplateName"), claim.ResourceClaimTemplateName, dnsName)
	}
}

func hasClaim(spec *corev1.PodSpec, name string) bool {
	return name != "" && slices.ContainsFunc(spec.ResourceClaims, func(claim corev1.PodResourceClaim) bool { return claim.Name == name })
}

func (r *report) dns(at *field.Path, spec *corev1.PodSpec) {
	oneOf(r, at.Child("dnsPolicy"), spec.DNSPolicy, corev1.DNSClusterFirstWithHostNet, corev1.DNSClusterFirst, corev1.DNSDefault, corev1.DNSNone)
	r.may(at.Child("hostname"), spec.Hostname, dnsLabel)
	r.may(at.Child("subdomain"), spec.Subdomain, dnsLabel)
	for i, alias := range spec.HostAliases {
		at := at.Child("hostAliases").Index(i)
		r.ip(at.Child("ip"), alias.IP)
		for j, name := range alias.Hostnames {
			r.each(at.Child("hostnames").Index(j), name, dnsName(name))
		}
	}
	switch config, at := spec.DNSConfig, at.Child("dnsConfig"); {
	case spec.DNSPolicy == corev1.DNSNone && config == nil:
		r.required(at, "must provide `dnsConfig` when `dnsPolicy` is None")
	case spec.DNSPolicy == corev1.DNSNone && len(config.Nameservers) == 0:
		r.required(at.Child("nameservers"), "must provide at least one DNS nameserver when `dnsPolicy` is None")
	case config != nil:
		r.dnsConfig(at, config)
	}
}

func (r *report) dnsConfig(at *field.Path, config *corev1.PodDNSConfig) {
	if len(config.Nameservers) > 3 {
		r.invalid(at.Child("nameservers"), config.Nameservers, "must not have more than 3 nameservers")
	}
	for i, server := range config.Nameservers {
		r.ip(at.Child("nameservers").Index(i), server)
	}
	if len(config.Searches) > 32 {
		r.invalid(at.Child("searches"), config.Searches, "must not have more than 32 search paths")
	}
	if len(strings.Join(config.Searches, " ")) > 2048 {
		r.invalid(at.Child("searches"), config.Searches, "must not have more than 2048 characters (including spaces) in the search list")
	}
	for i, search := range config.Searches {
		if name := strings.TrimSuffix(search, "."); search != "." {
			r.each(at.Child("searches").Index(i), name, validation.IsDNS1123SubdomainWithUnderscore(name))
		}
	}
	for i, option := range config.Options {
		if option.Name == "" {
			r.required(at.Child("options").Index(i), "must not be empty")
		}
	}
}
