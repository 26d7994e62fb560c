package volume

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/kube"
	"github.com/miniplane/miniplane/internal/placement"
	"github.com/miniplane/miniplane/internal/runner"
)

// RegisterVolumeProtection adds the controller that lets a deleted volume go once it is not bound,
// and a deleted VolumeAttributesClass once no volume or claim names it.
func RegisterVolumeProtection(r *runner.Runner) {
	volumes, claims := runner.Store(r, kube.PersistentVolumes), runner.Store(r, kube.PersistentVolumeClaims)
	protect(r, volumes, "kubernetes.io/pv-protection", func(_ context.Context, volume *corev1.PersistentVolume) (bool, error) {
		return volume.Status.Phase == corev1.VolumeBound, nil
	})
	classes := protect(r, runner.Store(r, kube.VolumeAttributesClasses), "kubernetes.io/vac-protection", func(_ context.Context, class *storagev1.VolumeAttributesClass) (bool, error) {
		return volumes.Count(volumesByAttributes, class.Name)+claims.Count(claimsByAttributes, class.Name) > 0, nil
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

// RegisterClaimProtection adds the controller that lets a deleted claim go once no scheduled pod names it.
func RegisterClaimProtection(r *runner.Runner) {
	pods := runner.Store(r, kube.Pods)
	queue := protect(r, runner.Store(r, kube.PersistentVolumeClaims), "kubernetes.io/pvc-protection", func(ctx context.Context, claim *corev1.PersistentVolumeClaim) (bool, error) {
		if pods.Count(kube.Index[*corev1.Pod]{Name: "claim held", Values: claimsHeld}, kube.KeyOf(claim).String()) > 0 {
			return true, nil
		}
		live, err := pods.API.List(ctx, claim.Namespace, metav1.ListOptions{}) // a pod may be newer than the cache
		return slices.ContainsFunc(live, func(pod *corev1.Pod) bool { return slices.Contains(claimsHeld(pod), kube.KeyOf(claim).String()) }), err
	})
	pods.OnChange(func(old, current *corev1.Pod) {
		if old != nil && (current == nil || current.DeletionTimestamp != nil) {
			for _, claim := range placement.Claims(old) {
				queue.Add(kube.Key{Namespace: old.Namespace, Name: claim})
			}
		}
	})
}

// claimsHeld returns the keys of the claims that a pod keeps from going.
func claimsHeld(pod *corev1.Pod) (keys []string) {
	// A pod that only waits for its dependents holds nothing: they may be these very claims.
	shutDown := pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0
	if pod.Spec.NodeName == "" || shutDown && slices.Contains(pod.Finalizers, metav1.FinalizerDeleteDependents) {
		return nil
	}
	for _, claim := range placement.Claims(pod) {
		keys = append(keys, kube.Key{Namespace: pod.Namespace, Name: claim}.String())
	}
	return keys
}

// protect takes a finalizer off each deleted object once it is not in use.
func protect[T kube.Object](r *runner.Runner, store kube.Store[T], finalizer string, inUse func(context.Context, T) (bool, error)) *runner.Queue {
	queue := r.Queue(workers, func(ctx context.Context, key kube.Key) (time.Duration, error) {
		o, ok := store.Get(key)
		if !ok || o.GetDeletionTimestamp() == nil || !slices.Contains(o.GetFinalizers(), finalizer) {
			return 0, nil
		}
		if used, err := inUse(ctx, o); used || err != nil {
			return 0, err
		}
		changed := o.DeepCopyObject().(T)
		changed.SetFinalizers(slices.DeleteFunc(changed.GetFinalizers(), func(f string) bool { return f == finalizer }))
		_, err := store.Update(ctx, changed)
		return 0, kube.IgnoreNotFound(err)
	})
	runner.Follow(queue, store)
	return queue
}
