package storage

import (
	"context"
	"errors"
	"fmt"
	"path"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// reclaim applies the policy of a Released volume, and removes the folder of a deleted one.
func (p *provisioner) reclaim(ctx context.Context, key kube.Key) (time.Duration, error) {
	p.mu.Lock()
	deleted := p.deleted[key.Name]
	delete(p.deleted, key.Name)
	p.mu.Unlock()
	if deleted != nil {
		if err := p.removeFilesIfGone(ctx, deleted); err != nil && !errors.Is(err, errShared) {
			p.r.Log.Warn("the folder of a deleted volume could not be removed", "volume", key.Name, "error", err)
		}
	}

	volume, ok := p.volumes.Get(key)
	if !ok || !p.reclaims(volume) {
		return 0, nil
	}
	switch volume.Spec.PersistentVolumeReclaimPolicy {
	case corev1.PersistentVolumeReclaimDelete:
		if err := p.removeFiles(volume); errors.Is(err, errShared) {
			p.r.Warning(runner.Reference(kube.PersistentVolumes, volume), "VolumeFilesKept", "No file was removed: "+err.Error())
		} else if err != nil {
			return 0, p.fail(ctx, volume, "VolumeFailedDelete", err.Error())
		}
		return 0, p.volumes.Delete(ctx, volume, metav1.DeleteOptions{})
	case corev1.PersistentVolumeReclaimRecycle:
		return 0, p.recycle(ctx, volume)
	}
	return 0, nil
}

// reclaims reports whether a volume's files are due to be removed, and by this host.
func (p *provisioner) reclaims(volume *corev1.PersistentVolume) bool {
	spec, host := &volume.Spec, pinnedTo(volume)
	return volume.Status.Phase == corev1.VolumeReleased && spec.ClaimRef != nil && spec.ClaimRef.UID != "" &&
		spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain && (host == p.host.Name || host == "" && p.host.First())
}

var errShared = errors.New("its files are also those of the volume")

// volumesByFolder files a volume under its folder, and under each that holds it with a "/" added.
var volumesByFolder = kube.Index[*corev1.PersistentVolume]{Name: "folder", Values: func(volume *corev1.PersistentVolume) []string {
	folder := OfVolume(volume)
	values := []string{folder}
	for _, parent := range parentsOf(folder) {
		values = append(values, parent+"/")
	}
	return values
}}

func parentsOf(folder string) (all []string) {
	for folder = path.Dir(folder); folder != "."; folder = path.Dir(folder) {
		all = append(all, folder)
	}
	return all
}

// removeFilesIfGone asks the apiserver first, since a damaged volume leaves the cache too.
func (p *provisioner) removeFilesIfGone(ctx context.Context, volume *corev1.PersistentVolume) error {
	live, err := p.volumes.API.Get(ctx, kube.KeyOf(volume))
	if kube.IgnoreNotFound(err) != nil || err == nil && live.UID == volume.UID {
		return err
	}
	return p.removeFiles(volume)
}

// removeFiles removes those of a volume's files that no other volume has too.
func (p *provisioner) removeFiles(volume *corev1.PersistentVolume) error {
	folder := OfVolume(volume)
	var nested []string
	for _, other := range p.volumes.By(volumesByFolder, append(parentsOf(folder), folder, folder+"/")...) {
		switch host := pinnedTo(other); {
		case other.UID == volume.UID, host != "" && host != p.host.Name:
		case p.reclaims(other) && other.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete:
			// Or two that go together would each leave the files to the other.
		case within(folder, OfVolume(other)):
			return fmt.Errorf("%w %s", errShared, other.Name)
		default:
			nested = append(nested, OfVolume(other))
		}
	}
	return p.folders.RemoveAround(folder, nested)
}

// pinnedTo returns the one host that a volume is on, or "".
func pinnedTo(volume *corev1.PersistentVolume) string {
	if affinity := volume.Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
		for _, term := range affinity.Required.NodeSelectorTerms {
			for _, requirement := range term.MatchExpressions {
				if requirement.Key == miniplanev1.LabelHost && requirement.Operator == corev1.NodeSelectorOpIn && len(requirement.Values) > 0 {
					return requirement.Values[0]
				}
			}
		}
	}
	return ""
}

// recycle empties a volume and unbinds it, upon which the binder offers it again.
func (p *provisioner) recycle(ctx context.Context, volume *corev1.PersistentVolume) error {
	if volume.Spec.HostPath == nil && volume.Spec.NFS == nil {
		return p.fail(ctx, volume, "VolumeFailedRecycle", "No recycler plugin found for the volume!")
	}
	if err := errors.Join(p.removeFiles(volume), p.folders.make(OfVolume(volume))); err != nil {
		return p.fail(ctx, volume, "VolumeFailedRecycle", "Recycle failed: "+err.Error())
	}
	volume = volume.DeepCopy()
	if _, chosen := volume.Annotations[volumehelper.AnnBoundByController]; chosen || Provisioned(volume) {
		volume.Spec.ClaimRef = nil
		delete(volume.Annotations, volumehelper.AnnBoundByController)
	} else {
		volume.Spec.ClaimRef.UID = "" // it stays reserved for the name that its maker gave
	}
	if _, err := p.volumes.Update(ctx, volume); err != nil {
		return err
	}
	p.r.Normal(runner.Reference(kube.PersistentVolumes, volume), "VolumeRecycled", "Volume recycled")
	return nil
}

func (p *provisioner) fail(ctx context.Context, volume *corev1.PersistentVolume, reason, message string) error {
	volume = volume.DeepCopy()
	volume.Status.Phase, volume.Status.Message = corev1.VolumeFailed, message
	if _, err := p.volumes.UpdateStatus(ctx, volume); err != nil {
		return err
	}
	p.r.Warning(runner.Reference(kube.PersistentVolumes, volume), reason, message)
	return nil
}
