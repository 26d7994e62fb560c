package volume

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// RegisterVolumeProtection adds the controller that lets a deleted volume go once it is not bound,
// and a deleted VolumeAttributesClass once no volume or claim names it.
func RegisterVolumeProtection(r *runner.Runner) {
	volumes := runner.CachedClient(r, kube.PersistentVolumes)
	claims := runner.CachedClient(r, kube.PersistentVolumeClaims)
	protect(r, volumes, kube.VolumeProtection, func(volume *corev1.PersistentVolume) bool {
		return volume.Status.Phase == corev1.VolumeBound
	})
	classes := protect(r, runner.CachedClient(r, kube.VolumeAttributesClasses), kube.AttributesClassProtection, func(class *storagev1.VolumeAttributesClass) bool {
		return volumes.Count(volumesByAttributes, class.Name)+claims.Count(claimsByAttributes, class.Name) > 0
	})
	release := func(class *string) {
		if class != nil {
			classes.Add(kube.Key{Name: *class})
		}
	}
	volumes.OnEach(func(volume *corev1.PersistentVolume) { release(volume.Spec.VolumeAttributesClassName) })
	claims.OnEach(func(claim *corev1.PersistentVolumeClaim) { release(claim.Spec.VolumeAttributesClassName) })
}

var (
	volumesByAttributes = kube.Index[*corev1.PersistentVolume]{Name: "attributes class", Values: func(volume *corev1.PersistentVolume) []string {
		return []string{ptr.Deref(volume.Spec.VolumeAttributesClassName, "")}
	}}
	claimsByAttributes = kube.Index[*corev1.PersistentVolumeClaim]{Name: "attributes class", Values: func(claim *corev1.PersistentVolumeClaim) []string {
		return []string{ptr.Deref(claim.Spec.VolumeAttributesClassName, "")}
	}}
)

// protect takes a finalizer off each deleted object once it is not in use.
func protect[T kube.Object](r *runner.Runner, objects kube.CachedClient[T], finalizer string, inUse func(T) bool) *runner.Queue {
	queue := r.Queue(workers, func(ctx context.Context, key kube.Key) (time.Duration, error) {
		o, ok := objects.Get(key)
		if !ok || !kube.HeldBy(o, finalizer) || inUse(o) {
			return 0, nil
		}
		return 0, removeFinalizer(ctx, objects, o, finalizer)
	})
	runner.Follow(queue, objects)
	return queue
}

func removeFinalizer[T kube.Object](ctx context.Context, objects kube.CachedClient[T], o T, finalizer string) error {
	changed := o.DeepCopyObject().(T)
	changed.SetFinalizers(slices.DeleteFunc(changed.GetFinalizers(), func(f string) bool { return f == finalizer }))
	_, err := objects.Update(ctx, changed)
	return kube.IgnoreNotFound(err)
}
