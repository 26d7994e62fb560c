package volume

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	helper "k8s.io/component-helpers/storage/volume"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

func provisioned(volume *corev1.PersistentVolume) bool {
	return metav1.HasAnnotation(volume.ObjectMeta, helper.AnnDynamicallyProvisioned)
}

func released(volume *corev1.PersistentVolume) bool {
	return volume.Status.Phase == corev1.VolumeReleased || volume.Status.Phase == corev1.VolumeFailed
}

// reconcileVolume sets the phase of a volume that no claim is bound to, or is about to be.
func (b *binder) reconcileVolume(ctx context.Context, key kube.Key) (time.Duration, error) {
	volume, ok := b.volumes.Get(key)
	if !ok {
		return 0, nil
	}
	ref := volume.Spec.ClaimRef
	if ref == nil || ref.UID == "" {
		return 0, b.setPhase(ctx, volume, corev1.VolumeAvailable)
	}
	if released(volume) {
		return 0, nil
	}
	claim, ok := b.claims.Get(claimOf(volume))
	if !ok || claim.UID != ref.UID {
		// Releasing may delete data, so the apiserver is asked too.
		var err error
		claim, err = b.claims.API.Get(ctx, claimOf(volume))
		if kube.IgnoreNotFound(err) != nil {
			return 0, err
		}
	}
	switch {
	case claim == nil || claim.UID != ref.UID:
		return 0, b.setPhase(ctx, volume, corev1.VolumeReleased)
	case claim.Spec.VolumeName == "" || claim.Spec.VolumeName == volume.Name:
		return 0, nil
	case provisioned(volume) && volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete:
		return 0, b.setPhase(ctx, volume, corev1.VolumeReleased) // it was made for a claim that found another
	}
	changed := volume.DeepCopy()
	changed.Spec.ClaimRef.UID = ""
	if metav1.HasAnnotation(volume.ObjectMeta, helper.AnnBoundByController) {
		changed.Spec.ClaimRef = nil
		delete(changed.Annotations, helper.AnnBoundByController)
	}
	_, err := b.volumes.Update(ctx, changed)
	return 0, err
}

func (b *binder) setPhase(ctx context.Context, volume *corev1.PersistentVolume, phase corev1.PersistentVolumePhase) (err error) {
	if volume.Status.Phase != phase {
		_, err = b.volumes.UpdateStatus(ctx, b.inPhase(volume, phase))
	}
	return err
}

func (b *binder) inPhase(volume *corev1.PersistentVolume, phase corev1.PersistentVolumePhase) *corev1.PersistentVolume {
	changed := *volume
	changed.Status = corev1.PersistentVolumeStatus{Phase: phase, LastPhaseTransitionTime: new(metav1.NewTime(b.Clock.Now()))}
	return &changed
}
