package clusterautoscaler

import (
	"cmp"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// Options tunes the cluster autoscaler. Each field is the upstream flag of that name, and its zero
// value gives upstream's default. So where false or 0 is not the default the field is a pointer, or
// else "none" is given as the least amount above zero.
type Options struct {
	// Expander is a chain such as "priority,least-waste".
	Expander string

	ScanInterval, NewPodScaleUpDelay                                time.Duration
	ExpendablePodsPriorityCutoff, MaxNodesPerScaleUp, MaxNodesTotal int
	// CoresTotal and MemoryTotal are MIN:MAX, the latter in GiB.
	CoresTotal, MemoryTotal string
	// GPUTotal holds entries of the form TYPE:MIN:MAX.
	GPUTotal                         []string
	EnforceNodeGroupMinSize, ForceDS bool
	ScaleUpFromZero                  *bool

	BalanceSimilarNodeGroups                                                     bool
	BalancingLabel, BalancingIgnoreLabel                                         []string
	MemoryDifferenceRatio, MaxAllocatableDifferenceRatio, MaxFreeDifferenceRatio *float64

	// IgnoreTaint is the older name of StartupTaint. Both count.
	StartupTaint, IgnoreTaint, StatusTaint                       []string
	MaxNodeProvisionTime, MaxNodeStartupTime                     time.Duration
	InitialNodeGroupBackoffDuration, MaxNodeGroupBackoffDuration time.Duration
	NodeGroupBackoffResetTimeout                                 time.Duration
	OKTotalUnreadyCount                                          *int
	MaxTotalUnreadyPercentage                                    *float64
	ForceDeleteUnregisteredNodes, ForceDeleteFailedNodes         bool

	// ScaleDownDisabled is --scale-down-enabled=false.
	ScaleDownDisabled                                                             bool
	ScaleDownUnreadyEnabled                                                       *bool
	IgnoreDaemonSetsUtilization, IgnoreMirrorPodsUtilization                      bool
	ScaleDownUtilizationThreshold, ScaleDownGPUUtilizationThreshold               float64
	ScaleDownUnneededTime, ScaleDownUnreadyTime, UnremovableNodeRecheckTimeout    time.Duration
	ScaleDownDelayAfterAdd, ScaleDownDelayAfterFailure, ScaleDownDelayAfterDelete time.Duration
	ScaleDownDelayTypeLocal                                                       bool

	SkipNodesWithSystemPods, SkipNodesWithLocalStorage, SkipNodesWithCustomControllerPods *bool
	// BlockingSystemPodDisruptionTimeout is --blocking-system-pod-distruption-timeout, as upstream spells it.
	BlockingSystemPodDisruptionTimeout time.Duration
	MinReplicaCount                    int

	MaxScaleDownParallelism, MaxDrainParallelism int
	MaxBulkSoftTaintCount                        *int
	// MaxGracefulTerminationSec and DrainPriorityConfig, which is PRIORITY:SECONDS,..., exclude each other.
	MaxGracefulTerminationSec                                               *int
	DrainPriorityConfig                                                     string
	NodeDeleteDelayAfterTaint, MaxPodEvictionTime, NodeDeletionDelayTimeout time.Duration
	CordonNodeBeforeTerminating, DaemonSetEvictionForOccupiedNodes          *bool
	DaemonSetEvictionForEmptyNodes                                          bool

	// defaulted keeps a zero that a flag has set from being taken for "unset".
	defaulted, scaleDown bool
}

// defaultMaxGrace is that of --max-graceful-termination-sec.
const defaultMaxGrace = 600

// A knob ties a field to its flag.
type knob[T any] struct {
	value    *T
	flag     string
	fallback T
	usage    string
}

func (o *Options) periods() []knob[time.Duration] {
	return []knob[time.Duration]{
		{&o.ScanInterval, "scan-interval", 10 * time.Second, "how often the cluster autoscaler looks at the cluster"},
		{&o.NewPodScaleUpDelay, "new-pod-scale-up-delay", 0, "how old a pod must be to cause a scale-up"},
		{&o.MaxNodeProvisionTime, "max-node-provision-time", 15 * time.Minute, "how long a node may take to arrive and be ready"},
		{&o.MaxNodeStartupTime, "max-node-startup-time", 15 * time.Minute, "how long after it has registered a node that is not ready counts as on its way"},
		{&o.InitialNodeGroupBackoffDuration, "initial-node-group-backoff-duration", 5 * time.Minute, "how long a group is left alone after its first failed scale-up"},
		{&o.MaxNodeGroupBackoffDuration, "max-node-group-backoff-duration", 30 * time.Minute, "the longest that a group is left alone after a failed scale-up"},
		{&o.NodeGroupBackoffResetTimeout, "node-group-backoff-reset-timeout", 3 * time.Hour, "how long a failed scale-up is remembered"},
		{&o.ScaleDownUnneededTime, "scale-down-unneeded-time", 10 * time.Minute, "how long a node is unneeded before it is removed"},
		{&o.ScaleDownUnreadyTime, "scale-down-unready-time", 20 * time.Minute, "how long an unready node is unneeded before it is removed"},
		{&o.UnremovableNodeRecheckTimeout, "unremovable-node-recheck-timeout", 5 * time.Minute, "how long a node that its pods have kept is not judged again"},
		{&o.ScaleDownDelayAfterAdd, "scale-down-delay-after-add", 10 * time.Minute, "how long no node is removed after a scale-up"},
		{&o.ScaleDownDelayAfterFailure, "scale-down-delay-after-failure", 3 * time.Minute, "how long no node is removed after a removal has failed"},
		{&o.ScaleDownDelayAfterDelete, "scale-down-delay-after-delete", 0, "how long no node is removed after another"},
		{&o.BlockingSystemPodDisruptionTimeout, "blocking-system-pod-distruption-timeout", time.Hour, "the age up to which a kube-system pod without a budget keeps its node"},
		{&o.NodeDeleteDelayAfterTaint, "node-delete-delay-after-taint", 5 * time.Second, "the least time from tainting a node to draining it"},
		{&o.MaxPodEvictionTime, "max-pod-eviction-time", 2 * time.Minute, "how long a refused eviction is tried again before the node is kept"},
		{&o.NodeDeletionDelayTimeout, "node-deletion-delay-timeout", 2 * time.Minute, "how long a delay-deletion annotation holds a drained node"},
	}
}

// switches are on unless they are set.
func (o *Options) switches() []knob[*bool] {
	return []knob[*bool]{
		{&o.ScaleUpFromZero, "scale-up-from-zero", new(true), "let the cluster autoscaler act while no compute node is ready"},
		{&o.ScaleDownUnreadyEnabled, "scale-down-unready-enabled", new(true), "remove unneeded nodes that are not ready, too"},
		{&o.SkipNodesWithSystemPods, "skip-nodes-with-system-pods", new(true), "keep a node with a young kube-system pod that has no budget"},
		{&o.SkipNodesWithLocalStorage, "skip-nodes-with-local-storage", new(true), "keep a node with a pod that has a hostPath or an emptyDir on disk"},
		{&o.SkipNodesWithCustomControllerPods, "skip-nodes-with-custom-controller-pods", new(true), "keep a node with a pod whose controller is an operator's own kind, or is missing"},
		{&o.CordonNodeBeforeTerminating, "cordon-node-before-terminating", new(true), "cordon a node that is being removed, beside tainting it"},
		{&o.DaemonSetEvictionForOccupiedNodes, "daemonset-eviction-for-occupied-nodes", new(true), "evict the DaemonSet pods of a node that is drained"},
	}
}

func (o *Options) ratios() []knob[*float64] {
	return []knob[*float64]{
		{&o.MemoryDifferenceRatio, "memory-difference-ratio", new(0.015), "share by which the memory capacity of similar groups may differ"},
		{&o.MaxAllocatableDifferenceRatio, "max-allocatable-difference-ratio", new(0.05), "share by which the allocatable resources of similar groups may differ"},
		{&o.MaxFreeDifferenceRatio, "max-free-difference-ratio", new(0.05), "share by which the free resources of similar groups' new nodes may differ"},
	}
}

func (o *Options) setDefaults() {
	// A Go program may unset a pointer at any time, and no flag does.
	for _, k := range o.switches() {
		*k.value = cmp.Or(*k.value, k.fallback)
	}
	for _, k := range o.ratios() {
		*k.value = cmp.Or(*k.value, k.fallback)
	}
	o.OKTotalUnreadyCount = cmp.Or(o.OKTotalUnreadyCount, new(3))
	o.MaxTotalUnreadyPercentage = cmp.Or(o.MaxTotalUnreadyPercentage, new(45.0))
	o.MaxBulkSoftTaintCount = cmp.Or(o.MaxBulkSoftTaintCount, new(10))
	o.MaxGracefulTerminationSec = cmp.Or(o.MaxGracefulTerminationSec, new(defaultMaxGrace))
	if o.defaulted {
		return
	}
	o.defaulted, o.scaleDown = true, true
	o.Expander = cmp.Or(o.Expander, "least-waste")
	o.ExpendablePodsPriorityCutoff = cmp.Or(o.ExpendablePodsPriorityCutoff, -10)
	o.MaxNodesPerScaleUp = cmp.Or(o.MaxNodesPerScaleUp, 1000)
	o.MaxScaleDownParallelism = cmp.Or(o.MaxScaleDownParallelism, 10)
	o.MaxDrainParallelism = cmp.Or(o.MaxDrainParallelism, 1)
	o.ScaleDownUtilizationThreshold = cmp.Or(o.ScaleDownUtilizationThreshold, 0.5)
	o.ScaleDownGPUUtilizationThreshold = cmp.Or(o.ScaleDownGPUUtilizationThreshold, 0.5)
	for _, k := range o.periods() {
		*k.value = cmp.Or(*k.value, k.fallback)
	}
}

// AddFlags adds a flag for each option.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	o.setDefaults()
	for _, k := range o.periods() {
		flags.DurationVar(k.value, k.flag, *k.value, k.usage)
	}
	for _, k := range o.switches() {
		flags.BoolVar(*k.value, k.flag, **k.value, k.usage)
	}
	for _, k := range o.ratios() {
		flags.Float64Var(*k.value, k.flag, **k.value, k.usage)
	}
	text := func(value *string, flag, usage string) { flags.StringVar(value, flag, *value, usage) }
	list := func(value *[]string, flag, usage string) { flags.StringSliceVar(value, flag, *value, usage) }
	count := func(value *int, flag, usage string) { flags.IntVar(value, flag, *value, usage) }
	number := func(value *float64, flag, usage string) { flags.Float64Var(value, flag, *value, usage) }
	option := func(value *bool, flag, usage string) { flags.BoolVar(value, flag, *value, usage) }

	text(&o.Expander, "expander", "how the group to grow is chosen: one or a chain of "+strings.Join(expanderNames(), ", "))
	count(&o.ExpendablePodsPriorityCutoff, "expendable-pods-priority-cutoff", "pods below this priority neither cause a scale-up nor keep a node")
	count(&o.MaxNodesPerScaleUp, "max-nodes-per-scaleup", "most nodes that one scale-up adds")
	count(&o.MaxNodesTotal, "max-nodes-total", "most nodes that the cluster may grow to; 0 is no limit")
	text(&o.CoresTotal, "cores-total", "MIN:MAX of the cluster's cores")
	text(&o.MemoryTotal, "memory-total", "MIN:MAX of the cluster's memory, in GiB")
	list(&o.GPUTotal, "gpu-total", "TYPE:MIN:MAX of the cluster's GPUs of a type, which is the value of their nodes' accelerator label")
	option(&o.EnforceNodeGroupMinSize, "enforce-node-group-min-size", "grow a group to its minimum though no pod is pending")
	option(&o.ForceDS, "force-ds", "leave room on a new node even for DaemonSets whose pods found none on the group's other nodes")

	option(&o.BalanceSimilarNodeGroups, "balance-similar-node-groups", "share a scale-up among similar groups, the smallest first")
	list(&o.BalancingLabel, "balancing-label", "labels whose values alone say which groups are similar")
	list(&o.BalancingIgnoreLabel, "balancing-ignore-label", "further labels in which similar groups may differ")

	list(&o.StartupTaint, "startup-taint", "keys of taints that a new node loses once it has started")
	list(&o.IgnoreTaint, "ignore-taint", "the older name of --startup-taint")
	list(&o.StatusTaint, "status-taint", "keys of taints that a ready node has only for a while, and a new one is not expected to have")
	count(o.OKTotalUnreadyCount, "ok-total-unready-count", "how many unready nodes never halt the cluster autoscaler")
	number(o.MaxTotalUnreadyPercentage, "max-total-unready-percentage", "the percentage of unready nodes above which the cluster autoscaler halts")
	option(&o.ForceDeleteUnregisteredNodes, "force-delete-unregistered-nodes", "give up on machines that are overdue even below their group's minimum")
	option(&o.ForceDeleteFailedNodes, "force-delete-failed-nodes", "give up on machines that could not be made even below their group's minimum")

	flags.BoolVar(&o.scaleDown, "scale-down-enabled", true, "remove unneeded nodes")
	option(&o.IgnoreDaemonSetsUtilization, "ignore-daemonsets-utilization", "leave DaemonSet pods out of a node's utilization")
	option(&o.IgnoreMirrorPodsUtilization, "ignore-mirror-pods-utilization", "leave mirror pods out of a node's utilization")
	number(&o.ScaleDownUtilizationThreshold, "scale-down-utilization-threshold", "share of a node's CPU and memory up to which it may be removed")
	number(&o.ScaleDownGPUUtilizationThreshold, "scale-down-gpu-utilization-threshold", "share of a node's GPUs up to which it may be removed")
	option(&o.ScaleDownDelayTypeLocal, "scale-down-delay-type-local", "apply the --scale-down-delay-after flags to each group by itself")
	count(&o.MinReplicaCount, "min-replica-count", "a pod of a ReplicaSet or ReplicationController with fewer replicas keeps its node")

	count(&o.MaxScaleDownParallelism, "max-scale-down-parallelism", "most nodes that are removed at once")
	count(&o.MaxScaleDownParallelism, "max-empty-bulk-delete", "the older name of --max-scale-down-parallelism")
	count(&o.MaxDrainParallelism, "max-drain-parallelism", "most nodes that are drained at once")
	count(o.MaxBulkSoftTaintCount, "max-bulk-soft-taint-count", "most nodes that one scan marks or unmarks as unneeded; 0 marks none")
	count(o.MaxGracefulTerminationSec, "max-graceful-termination-sec", "the longest grace period of a pod that a drain evicts")
	text(&o.DrainPriorityConfig, "drain-priority-config", "PRIORITY:SECONDS,...: drain pods in steps from the lowest priority, each with its longest grace period")
	option(&o.DaemonSetEvictionForEmptyNodes, "daemonset-eviction-for-empty-nodes", "evict the DaemonSet pods of an empty node before it is deleted")
}
