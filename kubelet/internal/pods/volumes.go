package pods

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/kubelet/internal/lifecycle"
	"github.com/miniplane/miniplane/kubelet/internal/podenv"
	"github.com/miniplane/miniplane/kubelet/internal/storage"
)

// accessVolume starts the name of the volume that admission adds to every pod. Its ConfigMap is the
// work of a controller that may be off, so no pod waits for it.
const accessVolume = "kube-api-access-"

// mountVolumes returns what keeps the pod from its volumes, if anything does.
func (r *requests) mountVolumes() *lifecycle.Event {
	for i := range r.Pod.Spec.Volumes {
		volume := &r.Pod.Spec.Volumes[i]
		if strings.HasPrefix(volume.Name, accessVolume) {
			continue
		}
		for _, source := range podenv.Projections(volume) {
			if _, err := r.Project(r.ctx, &source); err != nil {
				return warning("FailedMount", "MountVolume.SetUp failed for volume %q : %v", volume.Name, err)
			}
		}
	}
	return r.attachVolumes()
}

func (r *requests) attachVolumes() *lifecycle.Event {
	for i := range r.Pod.Spec.Volumes {
		source := &r.Pod.Spec.Volumes[i]
		if placement.ClaimOf(r.Pod, source) == "" {
			continue
		}
		volume, err := r.BoundVolume(r.ctx, source)
		if err != nil {
			return warning("FailedMount", "Unable to attach or mount volumes: %v", err)
		}
		if err := checkMode(r.Pod, source.Name, volume); err != nil {
			return warning("FailedMount", "Unable to attach or mount volumes: %v", err)
		}
		if !placement.Reaches(r.Node, volume) {
			return warning("FailedMount", "MountVolume.NodeAffinity check failed for volume %q : no matching NodeSelectorTerms", volume.Name)
		}
		if !exclusive(volume) {
			continue
		}
		otherPod := r.m.allocations.attach(r.Pod, volume.Name)
		if otherPod != "" {
			return warning("FailedAttachVolume", "Multi-Attach error for volume %q Volume is already used by pod(s) %s", volume.Name, otherPod)
		}
	}
	return nil
}

// checkMode refuses a block device that a container mounts, and a file system that one takes as a device.
func checkMode(pod *corev1.Pod, name string, volume *corev1.PersistentVolume) error {
	mode := ptr.Deref(volume.Spec.VolumeMode, corev1.PersistentVolumeFilesystem)
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if mode == corev1.PersistentVolumeBlock && slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == name }) {
			return fmt.Errorf("volume %s has volumeMode %s, but is specified in volumeMounts", name, mode)
		}
		if mode != corev1.PersistentVolumeBlock && slices.ContainsFunc(c.VolumeDevices, func(d corev1.VolumeDevice) bool { return d.Name == name }) {
			return fmt.Errorf("volume %s has volumeMode %s, but is specified in volumeDevices", name, mode)
		}
	}
	return nil
}

// exclusive reports whether a volume is a disk that only one node at a time can have.
func exclusive(volume *corev1.PersistentVolume) bool {
	spec := &volume.Spec
	shared := slices.Contains(spec.AccessModes, corev1.ReadWriteMany) || slices.Contains(spec.AccessModes, corev1.ReadOnlyMany)
	return !shared && (storage.Provisioned(volume) || spec.HostPath == nil && spec.Local == nil && spec.NFS == nil)
}
