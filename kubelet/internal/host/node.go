package host

import (
	"context"
	"errors"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

const (
	renewEvery   = 10 * time.Second
	leaseSeconds = 40
	// reportEvery is how often a status is written though it has not changed.
	reportEvery = 5 * time.Minute
	// managedAttach is the annotation by which every kubelet leaves attaching volumes to the control plane.
	managedAttach = "volumes.kubernetes.io/controller-managed-attach-detach"
)

func (h *Host) reconcile(ctx context.Context, key kube.Key) (time.Duration, error) {
	node, ok := h.nodes.Get(key)
	if !ok || !h.Runs(node) && (!h.first || node.Labels[miniplanev1.LabelHost] != "") {
		h.Addresses.ReleaseNode(key.Name)
		h.pressed.Delete(key.Name)
		return 0, nil
	}
	ip, podCIDR, err := h.Addresses.Node(ctx, node.Name)
	if err != nil {
		return 0, err
	}
	if own := machine.InternalIP(node); own != "" && behaviour.Dumped(node) {
		ip = own
	}
	if !h.markedAsOwn(node) {
		node = node.DeepCopy()
		h.markAsOwn(node, podCIDR)
		node, err = h.nodes.Update(ctx, node)
		if err != nil {
			return 0, err
		}
	}
	if behaviour.Silent(node) {
		return 0, nil
	}
	err = errors.Join(h.updateStatus(ctx, node, ip), h.renewLease(ctx, node))
	return h.r.UntilTick(renewEvery, 0), err
}

func (h *Host) markedAsOwn(node *corev1.Node) bool {
	endpoint, _ := kubeletapi.EndpointOf(node)
	return h.Runs(node) && endpoint == h.Endpoint && node.Spec.PodCIDR != "" && machine.HasPlatformLabels(node)
}

// markAsOwn puts the host's name and endpoint on a node, and what any kubelet would.
func (h *Host) markAsOwn(node *corev1.Node, podCIDR string) {
	machine.FillLabels(node)
	if h.FaultOfNewNode != nil && !h.Runs(node) {
		if fault := h.FaultOfNewNode(node); fault != "" {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, miniplanev1.AnnotationFault, string(fault))
		}
	}
	metav1.SetMetaDataLabel(&node.ObjectMeta, miniplanev1.LabelHost, h.Name)
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, managedAttach, "true")
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, kubeletapi.AnnotationAddress, h.Endpoint.Address)
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, kubeletapi.AnnotationFingerprint, h.Endpoint.Fingerprint)
	if node.Spec.PodCIDR == "" {
		node.Spec.PodCIDR, node.Spec.PodCIDRs = podCIDR, []string{podCIDR}
	}
}

// updateStatus writes a node's status if it is wrong or old.
func (h *Host) updateStatus(ctx context.Context, node *corev1.Node, ip string) error {
	now := h.r.Clock.Now()
	if h.statusUpToDate(node, ip, now) {
		return nil
	}
	updated := *node
	updated.Status = h.status(node, ip, now)
	if _, err := h.nodes.UpdateStatus(ctx, &updated); err != nil {
		return err
	}
	h.recordConditionEvents(&updated, node.Status.Conditions)
	return nil
}

// renewLease writes a node's Lease once in each period.
func (h *Host) renewLease(ctx context.Context, node *corev1.Node) error {
	now := h.r.Clock.Now()
	lease := coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: node.Name}}
	cached, exists := h.leases.Get(kube.KeyOf(&lease))
	if exists {
		owners, renewed := cached.OwnerReferences, cached.Spec.RenewTime
		if len(owners) == 1 && owners[0].UID == node.UID && renewed != nil && renewed.Truncate(renewEvery).Equal(now.Truncate(renewEvery)) {
			return nil
		}
		lease = *cached
	}
	lease.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: kube.Nodes.Name, Name: node.Name, UID: node.UID}}
	lease.Spec = coordinationv1.LeaseSpec{
		HolderIdentity: &node.Name, LeaseDurationSeconds: new(int32(leaseSeconds)), RenewTime: new(metav1.NewMicroTime(now)),
	}
	var err error
	if exists {
		_, err = h.leases.Update(ctx, &lease)
	} else {
		_, err = h.leases.Create(ctx, &lease)
	}
	return err
}
