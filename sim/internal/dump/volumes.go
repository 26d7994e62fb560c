package dump

import (
	"cmp"
	"slices"
	"sort"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	volumehelper "k8s.io/component-helpers/storage/volume"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/model/volumezone"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

func usualClaim() corev1.PersistentVolumeClaimSpec {
	return corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}
}

// standInForVolumes sees that each claim of a pod that has a node is bound, and stays so.
func (c *cluster) standInForVolumes() {
	for _, volume := range all(c, kube.PersistentVolumes) {
		c.findClaim(volume)
	}
	nodes := all(c, kube.Nodes)
	for _, pod := range c.pods {
		node, bound := get(c, kube.Nodes, "", pod.Spec.NodeName)
		for i := range pod.Spec.Volumes {
			name := placement.ClaimOf(pod, &pod.Spec.Volumes[i])
			if name == "" || !bound || podstate.Terminal(pod) {
				continue
			}
			claim, ok := get(c, kube.PersistentVolumeClaims, pod.Namespace, name)
			if !ok {
				claim = makeUp(c, kube.PersistentVolumeClaims, referredTo, c.claimFor(pod, &pod.Spec.Volumes[i], name))
			}
			if _, ok := get(c, kube.PersistentVolumes, "", claim.Spec.VolumeName); !ok {
				c.standInForVolume(claim).Spec.NodeAffinity = c.affinityOf(claim, node, nodes)
			}
		}
	}
	for _, claim := range all(c, kube.PersistentVolumeClaims) {
		switch _, ok := get(c, kube.PersistentVolumes, "", claim.Spec.VolumeName); {
		case claim.Spec.VolumeName == "" && cmp.Or(claim.Annotations[volumehelper.AnnStorageProvisioner], claim.Annotations[volumehelper.AnnBetaStorageProvisioner]) != "":
			annotate(claim, miniplanev1.AnnotationDumped, miniplanev1.DumpedHeld)
			c.account.change("held without a volume, as its provisioner had left it", claim)
		case claim.Spec.VolumeName != "" && !ok && claim.Status.Phase == corev1.ClaimBound:
			node, selected := get(c, kube.Nodes, "", claim.Annotations[volumehelper.AnnSelectedNode])
			if volume := c.standInForVolume(claim); selected {
				volume.Spec.NodeAffinity = c.affinityOf(claim, node, nodes)
			}
		}
		if claim.Status.Phase == corev1.ClaimBound {
			annotate(claim, volumehelper.AnnBindCompleted, "yes")
			c.needClass(volumehelper.GetPersistentVolumeClaimClass(claim), claim.Annotations[volumehelper.AnnStorageProvisioner])
		}
	}
}

// findClaim keeps a bound volume from being released for want of its claim.
func (c *cluster) findClaim(volume *corev1.PersistentVolume) {
	ref := volume.Spec.ClaimRef
	if ref == nil || volume.Status.Phase != corev1.VolumeBound {
		return
	}
	claim, ok := get(c, kube.PersistentVolumeClaims, ref.Namespace, ref.Name)
	if !ok {
		claim = makeUp(c, kube.PersistentVolumeClaims, "from its volume", &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name},
			Spec: corev1.PersistentVolumeClaimSpec{
				AccessModes: volume.Spec.AccessModes, Resources: corev1.VolumeResourceRequirements{Requests: volume.Spec.Capacity},
				VolumeName: volume.Name, VolumeMode: volume.Spec.VolumeMode, StorageClassName: &volume.Spec.StorageClassName,
			},
			Status: corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound},
		})
	}
	if claim.Spec.VolumeName == volume.Name {
		ref.UID = claim.UID
	}
}

// claimFor returns the claim of a pod's volume, as far as a template or the pod tells what it was.
func (c *cluster) claimFor(pod *corev1.Pod, volume *corev1.Volume, name string) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: named(pod.Namespace, name), Spec: usualClaim()}
	key, _ := kube.StatefulSets.ControllerOf(pod)
	if set, ok := get(c, kube.StatefulSets, key.Namespace, key.Name); ok {
		for _, template := range set.Spec.VolumeClaimTemplates {
			if template.Name == volume.Name {
				claim.Spec = *template.Spec.DeepCopy()
			}
		}
	}
	if volume.Ephemeral != nil && volume.Ephemeral.VolumeClaimTemplate != nil {
		claim.Spec, claim.OwnerReferences = *volume.Ephemeral.VolumeClaimTemplate.Spec.DeepCopy(), []metav1.OwnerReference{kube.Pods.ControllerRef(pod)}
	}
	for _, container := range pod.Spec.Containers {
		if slices.ContainsFunc(container.VolumeDevices, func(device corev1.VolumeDevice) bool { return device.Name == volume.Name }) {
			claim.Spec.VolumeMode = new(corev1.PersistentVolumeBlock)
		}
	}
	if slices.ContainsFunc(c.podsIn(pod.Namespace), func(other *corev1.Pod) bool {
		return other.Spec.NodeName != pod.Spec.NodeName && other.Status.Phase == corev1.PodRunning && slices.Contains(placement.Claims(other), name)
	}) {
		claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
	}
	return claim
}

