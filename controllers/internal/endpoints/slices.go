package endpoints

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

type sliceController struct {
	backends
	publisher
	nodes kube.CachedClient[*corev1.Node]
}

// RegisterSlices adds the controller of EndpointSlices.
func RegisterSlices(r *runner.Runner) {
	c := &sliceController{backends: newBackends(r), nodes: runner.CachedClient(r, kube.Nodes)}
	queue := r.Queue(workers, c.reconcile)
	c.publisher = newPublisher(r, "endpointslice-controller.k8s.io", 100, queue)
	c.follow(queue)
	c.nodes.OnChange(func(old, current *corev1.Node) {
		if old != nil && current != nil && old.Labels[corev1.LabelTopologyZone] == current.Labels[corev1.LabelTopologyZone] {
			return
		}
		if current == nil {
			current = old
		}
		for _, pod := range c.pods.By(kube.PodsByNode, current.Name) {
			c.addServicesOf(pod, queue)
		}
	})
}

func (c *sliceController) reconcile(ctx context.Context, key kube.Key) (time.Duration, error) {
	service, ok := c.services.Get(key)
	if !ok || service.DeletionTimestamp != nil {
		return 0, nil // its slices are the garbage collector's
	}
	if !selects(service) {
		return 0, c.publish(ctx, key, metav1.ObjectMeta{}, nil)
	}
	wanted := groups{}
	for _, pod := range c.of(service) {
		node, onNode := c.nodes.Named(pod.Spec.NodeName)
		if !onNode && !service.Spec.PublishNotReadyAddresses {
			continue
		}
		serving := podstate.Ready(pod)
		terminating := podstate.Terminating(pod)
		endpoint := endpointAt(addressOf(service, pod), service.Spec.PublishNotReadyAddresses || serving && !terminating)
		endpoint.Conditions.Serving, endpoint.Conditions.Terminating = &serving, &terminating
		if onNode {
			endpoint.Zone = optional(node.Labels[corev1.LabelTopologyZone])
		}
		wanted.add(portsOf(service, pod), endpoint)
	}
	if len(wanted) == 0 {
		wanted.of(discoveryv1.AddressTypeIPv4, nil) // an empty slice tells "none" from "not known yet"
	}
	return 0, c.publish(ctx, key, metav1.ObjectMeta{
		Labels: labelsOf(service, nil), OwnerReferences: []metav1.OwnerReference{kube.Services.ControllerRef(service)},
	}, wanted)
}

func endpointAt(address corev1.EndpointAddress, ready bool) discoveryv1.Endpoint {
	return discoveryv1.Endpoint{
		Addresses: []string{address.IP}, Conditions: discoveryv1.EndpointConditions{Ready: &ready},
		Hostname: optional(address.Hostname), TargetRef: address.TargetRef, NodeName: address.NodeName,
	}
}
