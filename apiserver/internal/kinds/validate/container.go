package validate

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/model/podstate"
)

func (r *report) containers(at *field.Path, spec *corev1.PodSpec, volumes seen[string]) {
	if len(spec.Containers) == 0 {
		r.required(at.Child("containers"), "")
	}
	names, hostPorts := seen[string]{}, seen[string]{}
	for i := range spec.Containers {
		c, at := &spec.Containers[i], at.Child("containers").Index(i)
		r.container(at, c, spec, volumes)
		unique(r, at.Child("name"), names, c.Name)
		r.probesAndHooks(at, c, spec)
		for j, port := range c.Ports {
			if port.HostPort != 0 {
				unique(r, at.Child("ports").Index(j).Child("hostPort"), hostPorts, fmt.Sprintf("%s/%s/%d", port.Protocol, port.HostIP, port.HostPort))
			}
			if spec.HostNetwork && port.HostPort != 0 && port.HostPort != port.ContainerPort {
				r.invalid(at.Child("ports").Index(j).Child("hostPort"), port.HostPort, "must match `containerPort` when `hostNetwork` is true")
			}
		}
	}
	for i := range spec.InitContainers {
		c, at := &spec.InitContainers[i], at.Child("initContainers").Index(i)
		r.container(at, c, spec, volumes)
		unique(r, at.Child("name"), names, c.Name)
		oneOfIfSet(r, at.Child("restartPolicy"), c.RestartPolicy, corev1.ContainerRestartPolicyAlways)
		if podstate.Sidecar(c) {
			r.probesAndHooks(at, c, spec)
		} else {
			r.noProbesOrHooks(at, c, "may not be set for init containers without restartPolicy=Always")
		}
	}
	for i := range spec.EphemeralContainers {
		r.ephemeral(at.Child("ephemeralContainers").Index(i), &spec.EphemeralContainers[i], spec, volumes, names)
	}
}

func (r *report) ephemeral(at *field.Path, ephemeral *corev1.EphemeralContainer, spec *corev1.PodSpec, volumes, names seen[string]) {
	const detail = "cannot be set for an Ephemeral Container"
	c := (*corev1.Container)(&ephemeral.EphemeralContainerCommon)
	r.container(at, c, spec, volumes)
	if _, ok := names[ephemeral.TargetContainerName]; !ok && ephemeral.TargetContainerName != "" {
		r.add(field.NotFound(at.Child("targetContainerName"), ephemeral.TargetContainerName))
	}
	unique(r, at.Child("name"), names, c.Name)
	r.noProbesOrHooks(at, c, detail)
	if len(c.Ports) > 0 {
		r.forbidden(at.Child("ports"), detail)
	}
	if len(c.Resources.Requests)+len(c.Resources.Limits) > 0 {
		r.forbidden(at.Child("resources"), detail)
	}
}

func (r *report) container(at *field.Path, c *corev1.Container, spec *corev1.PodSpec, volumes seen[string]) {
	r.need(at.Child("name"), c.Name, dnsLabel)
	r.present(at.Child("image"), c.Image)
	oneOf(r, at.Child("imagePullPolicy"), c.ImagePullPolicy, corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever)
	oneOf(r, at.Child("terminationMessagePolicy"), c.TerminationMessagePolicy, corev1.TerminationMessageReadFile, corev1.TerminationMessageFallbackToLogsOnError)
	r.containerPorts(at.Child("ports"), c.Ports)
	r.environment(at, c)
	r.mounts(at, c, volumes)
	r.requirements(at.Child("resources"), &c.Resources)
	resizable := seen[corev1.ResourceName]{}
	for i, policy := range c.ResizePolicy {
		at := at.Child("resizePolicy")
		unique(r, at.Index(i), resizable, policy.ResourceName)
		needOneOf(r, at, policy.ResourceName, corev1.ResourceCPU, corev1.ResourceMemory)
		needOneOf(r, at, policy.RestartPolicy, corev1.NotRequired, corev1.RestartContainer)
		if spec.RestartPolicy == corev1.RestartPolicyNever && policy.RestartPolicy != corev1.NotRequired {
			r.invalid(at, policy.RestartPolicy, "must be 'NotRequired' when `restartPolicy` is 'Never'")
		}
	}
	if c.SecurityContext != nil {
		r.containerSecurity(at.Child("securityContext"), c.SecurityContext)
	}
}

func (r *report) containerPorts(at *field.Path, ports []corev1.ContainerPort) {
	names := seen[string]{}
	for i, port := range ports {
		at := at.Index(i)
		if port.Name != "" {
			r.may(at.Child("name"), port.Name, validation.IsValidPortName)
			unique(r, at.Child("name"), names, port.Name)
		}
		if port.ContainerPort == 0 {
			r.required(at.Child("containerPort"), "")
		} else {
			r.port(at.Child("containerPort"), port.ContainerPort)
		}
		if port.HostPort != 0 {
			r.port(at.Child("hostPort"), port.HostPort)
		}
		r.protocol(at.Child("protocol"), port.Protocol)
	}
}

