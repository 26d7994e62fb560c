// Package cloud is all that the cluster autoscaler knows of where nodes come from. miniplane's
// NodeGroups are one implementation; set another in cluster.Options.CloudProvider.
//
// The autoscaler makes its calls one at a time. Only those that take a context may be slow: the
// others answer from what the last Refresh found, and from the changes made since.
//
// It is part of the Go API that releases keep.
package cloud

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// CloudProvider is an environment that can make nodes on demand.
type CloudProvider interface {
	// Name names the provider in the autoscaler's status.
	Name() string
	// Refresh is called before each scan.
	Refresh(ctx context.Context) error
	// NodeGroups lists the groups that may be scaled.
	NodeGroups() []NodeGroup
	// NodeGroupFor returns a node's group. A node for which it returns nil is never touched.
	NodeGroupFor(node *corev1.Node) NodeGroup
	// HasInstance reports whether the machine behind a node of some group still exists.
	HasInstance(node *corev1.Node) bool
	// Limits bounds the whole cluster, beside the autoscaler's own flags.
	Limits() Limits
	// Cleanup is called once, when the autoscaler stops.
	Cleanup() error
}

// Limits bounds the sum of all nodes' capacity. A maximum of 0 is none.
type Limits struct {
	MinCores, MaxCores int64
	// MinMemory and MaxMemory are in bytes.
	MinMemory, MaxMemory int64
}

// Pricer is a CloudProvider that knows prices, which the price expander needs.
type Pricer interface {
	// NodePrice returns what a node, which may be a template, costs for a span of time.
	NodePrice(node *corev1.Node, span time.Duration) float64
	// PodPrice returns what a machine that fitted the pod exactly would cost.
	PodPrice(pod *corev1.Pod, span time.Duration) float64
}

// NodeGroup is a set of like machines.
type NodeGroup interface {
	// ID names the group. The priority expander's patterns match it.
	ID() string
	MinSize() int
	MaxSize() int
	// TargetSize is the number of machines that there are or will be.
	TargetSize() int
	// IncreaseSize orders more machines, whose nodes arrive later. It fails above MaxSize.
	IncreaseSize(ctx context.Context, by int) error
	// DeleteNodes removes machines with their Nodes, and lowers the target by as many. It fails for
	// a node of another group, and below MinSize.
	DeleteNodes(ctx context.Context, nodes []*corev1.Node) error
	// DecreaseTargetSize gives up on machines that have not become nodes. It touches no node.
	DecreaseTargetSize(ctx context.Context, by int) error
	// Instances lists the machines, those that are being made included.
	Instances() []Instance
	// Template returns the node that would arrive after that many others, with its labels, taints,
	// capacity and allocatable. A group that returns nil is judged by a node that it has had, and so
	// cannot grow from nothing.
	Template(after int) *corev1.Node
}

// Instance is one machine.
type Instance struct {
	// ProviderID is that of its Node. It may be empty while the machine is being made.
	ProviderID string
	State      InstanceState
	// Failure, if set, is why a machine that is being made will not come.
	Failure *Failure
}

// InstanceState is how far a machine has come.
type InstanceState string

// The states of a machine.
const (
	InstanceCreating InstanceState = "Creating"
	InstanceRunning  InstanceState = "Running"
	InstanceDeleting InstanceState = "Deleting"
)

// Failure is why a machine could not be made.
type Failure struct {
	// OutOfResources tells a lack of stock or quota from any other error.
	OutOfResources bool
	Message        string
}
