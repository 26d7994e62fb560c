package mirror

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/cli/internal/why"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// noteFacts keeps what the picture of the nodes, the charts and the connections are made from.
func (o *Object) noteFacts(source kube.Object) {
	size := func(amounts corev1.ResourceList) {
		o.CPU, o.Memory = amounts.Cpu().AsApproximateFloat64(), amounts.Memory().AsApproximateFloat64()
	}
	switch s := source.(type) {
	case *corev1.Pod:
		o.source, o.Phase, o.placed = slimPod(s), why.State(s), o.Created
		if c := podstate.Condition(s, corev1.PodScheduled); c != nil && !c.LastTransitionTime.IsZero() {
			o.placed = c.LastTransitionTime.Time
		}
		if !podstate.Terminal(s) { // as the scheduler counts
			size(resourcehelper.PodRequests(s, resourcehelper.PodResourcesOptions{UseStatusResources: true}))
		}
	case *corev1.Node:
		o.source, o.Fault, o.NotReady, o.lost = slimNode(s), behaviour.Fault(s), !machine.Ready(s), why.Strands(s)
		size(s.Status.Allocatable)
	case *corev1.Namespace, *corev1.Service, *discoveryv1.EndpointSlice, *networkingv1.NetworkPolicy, *miniplanev1.Load:
		source.SetManagedFields(nil)
		o.source = source
	case *appsv1.Deployment:
		o.Replicas = copied(s.Spec.Replicas)
	case *appsv1.ReplicaSet:
		o.Replicas = copied(s.Spec.Replicas)
	case *appsv1.StatefulSet:
		o.Replicas = copied(s.Spec.Replicas)
	case *corev1.ReplicationController:
		o.Replicas = copied(s.Spec.Replicas)
	case *miniplanev1.NodeGroup:
		o.Replicas = copied(&s.Spec.Replicas)
	case *custom:
		o.Replicas = copied(s.Spec.Replicas)
	}
}

// copied lets go of the object that a number is part of.
func copied(n *int32) *int32 {
	if n == nil {
		return nil
	}
	return new(*n)
}