func (r *report) protocol(at *field.Path, protocol corev1.Protocol) {
	oneOf(r, at, protocol, corev1.ProtocolSCTP, corev1.ProtocolTCP, corev1.ProtocolUDP)
}

func (r *report) environment(at *field.Path, c *corev1.Container) {
	for i, env := range c.Env {
		at := at.Child("env").Index(i)
		r.need(at.Child("name"), env.Name, validation.IsRelaxedEnvVarName)
		if env.ValueFrom != nil {
			r.valueFrom(at.Child("valueFrom"), env)
		}
	}
	for i, from := range c.EnvFrom {
		at := at.Child("envFrom")
		r.may(at.Index(i).Child("prefix"), from.Prefix, validation.IsRelaxedEnvVarName)
		if from.ConfigMapRef != nil {
			r.need(at.Index(i).Child("configMapRef", "name"), from.ConfigMapRef.Name, dnsName)
		}
		if from.SecretRef != nil {
			r.need(at.Index(i).Child("secretRef", "name"), from.SecretRef.Name, dnsName)
		}
		if given(from.ConfigMapRef != nil, from.SecretRef != nil) != 1 {
			r.invalid(at, "", "must specify one of: `configMapRef` or `secretRef`")
		}
	}
}

func (r *report) valueFrom(at *field.Path, env corev1.EnvVar) {
	from := env.ValueFrom
	key := func(source, name, key string) {
		r.each(at.Child(source, "name"), name, dnsName(name))
		r.need(at.Child(source, "key"), key, validation.IsConfigMapKey)
	}
	if from.FieldRef != nil {
		r.fieldRef(at.Child("fieldRef"), from.FieldRef, "metadata.name", "metadata.namespace", "metadata.uid", "spec.nodeName",
			"spec.serviceAccountName", "status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs")
	}
	if from.ResourceFieldRef != nil {
		r.resourceFieldRef(at.Child("resourceFieldRef"), from.ResourceFieldRef)
	}
	if ref := from.ConfigMapKeyRef; ref != nil {
		key("configMapKeyRef", ref.Name, ref.Key)
	}
	if ref := from.SecretKeyRef; ref != nil {
		key("secretKeyRef", ref.Name, ref.Key)
	}
	switch sources := given(from.FieldRef != nil, from.ResourceFieldRef != nil, from.ConfigMapKeyRef != nil, from.SecretKeyRef != nil); {
	case sources == 0:
		r.invalid(at, "", "must specify one of: `fieldRef`, `resourceFieldRef`, `configMapKeyRef` or `secretKeyRef`")
	case env.Value != "":
		r.invalid(at, "", "may not be specified when `value` is not empty")
	case sources > 1:
		r.invalid(at, "", "may not have more than one field specified at a time")
	}
}

func (r *report) fieldRef(at *field.Path, ref *corev1.ObjectFieldSelector, allowed ...string) {
	path := ref.FieldPath
	if slices.Contains(allowed, path) || !r.present(at.Child("fieldPath"), path) {
		return
	}
	if base, key, ok := strings.Cut(strings.TrimSuffix(path, "']"), "['"); ok && (base == "metadata.labels" || base == "metadata.annotations") {
		r.each(at, key, validation.IsQualifiedName(strings.ToLower(key)))
		return
	}
	switch path {
	case "metadata.labels", "metadata.annotations", "spec.nodeName", "spec.restartPolicy", "spec.schedulerName",
		"spec.serviceAccountName", "status.phase", "status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs":
		oneOf(r, at.Child("fieldPath"), path, allowed...)
	default:
		r.invalid(at.Child("fieldPath"), path, "error converting fieldPath: field label not supported: "+path)
	}
}

func (r *report) resourceFieldRef(at *field.Path, ref *corev1.ResourceFieldSelector) {
	if !strings.Contains(ref.Resource, "."+corev1.ResourceHugePagesPrefix) {
		needOneOf(r, at.Child("resource"), ref.Resource,
			"limits.cpu", "limits.ephemeral-storage", "limits.memory", "requests.cpu", "requests.ephemeral-storage", "requests.memory")
	}
}

func (r *report) mounts(at *field.Path, c *corev1.Container, volumes seen[string]) {
	paths := seen[string]{}
	use := func(at *field.Path, volume, pathField, path string) {
		r.present(at.Child("name"), volume)
		if _, ok := volumes[volume]; !ok {
			r.add(field.NotFound(at.Child("name"), volume))
		}
		r.present(at.Child(pathField), path)
		if paths.again(path) {
			r.invalid(at.Child(pathField), path, "must be unique")
		}
	}
	for i, mount := range c.VolumeMounts {
		at := at.Child("volumeMounts")
		use(at.Index(i), mount.Name, "mountPath", mount.MountPath)
		r.relative(at.Child("subPath"), mount.SubPath)
		r.relative(at.Child("subPathExpr"), mount.SubPathExpr)
		if mount.SubPath != "" && mount.SubPathExpr != "" {
			r.invalid(at.Index(i).Child("subPathExpr"), mount.SubPathExpr, "subPathExpr and subPath are mutually exclusive")
		}
		oneOfIfSet(r, at.Child("mountPropagation"), mount.MountPropagation,
			corev1.MountPropagationBidirectional, corev1.MountPropagationHostToContainer, corev1.MountPropagationNone)
	}
	for i, device := range c.VolumeDevices {
		use(at.Child("volumeDevices").Index(i), device.Name, "devicePath", device.DevicePath)
	}
}

