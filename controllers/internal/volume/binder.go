// Package volume binds claims to PersistentVolumes, asks for new volumes where none fits, releases
// those whose claims are gone, and keeps both from being deleted while in use. Making, emptying and
// removing the storage itself is the kubelet's work.
//
// It acts on every change that could help a claim, and so needs no periodic retry.
package volume

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	helper "k8s.io/component-helpers/storage/volume"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

const workers = 16

type binder struct {
	*runner.Runner
	claims  kube.CachedClient[*corev1.PersistentVolumeClaim]
	volumes kube.CachedClient[*corev1.PersistentVolume]
	classes kube.CachedClient[*storagev1.StorageClass]
	// choosing is held from picking a free volume until it is reserved, so that two claims don't race for one.
	choosing sync.Mutex
}

var (
	// volumesByClaim files a volume under the claim that it is reserved for, or else under "".
	volumesByClaim = kube.Index[*corev1.PersistentVolume]{Name: "claim", Values: func(v *corev1.PersistentVolume) []string {
		if v.Spec.ClaimRef == nil {
			return []string{""}
		}
		return []string{claimOf(v).String()}
	}}
	// claimsByVolume files a claim under the volume that it names, or else under "".
	claimsByVolume = kube.Index[*corev1.PersistentVolumeClaim]{Name: "volume", Values: func(c *corev1.PersistentVolumeClaim) []string {
		return []string{c.Spec.VolumeName}
	}}
)

func claimOf(volume *corev1.PersistentVolume) kube.Key {
	return kube.Key{Namespace: volume.Spec.ClaimRef.Namespace, Name: volume.Spec.ClaimRef.Name}
}

// RegisterBinder adds the controller that binds and releases.
func RegisterBinder(r *runner.Runner) {
	b := &binder{Runner: r, claims: runner.CachedClient(r, kube.PersistentVolumeClaims), volumes: runner.CachedClient(r, kube.PersistentVolumes), classes: runner.CachedClient(r, kube.StorageClasses)}
	claims := r.Queue(workers, b.reconcileClaim)
	volumes := r.Queue(workers, b.reconcileVolume)
	addClaimsOf := func(volume string) {
		for _, claim := range b.claims.By(claimsByVolume, volume) {
			claims.AddObject(claim)
		}
	}
	b.claims.OnEach(func(claim *corev1.PersistentVolumeClaim) {
		claims.AddObject(claim)
		for _, volume := range b.volumes.By(volumesByClaim, kube.KeyOf(claim).String()) {
			volumes.AddObject(volume)
		}
	})
	b.volumes.OnChange(func(old, current *corev1.PersistentVolume) {
		volume := cmp.Or(current, old)
		volumes.AddObject(volume)
		addClaimsOf(volume.Name)
		if volume.Spec.ClaimRef != nil {
			claims.Add(claimOf(volume))
		} else if volume.Status.Phase == corev1.VolumeAvailable {
			addClaimsOf("")
		}
	})
	b.classes.OnChange(func(_, _ *storagev1.StorageClass) { addClaimsOf("") })
}

func (b *binder) reconcileClaim(ctx context.Context, key kube.Key) (time.Duration, error) {
	claim, ok := b.claims.Get(key)
	if !ok {
		return 0, nil
	}
	if claim.Spec.VolumeName == "" {
		return 0, b.findVolume(ctx, claim)
	}
	about := runner.Reference(kube.PersistentVolumeClaims, claim)
	wasBound := metav1.HasAnnotation(claim.ObjectMeta, helper.AnnBindCompleted)
	volume, exists := b.volumes.Named(claim.Spec.VolumeName)
	switch {
	case !exists && wasBound:
		return 0, b.markLost(ctx, claim, "ClaimLost", "Bound claim has lost its PersistentVolume. Data on the volume is lost!")
	case !exists:
	case helper.IsVolumeBoundToClaim(volume, claim):
		return 0, b.bind(ctx, volume, claim)
	case volume.Spec.ClaimRef != nil && wasBound:
		return 0, b.markLost(ctx, claim, "ClaimMisbound", "Two claims are bound to the same volume, this one is bound incorrectly")
	case volume.Spec.ClaimRef != nil:
		b.Warning(about, "FailedBinding", fmt.Sprintf("volume %q already bound to a different claim.", volume.Name))
	case !wasBound && mismatch(volume, claim) != "":
		b.Warning(about, "VolumeMismatch", fmt.Sprintf("Cannot bind to requested volume %q: %s", volume.Name, mismatch(volume, claim)))
	default:
		return 0, b.bind(ctx, volume, claim)
	}
	return 0, nil
}