func (c *cluster) podsIn(namespace string) []*corev1.Pod {
	first := sort.Search(len(c.pods), func(i int) bool { return c.pods[i].Namespace >= namespace })
	return c.pods[first:sort.Search(len(c.pods), func(i int) bool { return c.pods[i].Namespace > namespace })]
}

func (c *cluster) standInForVolume(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	claim.Spec.VolumeName, claim.Status.Phase = cmp.Or(claim.Spec.VolumeName, "pvc-"+string(claim.UID)), corev1.ClaimBound
	return makeUp(c, kube.PersistentVolumes, "that claims are bound to", &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: claim.Spec.VolumeName, Annotations: map[string]string{volumehelper.AnnDynamicallyProvisioned: miniplanev1.FolderProvisioner}},
		Spec: corev1.PersistentVolumeSpec{
			Capacity: claim.Spec.Resources.Requests.DeepCopy(), AccessModes: claim.Spec.AccessModes, VolumeMode: claim.Spec.VolumeMode,
			StorageClassName: volumehelper.GetPersistentVolumeClaimClass(claim), ClaimRef: new(runner.Reference(kube.PersistentVolumeClaims, claim)),
			PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/volumes/" + claim.Spec.VolumeName}},
		},
		Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound},
	})
}

// affinityOf returns where a volume that the dump lacks can be reached. Where nothing tells, a disk for one
// node is taken to be in that node's zone, as most are: the other guess would promise too much.
func (c *cluster) affinityOf(claim *corev1.PersistentVolumeClaim, node *corev1.Node, nodes []*corev1.Node) *corev1.VolumeNodeAffinity {
	if class, ok := get(c, kube.StorageClasses, "", volumehelper.GetPersistentVolumeClaimClass(claim)); ok && class.Provisioner == placement.NoProvisioner {
		return &corev1.VolumeNodeAffinity{Required: onlyWhere(corev1.LabelHostname, corev1.NodeSelectorOpIn, node.Labels[corev1.LabelHostname])}
	} else if ok {
		return volumezone.Affinity(class, node, nodes)
	}
	if provisioner := claim.Annotations[volumehelper.AnnStorageProvisioner]; provisioner != "" {
		return volumezone.Affinity(&storagev1.StorageClass{Provisioner: provisioner}, node, nodes)
	}
	if slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany) || slices.Contains(claim.Spec.AccessModes, corev1.ReadOnlyMany) {
		return nil
	}
	c.doubt("The dump lacks some volumes and their classes. Each is taken to be reached from all of its pod's zone, and from no other.")
	if zone := node.Labels[corev1.LabelTopologyZone]; zone != "" {
		return &corev1.VolumeNodeAffinity{Required: onlyWhere(corev1.LabelTopologyZone, corev1.NodeSelectorOpIn, zone)}
	}
	return nil
}

// needClass makes up a class that claims name. Unless its provisioner is known, its disks stay in their zones.
func (c *cluster) needClass(name, provisioner string) {
	if _, ok := get(c, kube.StorageClasses, "", name); ok || name == "" {
		return
	}
	class := makeUp(c, kube.StorageClasses, "that claims name", &storagev1.StorageClass{
		ObjectMeta: named("", name), Provisioner: cmp.Or(provisioner, miniplanev1.FolderProvisioner), VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	})
	zones := sets.New[string]()
	for _, node := range all(c, kube.Nodes) {
		zones.Insert(node.Labels[corev1.LabelTopologyZone])
	}
	if len(zones) == 0 {
		zones.Insert(machine.UsualZones()...)
	}
	if provisioner == "" && !zones.Has("") {
		class.AllowedTopologies = []corev1.TopologySelectorTerm{{MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: corev1.LabelTopologyZone, Values: sets.List(zones)}}}}
	}
}
