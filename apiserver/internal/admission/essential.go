package admission

import (
	"context"
	"maps"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/model/clusterdns"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/wire"
)

// unlessEssential keeps a step that users configure, such as their webhooks, away from the writes
// that a cluster needs to start. Otherwise it could stand in the way of its own removal.
func unlessEssential(step registry.Step) registry.Step {
	return func(ctx context.Context, a *registry.Admission) error {
		if essential(a) {
			return nil
		}
		return step(ctx, a)
	}
}

// essential holds for the built-in objects, for the Leases by which parts elect a leader and claim
// addresses, and for the writes by which they say where they listen. It also holds for what the apiserver
// deletes itself, such as old Events or a deleted definition's objects, as upstream does without admission.
func essential(a *registry.Admission) bool {
	switch {
	case a.Caller.Bootstrap:
		return true
	case a.Operation == admissionv1.Delete && a.Caller.User.Name == identity.APIServer:
		return true
	case !a.Caller.User.In(identity.Parts) || a.Object == nil || a.Subresource != "":
		return false
	case a.Resource == kinds.Leases:
		return a.Key.Namespace == metav1.NamespaceSystem && strings.HasPrefix(a.Key.Name, "miniplane-")
	case a.Resource == kinds.ConfigMaps:
		return a.Key.Namespace == metav1.NamespaceSystem && a.Key.Name == clusterdns.ConfigMap
	case a.Resource == kinds.Nodes && a.Old != nil:
		return onlyMoved(a.Object.(*corev1.Node), a.Old.(*corev1.Node))
	}
	return false
}

// onlyMoved reports whether the endpoint of its kubelet is all that an update changes of a node.
func onlyMoved(node, old *corev1.Node) bool {
	endpoint, _ := kubeletapi.EndpointOf(node)
	oldEndpoint, _ := kubeletapi.EndpointOf(old)
	rest := func(node *corev1.Node) *corev1.Node {
		rest := &corev1.Node{ObjectMeta: node.ObjectMeta, Spec: node.Spec}
		rest.ManagedFields, rest.Annotations = nil, maps.Clone(node.Annotations)
		delete(rest.Annotations, kubeletapi.AnnotationAddress)
		delete(rest.Annotations, kubeletapi.AnnotationFingerprint)
		return rest
	}
	return endpoint != oldEndpoint && wire.Equal(rest(node), rest(old))
}
