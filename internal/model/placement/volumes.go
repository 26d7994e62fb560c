package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/miniplane/miniplane/internal/model/volumezone"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// NoProvisioner is the provisioner of a class whose volumes are all made by hand.
const NoProvisioner = "kubernetes.io/no-provisioner"

// WaitsForConsumer reports whether a class's claims are bound only once a pod is placed.
func WaitsForConsumer(class *storagev1.StorageClass) bool {
	return class != nil && class.VolumeBindingMode != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
}

// Reaches reports whether a volume's node affinity allows a node.
func Reaches(node *corev1.Node, volume *corev1.PersistentVolume) bool {
	return volumehelper.CheckNodeAffinity(volume, volumezone.Labelled(node, volume).Labels) == nil
}

// Bound reports whether a claim's binding is complete.
func Bound(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Spec.VolumeName != "" && claim.Annotations[volumehelper.AnnBindCompleted] != ""
}

// VolumeChoice is what must be written for one of a pod's claims before the pod is bound.
type VolumeChoice struct {
	Claim *corev1.PersistentVolumeClaim
	// Volume is to be reserved for the claim. If it is nil, one is to be provisioned for Node.
	Volume *corev1.PersistentVolume
	Node   string
}

// volumeNeeds is what a pod's claims ask of a node.
type volumeNeeds struct {
	bound   []*corev1.PersistentVolume
	unbound []unboundClaim // smallest first
	// lost says that a bound claim's volume is missing, and taken that a ReadWriteOncePod claim is in use.
	lost, taken bool
}

type unboundClaim struct {
	claim      *corev1.PersistentVolumeClaim
	class      *storagev1.StorageClass
	candidates []*corev1.PersistentVolume
	// node is set once provisioning has been asked for.
	node string
}

// volumeNeeds reads a pod's claims, or returns why no node will do.
func (c *Cluster) volumeNeeds(p *Pod) (needs volumeNeeds, refusal string) {
	if !p.HasClaims() {
		return needs, ""
	}
	for i := range p.Spec.Volumes {
		source := &p.Spec.Volumes[i]
		name := ClaimOf(p.Pod, source)
		if name == "" {
			continue
		}
		key := kube.Key{Namespace: p.Namespace, Name: name}
		claim := c.objects.Claim(key)
		switch {
		case claim == nil && source.Ephemeral != nil:
			return needs, fmt.Sprintf("waiting for ephemeral volume controller to create the persistentvolumeclaim %q", name)
		case claim == nil:
			return needs, fmt.Sprintf("persistentvolumeclaim %q not found", name)
		case claim.Status.Phase == corev1.ClaimLost:
			return needs, fmt.Sprintf("persistentvolumeclaim %q bound to non-existent persistentvolume %q", name, claim.Spec.VolumeName)
		case claim.DeletionTimestamp != nil:
			return needs, fmt.Sprintf("persistentvolumeclaim %q is being deleted", name)
		}
		if err := CheckOwner(p.Pod, source, claim); err != nil {
			return needs, err.Error()
		}
		needs.taken = needs.taken || c.claimUsers[key] > 0 && slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod)
		if Bound(claim) {
			if volume := c.objects.Volume(claim.Spec.VolumeName); volume != nil {
				needs.bound = append(needs.bound, volume)
			} else {
				needs.lost = true
			}
			continue
		}
		class := c.objects.StorageClass(volumehelper.GetPersistentVolumeClaimClass(claim))
		if !WaitsForConsumer(class) || claim.Spec.VolumeName != "" {
			return needs, "pod has unbound immediate PersistentVolumeClaims"
		}
		needs.unbound = append(needs.unbound, c.unboundClaim(claim, class))
	}
	slices.SortStableFunc(needs.unbound, func(a, b unboundClaim) int {
		return a.claim.Spec.Resources.Requests.Storage().Cmp(*b.claim.Spec.Resources.Requests.Storage())
	})
	return needs, ""
}

// unboundClaim lists a claim's options, less those that assumed pods have chosen.
func (c *Cluster) unboundClaim(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) unboundClaim {
	w := unboundClaim{claim: claim, class: class, node: claim.Annotations[volumehelper.AnnSelectedNode]}
	w.candidates = slices.DeleteFunc(c.objects.UnboundVolumes(class.Name), func(volume *corev1.PersistentVolume) bool {
		return !volumehelper.CheckAccessModes(claim, volume)
	})
	for _, choices := range c.choices {
		for _, choice := range choices {
			switch same := choice.Claim.UID == claim.UID; {
			case same && choice.Volume == nil:
				w.node = choice.Node
			case same:
				return unboundClaim{claim: claim, candidates: []*corev1.PersistentVolume{choice.Volume}}
			case choice.Volume != nil:
				w.candidates = slices.DeleteFunc(w.candidates, func(v *corev1.PersistentVolume) bool { return v.Name == choice.Volume.Name })
			}
		}
	}
	return w
}

// choose finds a volume or a provisioner on a node for each unbound claim.
func (v *volumeNeeds) choose(node *corev1.Node) (choices []VolumeChoice, ok bool) {
	var chosen map[string]*corev1.PersistentVolume
	for _, w := range v.unbound {
		choice := VolumeChoice{Claim: w.claim, Node: node.Name}
		if w.node == "" {
			choice.Volume, _ = volumehelper.FindMatchingVolume(w.claim, w.candidates, volumezone.Labelled(node, w.candidates...), chosen, true, true) // a bad selector matches nothing
		}
		switch {
		case choice.Volume != nil:
			if chosen == nil {
				chosen = map[string]*corev1.PersistentVolume{}
			}
			chosen[choice.Volume.Name] = choice.Volume
		case w.node != "" && w.node != node.Name, !provisions(w.class, node):
			return nil, false
		}
		choices = append(choices, choice)
	}
	return choices, true
}

func provisions(class *storagev1.StorageClass, node *corev1.Node) bool {
	return class != nil && class.Provisioner != NoProvisioner && volumezone.Allows(class, node)
}

func (q *query) filterVolumeUse(*Node) rejection { return rejectIf(q.volumes.taken, claimInUse) }

func (q *query) filterVolumeBinding(n *Node) rejection {
	if q.volumes.lost {
		return volumeLost
	}
	for _, volume := range q.volumes.bound {
		if !Reaches(n.Object, volume) {
			return volumeElsewhere
		}
	}
	_, ok := q.volumes.choose(n.Object)
	return rejectIf(!ok, noVolume)
}

// zoneLabels are those by which a volume says where it is, each with the label that stands for it on a node that lacks it.
var zoneLabels = map[string]string{
	corev1.LabelTopologyZone: corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone: corev1.LabelTopologyZone,
	corev1.LabelTopologyRegion: corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaRegion: corev1.LabelTopologyRegion,
}

func (q *query) filterVolumeZone(n *Node) rejection {
	node := n.Object.Labels
	if cmp.Or(node[corev1.LabelTopologyZone], node[corev1.LabelTopologyRegion], node[corev1.LabelFailureDomainBetaZone], node[corev1.LabelFailureDomainBetaRegion]) == "" {
		return accepted
	}
	for _, volume := range q.volumes.bound {
		for key, newer := range zoneLabels {
			if allowed := volume.Labels[key]; allowed != "" && !slices.Contains(strings.Split(allowed, "__"), cmp.Or(node[key], node[newer])) {
				return wrongVolumeZone
			}
		}
	}
	return accepted
}