func (b *binder) findVolume(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	if claim.DeletionTimestamp != nil {
		return nil
	}
	className := helper.GetPersistentVolumeClaimClass(claim)
	class, _ := b.classes.Named(className)
	delayed := class != nil && class.VolumeBindingMode != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
	volume := reservedFor(claim, b.volumes.By(volumesByClaim, kube.KeyOf(claim).String()))
	if volume == nil && !delayed {
		var err error
		volume, err = b.reserveFree(ctx, claim)
		if err != nil {
			return err
		}
	}

	about := runner.Reference(kube.PersistentVolumeClaims, claim)
	changed := claim.DeepCopy()
	switch {
	case volume != nil:
		return b.bind(ctx, volume, claim)
	case !helper.PersistentVolumeClaimHasClass(claim) && defaultClass(b.classes.List()) != nil:
		changed.Spec.StorageClassName = &defaultClass(b.classes.List()).Name
		_, err := b.claims.Update(ctx, changed)
		return err
	case className == "":
		b.Normal(about, "FailedBinding", "no persistent volumes available for this claim and no storage class is set")
	case class == nil:
		b.Warning(about, "ProvisioningFailed", fmt.Sprintf("storageclass.storage.k8s.io %q not found", className))
	case delayed && !helper.IsDelayBindingProvisioning(claim):
		b.Normal(about, "WaitForFirstConsumer", "waiting for first consumer to be created before binding")
	case class.Provisioner == helper.NotSupportedProvisioner:
		b.Warning(about, "ProvisioningFailed", "no volume plugin matched name: "+class.Provisioner)
	case claim.Annotations[helper.AnnStorageProvisioner] != class.Provisioner:
		metav1.SetMetaDataAnnotation(&changed.ObjectMeta, helper.AnnStorageProvisioner, class.Provisioner)
		metav1.SetMetaDataAnnotation(&changed.ObjectMeta, helper.AnnBetaStorageProvisioner, class.Provisioner)
		if _, err := b.claims.Update(ctx, changed); err != nil {
			return err
		}
		b.Normal(about, "ExternalProvisioning", fmt.Sprintf("Waiting for a volume to be created by the external provisioner '%s'", class.Provisioner))
	}
	return nil
}

func (b *binder) reserveFree(ctx context.Context, claim *corev1.PersistentVolumeClaim) (*corev1.PersistentVolume, error) {
	b.choosing.Lock()
	defer b.choosing.Unlock()
	volume := bestFree(claim, b.volumes.By(volumesByClaim, ""))
	if volume == nil {
		return nil, nil
	}
	return b.reserve(ctx, volume, claim)
}

// reserve points a volume at a claim.
func (b *binder) reserve(ctx context.Context, volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) (*corev1.PersistentVolume, error) {
	if volume.Spec.ClaimRef != nil && volume.Spec.ClaimRef.UID == claim.UID {
		return volume, nil
	}
	if released(volume) { // and with a claim's UID in it, its kubelet would reclaim it
		var err error
		volume, err = b.volumes.UpdateStatus(ctx, b.inPhase(volume, corev1.VolumeAvailable))
		if err != nil {
			return nil, err
		}
	}
	changed := volume.DeepCopy()
	if volume.Spec.ClaimRef == nil {
		metav1.SetMetaDataAnnotation(&changed.ObjectMeta, helper.AnnBoundByController, "yes")
	}
	changed.Spec.ClaimRef = new(runner.Reference(kube.PersistentVolumeClaims, claim))
	return b.volumes.Update(ctx, changed)
}

// bind makes those of a binding's four writes that are still missing. The volume's come first,
// since they are what keeps other claims away.
func (b *binder) bind(ctx context.Context, volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) (err error) {
	volume, err = b.reserve(ctx, volume, claim)
	if err != nil {
		return err
	}
	volume, err = b.grow(ctx, volume, claim)
	if err != nil {
		return err
	}
	if err := b.setPhase(ctx, volume, corev1.VolumeBound); err != nil {
		return err
	}
	if claim.Spec.VolumeName == "" || !metav1.HasAnnotation(claim.ObjectMeta, helper.AnnBindCompleted) {
		changed := claim.DeepCopy()
		if claim.Spec.VolumeName == "" {
			metav1.SetMetaDataAnnotation(&changed.ObjectMeta, helper.AnnBoundByController, "yes")
		}
		metav1.SetMetaDataAnnotation(&changed.ObjectMeta, helper.AnnBindCompleted, "yes")
		changed.Spec.VolumeName = volume.Name
		claim, err = b.claims.Update(ctx, changed)
		if err != nil {
			return err
		}
	}
	changed := *claim
	changed.Status.Phase = corev1.ClaimBound
	changed.Status.AccessModes = volume.Spec.AccessModes
	changed.Status.Capacity = volume.Spec.Capacity
	if !equality.Semantic.DeepEqual(changed.Status, claim.Status) {
		_, err = b.claims.UpdateStatus(ctx, &changed)
	}
	return err
}

// grow follows a claim's raised request. A provisioned volume is a folder, so only the number changes.
func (b *binder) grow(ctx context.Context, volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) (*corev1.PersistentVolume, error) {
	if claim.Status.Phase != corev1.ClaimBound || !provisioned(volume) || bigEnough(volume, claim) {
		return volume, nil
	}
	changed := volume.DeepCopy()
	changed.Spec.Capacity[corev1.ResourceStorage] = *claim.Spec.Resources.Requests.Storage()
	return b.volumes.Update(ctx, changed)
}

func (b *binder) markLost(ctx context.Context, claim *corev1.PersistentVolumeClaim, reason, message string) error {
	if claim.Status.Phase == corev1.ClaimLost {
		return nil
	}
	if reason == "ClaimLost" { // the volume may be newer than the cache
		if _, err := b.volumes.API.Get(ctx, kube.Key{Name: claim.Spec.VolumeName}); !apierrors.IsNotFound(err) {
			return err
		}
	}
	changed := *claim
	changed.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimLost}
	_, err := b.claims.UpdateStatus(ctx, &changed)
	if err == nil {
		b.Warning(runner.Reference(kube.PersistentVolumeClaims, claim), reason, message)
	}
	return err
}
