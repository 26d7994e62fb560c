package hosts

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/protocol/pki"
	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

var errAnothers = errors.New("it is not one of this host's")

// Restrict is the admission step that confines what a host writes, whatever roles it has.
func (g *Guard) Restrict(ctx context.Context, a *registry.Admission) error {
	if !a.Caller.User.In(identity.Hosts) {
		return nil
	}
	h := g.host(a.Caller.User)
	refusal := h.restrict(a)
	if refusal != nil {
		// The host may have heard of a pod or a claim from another apiserver.
		if err := g.objects.Sync(ctx); err != nil {
			return err
		}
		refusal = h.restrict(a)
	}
	if refusal != nil {
		return apierrors.NewForbidden(a.Resource.GroupResource(), a.Key.Name, fmt.Errorf("host %s: %w", h.name, refusal))
	}
	return nil
}

func (h host) restrict(a *registry.Admission) error {
	if token, ok := a.Object.(*authenticationv1.TokenRequest); ok {
		return h.restrictToken(a.Key.Namespace, &token.Spec)
	}
	switch a.Resource {
	case kinds.Nodes:
		return h.restrictNode(versions[*corev1.Node](a))
	case kinds.Pods:
		return h.restrictPod(versions[*corev1.Pod](a))
	case kinds.PersistentVolumes:
		return h.restrictVolume(versions[*corev1.PersistentVolume](a))
	case kinds.Leases:
		return h.restrictLease(versions[*coordinationv1.Lease](a))
	}
	return nil
}

// versions returns an object after and before a write. One is nil in a create or a delete.
func versions[T resource.Object](a *registry.Admission) (o, old T) {
	o, _ = a.Object.(T)
	old, _ = a.Old.(T)
	return o, old
}

func (h host) restrictNode(node, old *corev1.Node) error {
	switch {
	case node == nil:
		return errors.New("a host may not delete a node")
	case old == nil && (!h.is(node.Name) || len(node.OwnerReferences) > 0):
		return errors.New("a host may register only the node of its own name, without owners")
	case old == nil:
		return restrictLabels(node.Labels, map[string]string{miniplanev1.LabelHost: h.name})
	case !h.is(old.Labels[miniplanev1.LabelHost]):
		return errAnothers
	case !equality.Semantic.DeepEqual(node.Spec.Taints, old.Spec.Taints):
		return errors.New("a host may not change a node's taints")
	case old.Spec.Unschedulable && !node.Spec.Unschedulable:
		return errors.New("a host may not uncordon a node")
	case !equality.Semantic.DeepEqual(node.OwnerReferences, old.OwnerReferences):
		return errors.New("a host may not change a node's owners")
	}
	return restrictLabels(node.Labels, old.Labels)
}

func restrictLabels(current, old map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(labels.Merge(old, current))) {
		value, has := current[key]
		oldValue, had := old[key]
		if (has != had || value != oldValue) && reserved(key) {
			return fmt.Errorf("a host may not change the label %s", key)
		}
	}
	return nil
}

// kubeletLabels are those of Kubernetes's own that a kubelet may set.
var kubeletLabels = []string{
	corev1.LabelHostname, corev1.LabelOSStable, corev1.LabelArchStable, corev1.LabelTopologyZone, corev1.LabelTopologyRegion,
	corev1.LabelFailureDomainBetaZone, corev1.LabelFailureDomainBetaRegion, corev1.LabelInstanceType,
	"beta.kubernetes.io/os", "beta.kubernetes.io/arch",
}

// reserved reports whether a label is one by which others judge a node.
func reserved(label string) bool {
	prefix, _, prefixed := strings.Cut(label, "/")
	within := func(domains ...string) bool {
		return prefixed && slices.ContainsFunc(domains, func(domain string) bool { return strings.HasSuffix("."+prefix, "."+domain) })
	}
	if slices.Contains(kubeletLabels, label) || within(corev1.LabelNamespaceSuffixKubelet, corev1.LabelNamespaceSuffixNode) {
		return false
	}
	return within("kubernetes.io", "k8s.io", miniplanev1.GroupName)
}

