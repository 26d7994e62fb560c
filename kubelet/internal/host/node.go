package host

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// managedAttach is the annotation by which every kubelet leaves attaching volumes to the control plane.
const managedAttach = "volumes.kubernetes.io/controller-managed-attach-detach"

func (h *Host) reconcile(ctx context.Context, key kube.Key) (time.Duration, error) {
	node, ok := h.nodes.Get(key)
	if !ok || !h.Runs(node) && (!h.first || node.Labels[miniplanev1.LabelHost] != "") {
		h.Addresses.ReleaseNode(key.Name)
		h.pressed.Delete(key.Name)
		defer h.hearts.Delete(key.Name)
		return 0, h.stopBeating(ctx, key.Name)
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
		return 0, h.stopBeating(ctx, node.Name)
	}
	return h.beat(ctx, node, ip)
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
