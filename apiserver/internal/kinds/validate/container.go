package validate

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/model/podstate"
)

// containersOf yields the containers of all three lists, each with its path.
func containersOf(spec *corev1.PodSpec, at *field.Path) iter.Seq2[*corev1.Container, *field.Path] {
	return func(yield func(*corev1.Container, *field.Path) bool) {
		for i := range spec.InitContainers {
			if !yield(&spec.InitContainers[i], at.Child("initContainers").Index(i)) {
				return
			}
		}
		for i := range spec.Containers {
			if !yield(&spec.Containers[i], at.Child("containers").Index(i)) {
				return
			}
		}
		for i := range spec.EphemeralContainers {
			if !yield((*corev1.Container)(&spec.EphemeralContainers[i].EphemeralContainerCommon), at.Child("ephemeralContainers").Index(i)) {
				return
			}
		}
	}
}

func hasContainer(spec *corev1.PodSpec, name string) bool {
	for c := range containersOf(spec, nil) {
		if c.Name == name {
			return true
		}
	}
	return false
}

// soundVolumes are a pod's volumes by name, but for those that have a fault.
type soundVolumes map[string]*corev1.VolumeSource

func (r *report) containers(at *field.Path, spec *corev1.PodSpec, volumes soundVolumes) {
	if len(spec.Containers) == 0 {
		r.required(at.Child("containers"), "")
	}
	names, hostPorts := seen[string]{}, seen[string]{}
	for i := range spec.Containers {
		c, at := &spec.Containers[i], at.Child("containers").Index(i)
		r.container(at, c, spec, volumes)
		unique(r, at.Child("name"), names, c.Name)
		r.probesAndHooks(at, c, spec)
		r.hostPorts(at, c, hostPorts)
		for j, port := range c.Ports {
			if spec.HostNetwork && port.HostPort != 0 && port.HostPort != port.ContainerPort {
				r.invalid(at.Child("ports").Index(j).Child("hostPort"), port.HostPort, "must match `containerPort` when `hostNetwork` is true")
			}
		}
	}
	for i := range spec.InitContainers {
		c, list := &spec.InitContainers[i], at.Child("initContainers")
		at := list.Index(i)
		r.container(at, c, spec, volumes)
		if c.Name != "" {
			unique(r, at.Child("name"), names, c.Name)
		}
		r.hostPorts(list.Index(0), c, seen[string]{}) // they run one at a time, and upstream calls each the first
		if podstate.Sidecar(c) {
			r.probesAndHooks(at, c, spec)
			continue
		}
		r.noneOf(at, "may not be set for init containers without restartPolicy=Always", probesAndHooksOf(c)...)
	}
	targets := seen[string]{}
	for i := range spec.EphemeralContainers {
		if i == 0 {
			for name := range names {
				targets.again(name)
			}
		}
		ephemeral, at := &spec.EphemeralContainers[i], at.Child("ephemeralContainers").Index(i)
		r.ephemeral(at, (*corev1.Container)(&ephemeral.EphemeralContainerCommon), spec, volumes)
		unique(r, at.Child("name"), names, ephemeral.Name)
		if _, ok := targets[ephemeral.TargetContainerName]; !ok && ephemeral.TargetContainerName != "" {
			r.add(field.NotFound(at.Child("targetContainerName"), ephemeral.TargetContainerName))
		}
	}
}

func (r *report) hostPorts(at *field.Path, c *corev1.Container, taken seen[string]) {
	for i, port := range c.Ports {
		if port.HostPort != 0 {
			unique(r, at.Child("ports").Index(i).Child("hostPort"), taken, fmt.Sprintf("%s/%s/%d", port.Protocol, port.HostIP, port.HostPort))
		}
	}
}

func (r *report) ephemeral(at *field.Path, c *corev1.Container, spec *corev1.PodSpec, volumes soundVolumes) {
	const detail = "cannot be set for an Ephemeral Container"
	r.container(at, c, spec, volumes)
	resources := c.Resources.Requests != nil || c.Resources.Limits != nil || c.Resources.Claims != nil
	r.noneOf(at, detail, append(probesAndHooksOf(c), choice{"ports", c.Ports != nil}, choice{"resources", resources},
		choice{"resizePolicy", c.ResizePolicy != nil})...)
	for i, mount := range c.VolumeMounts {
		r.noneOf(at.Child("volumeMounts").Index(i), detail, choice{"subPath", mount.SubPath != ""}, choice{"subPathExpr", mount.SubPathExpr != ""})
	}
}

