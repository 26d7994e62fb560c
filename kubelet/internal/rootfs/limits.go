package rootfs

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/miniplane/miniplane/kubelet/internal/storage"
)

// sizeLimit returns that of an emptyDir, or nil.
func sizeLimit(volume *corev1.Volume) *resource.Quantity {
	if dir := volume.EmptyDir; dir != nil && dir.SizeLimit != nil && dir.SizeLimit.Sign() > 0 {
		return dir.SizeLimit
	}
	return nil
}

// onDisk reports whether a volume is an emptyDir that counts as ephemeral storage.
func onDisk(volume *corev1.Volume) bool {
	return volume.EmptyDir != nil && volume.EmptyDir.Medium != corev1.StorageMediumMemory
}

// Limited reports whether a pod can write more than it may.
func Limited(pod *corev1.Pod) bool {
	hasLimit := func(c corev1.Container) bool {
		_, ok := c.Resources.Limits[corev1.ResourceEphemeralStorage]
		return ok
	}
	return slices.ContainsFunc(pod.Spec.Containers, hasLimit) || slices.ContainsFunc(pod.Spec.InitContainers, hasLimit) ||
		slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return onDisk(&volume) && sizeLimit(&volume) != nil })
}

// OnWrite calls changed once, when a pod's own files or its emptyDirs next change.
func (b *Builder) OnWrite(pod *corev1.Pod, changed func()) (cancel func()) {
	return b.disk.Watch(changed, storage.OfPod(pod.UID))
}

// OverLimit says, in upstream's words, which limit a pod's files have passed, if any.
// runs has the [Container.ID] of each container that has started.
func (b *Builder) OverLimit(pod *corev1.Pod, runs map[string]string) (message string) {
	var total int64
	for i := range pod.Spec.Volumes {
		volume := &pod.Spec.Volumes[i]
		if !onDisk(volume) {
			continue
		}
		used, _ := b.disk.Measure(ofVolume(pod.UID, volume.Name))
		if limit := sizeLimit(volume); limit != nil && limit.CmpInt64(used) < 0 {
			return fmt.Sprintf("Usage of EmptyDir volume %q exceeds the limit %q. ", volume.Name, limit)
		}
		total += used
	}
	used := map[string]int64{}
	for name, id := range runs {
		used[name], _ = b.disk.Measure(ofRun(pod.UID, id))
		total += used[name]
	}
	if limit, ok := resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{})[corev1.ResourceEphemeralStorage]; ok && limit.CmpInt64(total) < 0 {
		return fmt.Sprintf("Pod ephemeral local storage usage exceeds the total limit of containers %s. ", &limit)
	}
	for _, c := range pod.Spec.Containers {
		if limit := c.Resources.Limits.StorageEphemeral(); !limit.IsZero() && limit.CmpInt64(used[c.Name]) < 0 {
			return fmt.Sprintf("Container %s exceeded its local ephemeral storage limit %q. ", c.Name, limit)
		}
	}
	return ""
}
