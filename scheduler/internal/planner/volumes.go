package planner

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// volumeTimeout is how long a pod's claims may take to be bound.
const volumeTimeout = 10 * time.Minute

// VolumeWrite is the update that carries out a volume choice. With neither field set, none is needed.
type VolumeWrite struct {
	// Claim names the node for which a volume is to be provisioned.
	Claim *corev1.PersistentVolumeClaim
	// Volume is reserved for the claim.
	Volume *corev1.PersistentVolume
}

// WriteFor returns the update for a choice, given the objects as they are now.
func WriteFor(choice placement.VolumeChoice, objects placement.Objects) (VolumeWrite, error) {
	if choice.Volume == nil {
		claim := objects.Claim(kube.KeyOf(choice.Claim))
		if claim == nil || claim.Annotations[volumehelper.AnnSelectedNode] != "" {
			return VolumeWrite{}, nil
		}
		claim = claim.DeepCopy()
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volumehelper.AnnSelectedNode, choice.Node)
		return VolumeWrite{Claim: claim}, nil
	}
	volume := objects.Volume(choice.Volume.Name)
	if volume == nil || volume.Spec.ClaimRef != nil && !volumehelper.IsVolumeBoundToClaim(volume, choice.Claim) {
		return VolumeWrite{}, fmt.Errorf("persistentvolume %q is no longer available", choice.Volume.Name)
	}
	volume, changed, err := volumehelper.GetBindVolumeToClaim(volume, choice.Claim)
	if !changed || err != nil {
		return VolumeWrite{}, err
	}
	return VolumeWrite{Volume: volume}, nil
}

// WaitForVolumes returns how much longer a binding may wait for its claims, whose writes began at since.
// That is 0 once they are all bound, and an error once one never will be.
func (d *Decision) WaitForVolumes(objects placement.Objects, since, now time.Time) (wait time.Duration, err error) {
	for _, choice := range d.Volumes {
		claim := objects.Claim(kube.KeyOf(choice.Claim))
		switch {
		case claim == nil || claim.UID != choice.Claim.UID:
			return 0, fmt.Errorf("persistentvolumeclaim %q was deleted", choice.Claim.Name)
		case placement.Bound(claim):
		case choice.Volume == nil && claim.Annotations[volumehelper.AnnSelectedNode] != d.Node:
			return 0, fmt.Errorf("provisioning failed for PVC %q", claim.Name)
		default:
			wait = since.Add(volumeTimeout).Sub(now)
			if wait <= 0 {
				return 0, fmt.Errorf("persistentvolumeclaim %q was not bound within %s", claim.Name, volumeTimeout)
			}
		}
	}
	return wait, nil
}