func (r *report) container(at *field.Path, c *corev1.Container, spec *corev1.PodSpec, volumes soundVolumes) {
	r.need(at.Child("name"), c.Name, dnsLabel)
	r.present(at.Child("image"), c.Image)
	oneOf(r, at.Child("terminationMessagePolicy"), c.TerminationMessagePolicy, corev1.TerminationMessageReadFile, corev1.TerminationMessageFallbackToLogsOnError)
	r.containerPorts(at.Child("ports"), c.Ports)
	r.environment(at, c)
	r.mounts(at.Child("volumeMounts"), c, volumes)
	r.devices(at.Child("volumeDevices"), c, volumes)
	oneOf(r, at.Child("imagePullPolicy"), c.ImagePullPolicy, corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever)
	r.requirements(at.Child("resources"), &c.Resources, spec, r.containerResource)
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
		r.containerSecurity(at.Child("securityContext"), c.SecurityContext, spec)
	}
}

func (r *report) containerPorts(at *field.Path, ports []corev1.ContainerPort) {
	names := seen[string]{}
	for i, port := range ports {
		at := at.Index(i)
		if port.Name != "" && r.passes(func() { r.may(at.Child("name"), port.Name, validation.IsValidPortName) }) {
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

func (r *report) mounts(list *field.Path, c *corev1.Container, volumes soundVolumes) {
	paths := seen[string]{}
	for i, mount := range c.VolumeMounts {
		at := list.Index(i)
		r.present(at.Child("name"), mount.Name)
		if volumes[mount.Name] == nil {
			r.add(field.NotFound(at.Child("name"), mount.Name))
		}
		r.present(at.Child("mountPath"), mount.MountPath)
		if paths.again(mount.MountPath) {
			r.invalid(at.Child("mountPath"), mount.MountPath, "must be unique")
		}
		if slices.ContainsFunc(c.VolumeDevices, func(d corev1.VolumeDevice) bool { return d.Name == mount.Name }) {
			r.invalid(at.Child("name"), mount.Name, "must not already exist in volumeDevices")
		}
		if slices.ContainsFunc(c.VolumeDevices, func(d corev1.VolumeDevice) bool { return d.DevicePath == mount.MountPath }) {
			r.invalid(at.Child("mountPath"), mount.MountPath, "must not already exist as a path in volumeDevices")
		}
		r.relative(list.Child("subPath"), mount.SubPath)
		if mount.SubPath != "" && mount.SubPathExpr != "" {
			r.invalid(at.Child("subPathExpr"), mount.SubPathExpr, "subPathExpr and subPath are mutually exclusive")
		}
		r.relative(list.Child("subPathExpr"), mount.SubPathExpr)
		r.propagation(list, mount, c)
	}
}

func (r *report) propagation(at *field.Path, mount corev1.VolumeMount, c *corev1.Container) {
	oneOfIfSet(r, at.Child("mountPropagation"), mount.MountPropagation,
		corev1.MountPropagationBidirectional, corev1.MountPropagationHostToContainer, corev1.MountPropagationNone)
	propagation := ptr.Deref(mount.MountPropagation, corev1.MountPropagationNone)
	if propagation == corev1.MountPropagationBidirectional && (c.SecurityContext == nil || !ptr.Deref(c.SecurityContext.Privileged, false)) {
		r.forbidden(at.Child("mountPropagation"), "Bidirectional mount propagation is available only to privileged containers")
	}
	at = at.Child("recursiveReadOnly")
	oneOfIfSet(r, at, mount.RecursiveReadOnly, corev1.RecursiveReadOnlyDisabled, corev1.RecursiveReadOnlyEnabled, corev1.RecursiveReadOnlyIfPossible)
	if mode := ptr.Deref(mount.RecursiveReadOnly, ""); mode != corev1.RecursiveReadOnlyEnabled && mode != corev1.RecursiveReadOnlyIfPossible {
		return
	}
	if !mount.ReadOnly {
		r.forbidden(at, "may only be specified when readOnly is true")
	}
	if propagation != corev1.MountPropagationNone {
		r.forbidden(at, "may only be specified when mountPropagation is None or not specified")
	}
}

func (r *report) devices(list *field.Path, c *corev1.Container, volumes soundVolumes) {
	names, paths := seen[string]{}, seen[string]{}
	for i, device := range c.VolumeDevices {
		name, path := list.Index(i).Child("name"), list.Index(i).Child("devicePath")
		r.present(name, device.Name)
		if names.again(device.Name) {
			r.invalid(name, device.Name, "must be unique")
		}
		if source := volumes[device.Name]; source == nil {
			r.add(field.NotFound(name, device.Name))
		} else if source.PersistentVolumeClaim == nil && source.Ephemeral == nil {
			r.invalid(name, device.Name, "can only use volume source type of PersistentVolumeClaim or Ephemeral for block mode")
		}
		r.present(path, device.DevicePath)
		if slices.Contains(strings.Split(device.DevicePath, "/"), "..") {
			r.invalid(path, device.DevicePath, "can not contain backsteps ('..')")
		} else if paths.again(device.DevicePath) {
			r.invalid(path, device.DevicePath, "must be unique")
		}
		if slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == device.Name }) {
			r.invalid(name, device.Name, "must not already exist in volumeMounts")
		}
		if slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == device.DevicePath }) {
			r.invalid(path, device.DevicePath, "must not already exist as a path in volumeMounts")
		}
	}
}
