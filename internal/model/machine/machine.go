// Package machine describes the simulated cloud's machines as Nodes. The kubelet makes nodes from
// it, and the cluster autoscaler foresees them.
package machine

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// What every machine is, unless its Node says otherwise.
const (
	OS           = "linux"
	Architecture = "amd64"
	region       = "local"
)

// UsualZones returns those of a group that names none.
func UsualZones() []string { return []string{"zone-a", "zone-b", "zone-c"} }

// ByGroup finds the nodes that a NodeGroup has made, by the group's name.
var ByGroup = kube.Index[*corev1.Node]{Name: "node group", Values: func(node *corev1.Node) []string {
	if group, ok := kube.NodeGroups.ControllerOf(node); ok {
		return []string{group.Name}
	}
	return nil
}}

// OfGroup returns a group's node with the given number, counted from 1.
func OfGroup(group *miniplanev1.NodeGroup, number int) *corev1.Node {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:            group.Name + "-" + strconv.Itoa(number),
			Labels:          labels.Merge(group.Spec.Template.Labels, labels.Set{miniplanev1.LabelNodeGroup: group.Name}),
			OwnerReferences: []metav1.OwnerReference{kube.NodeGroups.ControllerRef(group)},
		},
		Spec:   corev1.NodeSpec{Taints: slices.Clone(group.Spec.Template.Taints)},
		Status: corev1.NodeStatus{Capacity: group.Spec.Template.Capacity.DeepCopy(), Allocatable: group.Spec.Template.Allocatable.DeepCopy()},
	}
	node.Spec.ProviderID = "miniplane://" + node.Name
	zone := UsualZones()[(number-1)%len(UsualZones())]
	if zones := group.Spec.Zones; len(zones) > 0 {
		zone = zones[(number-1)%len(zones)]
		for key, value := range group.Spec.Template.Labels {
			// Storage drivers have labels of their own for the zone.
			if key == corev1.LabelTopologyZone || key == corev1.LabelFailureDomainBetaZone || value == zones[0] && strings.Contains(key, "zone") {
				node.Labels[key] = zone
			}
		}
	}
	usual := map[string]string{
		corev1.LabelTopologyRegion: region, corev1.LabelTopologyZone: zone, corev1.LabelInstanceTypeStable: group.Name,
	}
	for _, label := range cloudLabels {
		label.fillStable(node, usual[label.stable])
	}
	FillLabels(node)
	FillResources(&node.Status)
	return node
}

// FirstKubeletLease in kube-system is held by the host that makes the nodes of groups.
const FirstKubeletLease = "miniplane-first-kubelet"

// AnnotationRetired on a group is the highest number of a node that someone deleted. New nodes
// are numbered above it, so that a deleted node never seems to return.
const AnnotationRetired = miniplanev1.GroupName + "/retired-number"

// NextNumber returns the number of the next node of a group that has these nodes.
func NextNumber(group *miniplanev1.NodeGroup, nodes []*corev1.Node) int {
	last := Number(group.Annotations[AnnotationRetired])
	for _, node := range nodes {
		last = max(last, Number(node.Name))
	}
	return last + 1
}

// AnnotationKeep on a node, as "true", keeps the cluster autoscaler from removing it.
const AnnotationKeep = "cluster-autoscaler.kubernetes.io/scale-down-disabled"

// annotationOrdered on a group lists the numbers of nodes that were ordered for their zones.
const annotationOrdered = miniplanev1.GroupName + "/ordered-numbers"

// Order grows a group that has these nodes by one in each of some zones, or in the next zone where it lacks that one.
func Order(group *miniplanev1.NodeGroup, nodes []*corev1.Node, zones []string) {
	var numbers []string
	next := NextNumber(group, nodes)
	for _, zone := range zones {
		for ahead := range max(len(group.Spec.Zones), len(UsualZones())) {
			if OfGroup(group, next+ahead).Labels[corev1.LabelTopologyZone] == zone {
				next += ahead
				break
			}
		}
		numbers = append(numbers, strconv.Itoa(next))
		next++
	}
	group.Spec.Replicas += int32(len(zones))
	metav1.SetMetaDataAnnotation(&group.ObjectMeta, annotationOrdered, strings.Join(numbers, ","))
}

// Skipped reports whether a number is to be left out, so that the nodes that were ordered come first.
func Skipped(group *miniplanev1.NodeGroup, number int) bool {
	for text := range strings.SplitSeq(group.Annotations[annotationOrdered], ",") {
		if ordered := Number(text); ordered >= number {
			return ordered > number && ordered-number < miniplanev1.MaxNodes
		}
	}
	return false
}

// Number returns the number in the name of a group's node, or 0.
func Number(name string) int {
	number, _ := strconv.ParseUint(name[strings.LastIndexByte(name, '-')+1:], 10, 30)
	return int(number)
}

// FillResources completes capacity and allocatable from each other, and then from the usual size.
func FillResources(status *corev1.NodeStatus) {
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse("8"),
		corev1.ResourceMemory:           resource.MustParse("32Gi"),
		corev1.ResourceEphemeralStorage: resource.MustParse("100Gi"),
		corev1.ResourcePods:             resource.MustParse("110"),
	}
	maps.Copy(capacity, status.Allocatable)
	maps.Copy(capacity, status.Capacity)
	allocatable := maps.Clone(capacity)
	maps.Copy(allocatable, status.Allocatable)
	status.Capacity, status.Allocatable = capacity, allocatable
}

// Ready reports whether a node's Ready condition is True.
func Ready(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// InternalIP returns the address that a node reports, or "".
func InternalIP(node *corev1.Node) string {
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP {
			return address.Address
		}
	}
	return ""
}
