package v1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// DefaultNodeGroup is the group that `miniplane up --nodes` sizes.
const DefaultNodeGroup = "node"

// DefaultStorageClass is the class that a new cluster has, and FolderProvisioner that class's provisioner.
const (
	DefaultStorageClass = "standard"
	FolderProvisioner   = GroupName + "/folder"
)

// MaxNodes is the most compute nodes that a cluster can have.
const MaxNodes = 5000

// NodeGroup is a set of like nodes in the simulated cloud, named after the group and numbered from 1.
//
// +kubebuilder:object:root=true
type NodeGroup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is the nodes that are wanted.
	Spec NodeGroupSpec `json:"spec"`
	// Status is the nodes that there are.
	Status NodeGroupStatus `json:"status,omitzero"`
}

// NodeGroupSpec is the nodes that are wanted.
type NodeGroupSpec struct {
	// Replicas is the number of nodes. It falls by one when one of them is deleted.
	Replicas int32 `json:"replicas"`
	// Autoscaling lets the cluster autoscaler set Replicas.
	Autoscaling *NodeGroupAutoscaling `json:"autoscaling,omitempty"`
	// PricePerHour is what one node costs, as a decimal number such as "0.40".
	PricePerHour string `json:"pricePerHour,omitempty"`
	// ProvisioningTime is how long a new node takes to arrive.
	ProvisioningTime metav1.Duration `json:"provisioningTime,omitzero"`
	// OutOfStock keeps new nodes from ever arriving.
	OutOfStock bool `json:"outOfStock,omitempty"`
	// Zones are taken in turn by new nodes. A storage driver's zone label in the template, if it has the first
	// of them, gets the node's own. Without any, the template's zone label decides, or else zone-a, zone-b and zone-c do.
	Zones []string `json:"zones,omitempty"`
	// Template describes each new node.
	Template NodeTemplate `json:"template,omitzero"`
}

// NodeGroupAutoscaling is the range in which the cluster autoscaler keeps a group.
type NodeGroupAutoscaling struct {
	// Min is the fewest nodes.
	Min int32 `json:"min"`
	// Max is the most nodes.
	Max int32 `json:"max"`
}

// NodeTemplate describes the nodes of a group.
type NodeTemplate struct {
	// Labels are added to those that every node has.
	Labels map[string]string `json:"labels,omitempty"`
	// Taints are put on each node.
	Taints []corev1.Taint `json:"taints,omitempty"`
	// Capacity overrides the usual 8 CPUs, 32Gi of memory and 110 pods, resource by resource.
	Capacity corev1.ResourceList `json:"capacity,omitempty"`
	// Allocatable is what pods may have of the capacity, resource by resource. By default it is all.
	Allocatable corev1.ResourceList `json:"allocatable,omitempty"`
}

// NodeGroupStatus is the nodes that a group has.
type NodeGroupStatus struct {
	// ObservedGeneration is the generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Replicas is the number of nodes that have arrived.
	Replicas int32 `json:"replicas"`
	// ReadyReplicas is the number of those that are Ready.
	ReadyReplicas int32 `json:"readyReplicas"`
}

// NodeGroupList is a list of NodeGroups.
//
// +kubebuilder:object:root=true
type NodeGroupList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NodeGroup `json:"items"`
}
