package storage

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/model/volumezone"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/kubelet/internal/host"
)

type provisioner struct {
	r       *runner.Runner
	host    *host.Host
	folders *Folders
	claims  kube.CachedClient[*corev1.PersistentVolumeClaim]
	volumes kube.CachedClient[*corev1.PersistentVolume]
	classes kube.CachedClient[*storagev1.StorageClass]
	nodes   kube.CachedClient[*corev1.Node]

	mu sync.Mutex
	// deleted holds the volumes whose objects have gone, until their folders have too.
	deleted map[string]*corev1.PersistentVolume
}

var unboundByClass = kube.Index[*corev1.PersistentVolumeClaim]{Name: "class to provision", Values: func(claim *corev1.PersistentVolumeClaim) []string {
	if claim.Spec.VolumeName != "" {
		return nil
	}
	return []string{volumehelper.GetPersistentVolumeClaimClass(claim)}
}}

// unboundByNode files a claim that is to be provisioned under the node that it has selected, or else under "".
var unboundByNode = kube.Index[*corev1.PersistentVolumeClaim]{Name: "node to provision on", Values: func(claim *corev1.PersistentVolumeClaim) []string {
	if node := claim.Annotations[volumehelper.AnnSelectedNode]; claim.Spec.VolumeName == "" && (node != "" || claim.Annotations[volumehelper.AnnStorageProvisioner] != "") {
		return []string{node}
	}
	return nil
}}

// Register adds the loops that provision and reclaim a host's volumes.
func Register(r *runner.Runner, h *host.Host, folders *Folders) {
	p := &provisioner{
		r: r, host: h, folders: folders, deleted: map[string]*corev1.PersistentVolume{},
		claims: runner.CachedClient(r, kube.PersistentVolumeClaims), volumes: runner.CachedClient(r, kube.PersistentVolumes),
		classes: runner.CachedClient(r, kube.StorageClasses), nodes: runner.CachedClient(r, kube.Nodes),
	}
	provisioning, reclaiming := r.Queue(16, p.provision), r.Queue(16, p.reclaim)
	runner.Follow(provisioning, p.claims)
	p.classes.OnEach(func(class *storagev1.StorageClass) {
		for _, claim := range p.claims.By(unboundByClass, class.Name) {
			provisioning.AddObject(claim)
		}
	})
	p.nodes.OnChange(func(old, current *corev1.Node) {
		var waiting []*corev1.PersistentVolumeClaim
		if current == nil {
			waiting = p.claims.By(unboundByNode, old.Name)
		} else if old == nil || !maps.Equal(old.Labels, current.Labels) {
			waiting = p.claims.By(unboundByNode, "")
		}
		for _, claim := range waiting {
			provisioning.AddObject(claim)
		}
	})
	p.volumes.OnChange(func(old, current *corev1.PersistentVolume) {
		switch {
		case current != nil:
			reclaiming.AddObject(current)
		case h.Joined && pinnedTo(old) != h.Name:
			// It may only have gone out of sight, with the last pod that used it here.
		case old.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete && Provisioned(old):
			p.mu.Lock()
			p.deleted[old.Name] = old
			p.mu.Unlock()
			reclaiming.AddObject(old)
		}
	})
}

// provision makes a volume for a claim that the binder has handed to a provisioner.
func (p *provisioner) provision(ctx context.Context, key kube.Key) (time.Duration, error) {
	claim, ok := p.claims.Get(key)
	if !ok || claim.Spec.VolumeName != "" || claim.DeletionTimestamp != nil || claim.Annotations[volumehelper.AnnStorageProvisioner] == "" || behaviour.Held(claim) {
		return 0, nil
	}
	class, ok := p.classes.Named(volumehelper.GetPersistentVolumeClaimClass(claim))
	if !ok || class.Provisioner == placement.NoProvisioner {
		return 0, nil
	}
	mine := p.host.First() && !placement.WaitsForConsumer(class)
	if selected := claim.Annotations[volumehelper.AnnSelectedNode]; selected != "" {
		node, ok := p.nodes.Named(selected)
		if !ok && p.host.First() {
			return 0, p.reschedule(ctx, claim)
		}
		mine = ok && p.host.Runs(node)
	}
	volume := volumeFor(claim, class)
	if _, exists := p.volumes.Named(volume.Name); exists || !mine {
		return 0, nil
	}
	about := runner.Reference(kube.PersistentVolumeClaims, claim)
	within, ok := p.place(claim, class)
	if !ok {
		p.r.Warning(about, "ProvisioningFailed", fmt.Sprintf("failed to provision volume with StorageClass %q: no available topology found: it waits for a node that the class allows", class.Name))
		return 0, nil
	}
	volume.Spec.NodeAffinity = machine.VolumeAffinity(p.host.Name, within)
	p.r.Normal(about, "Provisioning", fmt.Sprintf("External provisioner is provisioning volume for claim %q", key))
	err := p.folders.make(OfVolume(volume))
	if err == nil {
		_, err = p.volumes.Create(ctx, volume)
	}
	if err != nil && !apierrors.IsAlreadyExists(err) {
		p.r.Warning(about, "ProvisioningFailed", fmt.Sprintf("failed to provision volume with StorageClass %q: %v", class.Name, err))
		return 0, err
	}
	p.r.Normal(about, "ProvisioningSucceeded", "Successfully provisioned volume "+volume.Name)
	return 0, nil
}

// place returns where a claim's volume can be used, or false if there is nowhere to make it yet.
func (p *provisioner) place(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) (*corev1.VolumeNodeAffinity, bool) {
	nodes := slices.DeleteFunc(p.host.Nodes(), machine.IsControl)
	if selected := claim.Annotations[volumehelper.AnnSelectedNode]; selected != "" {
		node, ok := p.nodes.Named(selected)
		if !ok {
			return nil, false
		}
		return volumezone.Affinity(class, node, nodes), true
	}
	return volumezone.ImmediateAffinity(class, claim.Name, nodes)
}

// reschedule hands a claim back to the scheduler if the node that it selected is gone.
func (p *provisioner) reschedule(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	_, err := p.nodes.API.Get(ctx, kube.Key{Name: claim.Annotations[volumehelper.AnnSelectedNode]})
	if err == nil {
		return errors.New("the selected node is not in the cache yet")
	}
	if apierrors.IsNotFound(err) {
		claim = claim.DeepCopy()
		delete(claim.Annotations, volumehelper.AnnSelectedNode)
		_, err = p.claims.Update(ctx, claim)
	}
	return err
}

func volumeFor(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) *corev1.PersistentVolume {
	name := "pvc-" + string(claim.UID)
	policy := corev1.PersistentVolumeReclaimDelete
	if class.ReclaimPolicy != nil {
		policy = *class.ReclaimPolicy
	}
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{volumehelper.AnnDynamicallyProvisioned: class.Provisioner}},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:                      corev1.ResourceList{corev1.ResourceStorage: claim.Spec.Resources.Requests[corev1.ResourceStorage]},
			AccessModes:                   claim.Spec.AccessModes,
			VolumeMode:                    claim.Spec.VolumeMode,
			StorageClassName:              class.Name,
			MountOptions:                  class.MountOptions,
			PersistentVolumeReclaimPolicy: policy,
			ClaimRef:                      new(runner.Reference(kube.PersistentVolumeClaims, claim)),
			PersistentVolumeSource:        corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/volumes/" + name}},
		},
	}
}
