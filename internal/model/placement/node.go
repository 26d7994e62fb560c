package placement

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Node is a node with the pods that are charged to it.
type Node struct {
	Allocatable, Requested Resources
	// Object is nil while pods name a node that does not exist.
	Object *corev1.Node
	// Pods is in no particular order.
	Pods []*Pod

	name                    string
	maxPods                 int
	scoredCPU, scoredMemory int64
	ports                   []corev1.ContainerPort
	position                int    // in the cluster's layout
	tieBreaker              uint64 // drawn from the seed
}

// SetNode sets the node's object. It reports whether anything that placement looks at has changed.
func (n *Node) SetNode(object *corev1.Node) bool {
	old, allocatable, maxPods := n.Object, n.Allocatable, n.maxPods
	n.Object, n.Allocatable = object, ResourcesOf(object.Status.Allocatable)
	n.maxPods = int(object.Status.Allocatable.Pods().Value())
	return old == nil || maxPods != n.maxPods || !allocatable.Equal(&n.Allocatable) ||
		old.Spec.Unschedulable != object.Spec.Unschedulable || !maps.Equal(old.Labels, object.Labels) ||
		len(old.Status.Images) != len(object.Status.Images) ||
		!slices.EqualFunc(old.Spec.Taints, object.Spec.Taints, func(a, b corev1.Taint) bool {
			return a.Key == b.Key && a.Value == b.Value && a.Effect == b.Effect
		})
}

// AddPod counts a pod against a node that stands alone. In a Cluster, use Cluster.Add.
func (n *Node) AddPod(p *Pod) {
	n.Pods = append(n.Pods, p)
	n.ports = append(n.ports, p.ports...)
	n.count(p, 1)
}

// RemovePod undoes AddPod.
func (n *Node) RemovePod(p *Pod) {
	at := slices.Index(n.Pods, p)
	n.Pods = slices.Delete(n.Pods, at, at+1)
	for _, port := range p.ports {
		at := slices.Index(n.ports, port)
		n.ports = slices.Delete(n.ports, at, at+1)
	}
	n.count(p, -1)
}

func (n *Node) count(p *Pod, sign int64) {
	n.Requested.add(&p.Requests, sign)
	n.scoredCPU += sign * p.scoredCPU
	n.scoredMemory += sign * p.scoredMemory
}

// HasRoom reports whether the pod count and each of a pod's requests fit.
func (n *Node) HasRoom(p *Pod) bool {
	wants := &p.Requests
	if len(n.Pods) >= n.maxPods ||
		wants.MilliCPU > 0 && wants.MilliCPU > n.Allocatable.MilliCPU-n.Requested.MilliCPU ||
		wants.Memory > 0 && wants.Memory > n.Allocatable.Memory-n.Requested.Memory {
		return false
	}
	for _, amount := range wants.Other {
		if amount.Value > 0 && amount.Value > n.Allocatable.Get(amount.Name)-n.Requested.Get(amount.Name) {
			return false
		}
	}
	return true
}

// Shortage is a resource of which a node has too little for a pod.
type Shortage struct {
	Resource                  corev1.ResourceName
	Requested, Used, Capacity int64
}

// Shortages appends the reasons why HasRoom is false.
func (n *Node) Shortages(into []Shortage, p *Pod) []Shortage {
	if len(n.Pods) >= n.maxPods {
		into = append(into, Shortage{corev1.ResourcePods, 1, int64(len(n.Pods)), int64(n.maxPods)})
	}
	check := func(name corev1.ResourceName, wanted int64) {
		if used, capacity := n.Requested.Get(name), n.Allocatable.Get(name); wanted > 0 && wanted > capacity-used {
			into = append(into, Shortage{name, wanted, used, capacity})
		}
	}
	check(corev1.ResourceCPU, p.Requests.MilliCPU)
	check(corev1.ResourceMemory, p.Requests.Memory)
	for _, amount := range p.Requests.Other {
		check(amount.Name, amount.Value)
	}
	return into
}

// PortsFree reports whether none of a pod's host ports is taken.
func (n *Node) PortsFree(p *Pod) bool {
	for _, wanted := range p.ports {
		for _, taken := range n.ports {
			if wanted.HostPort == taken.HostPort && wanted.Protocol == taken.Protocol &&
				(wanted.HostIP == taken.HostIP || wanted.HostIP == anyAddress || taken.HostIP == anyAddress) {
				return false
			}
		}
	}
	return true
}