func (h host) restrictPod(pod, old *corev1.Pod) error {
	switch {
	case old == nil || !h.runs(old.Spec.NodeName):
		return errAnothers
	case pod == nil:
		return nil
	case !maps.Equal(pod.Labels, old.Labels) || !equality.Semantic.DeepEqual(pod.OwnerReferences, old.OwnerReferences):
		return errors.New("a host may not change a pod's labels or owners")
	case !equality.Semantic.DeepEqual(pod.Status.ResourceClaimStatuses, old.Status.ResourceClaimStatuses):
		return errors.New("a host may not change a pod's resourceClaimStatuses")
	}
	return nil
}

func (h host) restrictToken(namespace string, spec *authenticationv1.TokenRequestSpec) error {
	ref := spec.BoundObjectRef
	if ref == nil || ref.Kind != kinds.Pods.Kind || ref.UID == "" {
		return errors.New("a host's token must be bound to a pod, by name and UID")
	}
	pod, ok := registry.Cached[*corev1.Pod](h.objects, kinds.Pods, kube.Key{Namespace: namespace, Name: ref.Name})
	if !ok || pod.UID != ref.UID || !h.runs(pod.Spec.NodeName) {
		return errors.New("a host's token must be bound to one of its own pods")
	}
	for _, audience := range spec.Audiences {
		if audience != pki.Issuer && !slices.Contains(podstate.ReferencesOf(pod).Audiences, audience) {
			return fmt.Errorf("the pod asks for no token for the audience %q", audience)
		}
	}
	return nil
}

func (h host) restrictVolume(volume, old *corev1.PersistentVolume) error {
	switch {
	case old == nil:
		return h.restrictProvisioning(volume)
	case !h.keeps(old):
		return errAnothers
	case old.Status.Phase != corev1.VolumeReleased:
		return errors.New("a host may change or delete only a volume that is Released")
	case volume == nil:
		return nil
	}
	// Recycling lets go of the claim, or of its UID.
	expected := old.Spec.DeepCopy()
	if claim := volume.Spec.ClaimRef; claim == nil {
		expected.ClaimRef = nil
	} else if claim.UID == "" && expected.ClaimRef != nil {
		expected.ClaimRef.UID = ""
	}
	if !equality.Semantic.DeepEqual(&volume.Spec, expected) {
		return errors.New("a host may only unbind a volume")
	}
	return nil
}

func (h host) restrictProvisioning(volume *corev1.PersistentVolume) error {
	ref := ptr.Deref(volume.Spec.ClaimRef, corev1.ObjectReference{})
	claim, ok := registry.Cached[*corev1.PersistentVolumeClaim](h.objects, kinds.PersistentVolumeClaims, kube.Key{Namespace: ref.Namespace, Name: ref.Name})
	switch {
	case !ok || claim.UID != ref.UID || !h.provisions(claim):
		return errors.New("a host may provision only for a claim that has selected one of its nodes")
	case volume.Name != "pvc-"+string(claim.UID) || volume.Annotations[volumehelper.AnnDynamicallyProvisioned] == "" || volume.Spec.HostPath == nil:
		return errors.New("a host may provision only a folder that is named after its claim")
	case !machine.PinsTo(volume.Spec.NodeAffinity, h.name):
		return errors.New("a host may provision only a volume that is pinned to it")
	}
	return nil
}

func (h host) restrictLease(lease, old *coordinationv1.Lease) error {
	either := old
	if old == nil {
		either = lease
	}
	key, holder := kube.KeyOf(either), ptr.Deref(either.Spec.HolderIdentity, "")
	switch {
	case !h.usesLease(key, nil):
		return errAnothers
	case key.Namespace == corev1.NamespaceNodeLease:
		return nil
	case old != nil:
		return errors.New("a host may not change a claim on addresses")
	case strings.HasPrefix(key.Name, machine.AddressBlockLease) && h.is(holder):
		return nil
	}
	namespace, name, _ := strings.Cut(holder, "/")
	if !strings.HasPrefix(key.Name, machine.FixedAddressLease) ||
		!h.anyPod(namespace, func(pod *corev1.Pod) bool { return pod.Name == name && behaviour.FixedIP(pod) }) {
		return errors.New("a host may claim addresses only for itself and its pods")
	}
	return nil
}
