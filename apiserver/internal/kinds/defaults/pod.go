package defaults

import (
	"reflect"
	"strings"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
)

// Pod fills in a pod, which gets more than a template does.
func Pod(pod *corev1.Pod) {
	spec := &pod.Spec
	PodSpec(spec)
	pointer(&spec.EnableServiceLinks, true)
	if *spec.TerminationGracePeriodSeconds < 0 {
		*spec.TerminationGracePeriodSeconds = 1
	}
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			c := &containers[i]
			for name, limit := range c.Resources.Limits {
				entry(&c.Resources.Requests, name, limit)
			}
			for j := 0; spec.HostNetwork && j < len(c.Ports); j++ {
				value(&c.Ports[j].HostPort, c.Ports[j].ContainerPort)
			}
		}
	}
	if spec.Resources != nil && len(spec.Resources.Limits)+len(spec.Resources.Requests) > 0 {
		podResources(pod)
	}
	podStatus(&pod.Status)
}

// podResources takes the pod's own limits of huge pages from its containers. If it has limits, it takes its
// requests from its containers too, or else from those limits.
func podResources(pod *corev1.Pod) {
	own := pod.Spec.Resources
	huge := func(name corev1.ResourceName) bool {
		return strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
	}
	for name, amount := range resourcehelper.AggregateContainerLimits(pod, resourcehelper.PodResourcesOptions{}) {
		if _, requested := own.Requests[name]; huge(name) && !requested {
			entry(&own.Limits, name, amount)
		}
	}
	if len(own.Limits) == 0 {
		return
	}
	for name, amount := range resourcehelper.AggregateContainerRequests(pod, resourcehelper.PodResourcesOptions{}) {
		if resourcehelper.IsSupportedPodLevelResource(name) && !huge(name) {
			entry(&own.Requests, name, amount)
		}
	}
	for name, amount := range own.Limits {
		if resourcehelper.IsSupportedPodLevelResource(name) {
			entry(&own.Requests, name, amount)
		}
	}
}

func podStatus(status *corev1.PodStatus) {
	// Where the two disagree the single address wins, as it is all that old clients write.
	if status.PodIP != "" && (len(status.PodIPs) == 0 || status.PodIPs[0].IP != status.PodIP) {
		status.PodIPs = []corev1.PodIP{{IP: status.PodIP}}
	} else if len(status.PodIPs) > 0 {
		status.PodIP = status.PodIPs[0].IP
	}
	status.ExtendedResourceClaimStatus = nil
	for _, statuses := range [][]corev1.ContainerStatus{status.InitContainerStatuses, status.ContainerStatuses, status.EphemeralContainerStatuses} {
		for i := range statuses {
			s := &statuses[i]
			s.AllocatedResourcesStatus = nil
			quantities(s.AllocatedResources)
			if s.Resources != nil {
				quantities(s.Resources.Requests, s.Resources.Limits)
			}
		}
	}
}

// PodSpec fills in the spec of a pod or of a template.
func PodSpec(spec *corev1.PodSpec) {
	value(&spec.RestartPolicy, corev1.RestartPolicyAlways)
	value(&spec.DNSPolicy, corev1.DNSClusterFirst)
	value(&spec.SchedulerName, corev1.DefaultSchedulerName)
	pointer(&spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	pointer(&spec.SecurityContext, corev1.PodSecurityContext{})
	value(&spec.ServiceAccountName, spec.DeprecatedServiceAccount)
	spec.DeprecatedServiceAccount = spec.ServiceAccountName

	quantities(spec.Overhead)
	if spec.Resources != nil {
		quantities(spec.Resources.Requests, spec.Resources.Limits)
	}
	for i := range spec.Volumes {
		volume(&spec.Volumes[i].VolumeSource)
	}
	for i := range spec.InitContainers {
		container(&spec.InitContainers[i])
	}
	for i := range spec.Containers {
		container(&spec.Containers[i])
	}
	for i := range spec.EphemeralContainers {
		container((*corev1.Container)(&spec.EphemeralContainers[i].EphemeralContainerCommon))
	}
}

func container(c *corev1.Container) {
	if c.ImagePullPolicy == "" {
		c.ImagePullPolicy = pullPolicy(c.Image)
	}
	value(&c.TerminationMessagePath, corev1.TerminationMessagePathDefault)
	value(&c.TerminationMessagePolicy, corev1.TerminationMessageReadFile)
	quantities(c.Resources.Requests, c.Resources.Limits)
	for i := range c.Ports {
		value(&c.Ports[i].Protocol, corev1.ProtocolTCP)
	}
	for _, env := range c.Env {
		if env.ValueFrom != nil {
			fieldRef(env.ValueFrom.FieldRef)
		}
	}
	probe(c.StartupProbe)
	probe(c.LivenessProbe)
	probe(c.ReadinessProbe)
	if c.Lifecycle != nil {
		for _, hook := range []*corev1.LifecycleHandler{c.Lifecycle.PostStart, c.Lifecycle.PreStop} {
			if hook != nil {
				httpGet(hook.HTTPGet)
			}
		}
	}
}

// pullPolicy is Always for a well-formed image whose tag is, or stands for, latest.
func pullPolicy(image string) corev1.PullPolicy {
	if named, err := reference.ParseNormalizedNamed(image); err == nil {
		if tagged, ok := reference.TagNameOnly(named).(reference.Tagged); ok && tagged.Tag() == "latest" {
			return corev1.PullAlways
		}
	}
	return corev1.PullIfNotPresent
}

func probe(p *corev1.Probe) {
	if p == nil {
		return
	}
	value(&p.TimeoutSeconds, 1)
	value(&p.PeriodSeconds, 10)
	value(&p.SuccessThreshold, 1)
	value(&p.FailureThreshold, 3)
	httpGet(p.HTTPGet)
	if p.GRPC != nil {
		pointer(&p.GRPC.Service, "")
	}
}

func httpGet(get *corev1.HTTPGetAction) {
	if get != nil {
		value(&get.Path, "/")
		value(&get.Scheme, corev1.URISchemeHTTP)
	}
}

func fieldRef(ref *corev1.ObjectFieldSelector) {
	if ref != nil {
		value(&ref.APIVersion, "v1")
	}
}

// AppArmorProfile returns the profile that one of the older annotations names, or nil.
func AppArmorProfile(annotation string) *corev1.AppArmorProfile {
	switch name, local := strings.CutPrefix(annotation, corev1.DeprecatedAppArmorBetaProfileNamePrefix); {
	case annotation == corev1.DeprecatedAppArmorBetaProfileNameUnconfined:
		return &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeUnconfined}
	case annotation == corev1.DeprecatedAppArmorBetaProfileRuntimeDefault:
		return &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeRuntimeDefault}
	case local && name != "" && name == strings.TrimSpace(name):
		return &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeLocalhost, LocalhostProfile: &name}
	}
	return nil
}

// AppArmorFields gives a new pod's containers the profiles that its annotations name.
func AppArmorFields(pod *corev1.Pod) {
	if len(pod.Annotations) == 0 || pod.Spec.OS != nil && pod.Spec.OS.Name == corev1.Windows {
		return
	}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			c := &containers[i]
			profile := AppArmorProfile(pod.Annotations[corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix+c.Name])
			if profile != nil && !reflect.DeepEqual(profile, pod.Spec.SecurityContext.AppArmorProfile) {
				pointer(&c.SecurityContext, corev1.SecurityContext{})
				value(&c.SecurityContext.AppArmorProfile, profile)
			}
		}
	}
}