func (r *report) noProbesOrHooks(at *field.Path, c *corev1.Container, detail string) {
	for _, part := range []choice{
		{"lifecycle", c.Lifecycle != nil}, {"livenessProbe", c.LivenessProbe != nil},
		{"readinessProbe", c.ReadinessProbe != nil}, {"startupProbe", c.StartupProbe != nil},
	} {
		if part.set {
			r.forbidden(at.Child(part.name), detail)
		}
	}
}

func (r *report) probesAndHooks(at *field.Path, c *corev1.Container, spec *corev1.PodSpec) {
	r.probe(at, "livenessProbe", c.LivenessProbe)
	r.probe(at, "readinessProbe", c.ReadinessProbe)
	r.probe(at, "startupProbe", c.StartupProbe)
	hook := func(name string, h *corev1.LifecycleHandler) {
		if h != nil {
			r.handler(at.Child("lifecycle", name), corev1.ProbeHandler{Exec: h.Exec, HTTPGet: h.HTTPGet, TCPSocket: h.TCPSocket}, h.Sleep != nil)
		}
		if grace := ptr.Deref(spec.TerminationGracePeriodSeconds, 0); h != nil && h.Sleep != nil && (h.Sleep.Seconds < 0 || h.Sleep.Seconds > grace) {
			r.invalid(at.Child("lifecycle", name, "sleep"), h.Sleep.Seconds, fmt.Sprintf("must be non-negative and less than terminationGracePeriodSeconds (%d)", grace))
		}
	}
	if c.Lifecycle != nil {
		hook("postStart", c.Lifecycle.PostStart)
		hook("preStop", c.Lifecycle.PreStop)
	}
}

func (r *report) probe(at *field.Path, name string, probe *corev1.Probe) {
	if probe == nil {
		return
	}
	at = at.Child(name)
	r.handler(at, probe.ProbeHandler, false)
	nonNegative(r, at.Child("initialDelaySeconds"), probe.InitialDelaySeconds)
	nonNegative(r, at.Child("timeoutSeconds"), probe.TimeoutSeconds)
	nonNegative(r, at.Child("periodSeconds"), probe.PeriodSeconds)
	nonNegative(r, at.Child("successThreshold"), probe.SuccessThreshold)
	nonNegative(r, at.Child("failureThreshold"), probe.FailureThreshold)
	readiness := name == "readinessProbe"
	if !readiness && probe.SuccessThreshold != 1 {
		r.invalid(at.Child("successThreshold"), probe.SuccessThreshold, "must be 1")
	}
	if grace := probe.TerminationGracePeriodSeconds; grace != nil && (readiness || *grace <= 0) {
		r.invalid(at.Child("terminationGracePeriodSeconds"), *grace, "must be greater than 0, and not set for readinessProbes")
	}
}

// choice is one of several fields of which a single one may be set.
type choice struct {
	name string
	set  bool
}

// single returns the name of the first choice that is set, and reports the others.
func (r *report) single(at *field.Path, what string, choices ...choice) (chosen string) {
	for _, c := range choices {
		if c.set && chosen != "" {
			r.forbidden(at.Child(c.name), "may not specify more than 1 "+what+" type")
		} else if c.set {
			chosen = c.name
		}
	}
	if chosen == "" {
		r.required(at, "must specify a "+what+" type")
	}
	return chosen
}

func (r *report) handler(at *field.Path, h corev1.ProbeHandler, sleeps bool) {
	switch r.single(at, "handler", choice{"exec", h.Exec != nil}, choice{"httpGet", h.HTTPGet != nil},
		choice{"tcpSocket", h.TCPSocket != nil}, choice{"grpc", h.GRPC != nil}, choice{"sleep", sleeps}) {
	case "exec":
		if len(h.Exec.Command) == 0 {
			r.required(at.Child("exec", "command"), "")
		}
	case "httpGet":
		r.portOrName(at.Child("httpGet", "port"), h.HTTPGet.Port)
		oneOf(r, at.Child("httpGet", "scheme"), h.HTTPGet.Scheme, corev1.URISchemeHTTP, corev1.URISchemeHTTPS)
		for _, header := range h.HTTPGet.HTTPHeaders {
			r.each(at.Child("httpGet", "httpHeaders"), header.Name, validation.IsHTTPHeaderName(header.Name))
		}
	case "tcpSocket":
		r.portOrName(at.Child("tcpSocket", "port"), h.TCPSocket.Port)
	case "grpc":
		r.port(at.Child("grpc", "port"), h.GRPC.Port)
	}
}
