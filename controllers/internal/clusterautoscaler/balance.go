package clusterautoscaler

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/placement"
)

// aksPoolLabels name a node's pool on AKS, where groups of one pool are similar whatever else they say.
var aksPoolLabels = []string{"kubernetes.azure.com/agentpool", "agentpool"}

// placeLabels say where a node is or which group made it, so similar groups differ in them. Upstream
// has such a list for each cloud; our nodes may come from any.
var placeLabels = slices.Concat(aksPoolLabels, []string{
	miniplanev1.LabelNodeGroup, miniplanev1.LabelHost, corev1.LabelHostname,
	corev1.LabelTopologyZone, corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaZone, corev1.LabelFailureDomainBetaRegion,
	"beta.kubernetes.io/fluentd-ds-ready", "kops.k8s.io/instancegroup",
	// GKE
	"topology.gke.io/zone",
	// EKS
	"eks.amazonaws.com/nodegroup", "alpha.eksctl.io/nodegroup-name", "alpha.eksctl.io/instance-id", "k8s.amazonaws.com/eniConfig",
	"topology.ebs.csi.aws.com/zone", "topology.k8s.aws/zone-id", "lifecycle",
	// AKS
	"topology.disk.csi.azure.com/zone", "kubernetes.azure.com/node-image-version", "kubernetes.azure.com/consolidated-additional-properties",
	"aksEngineVersion", "creationSource", "poolName", "resourceNameSuffix",
})

// A likeness is what balancing compares of a group's next node.
type likeness struct {
	node      *corev1.Node
	requested placement.Resources
	// takes holds the exemplars of the pending pods that fit on it.
	takes map[*placement.Pod]bool
}

// likenesses describes the next node of each group that may grow.
func (s *snapshot) likenesses(exemplarOf map[*placement.Pod]*placement.Pod) map[*group]likeness {
	all := map[*group]likeness{}
	for _, g := range s.groups {
		if s.barred(g) != "" {
			continue
		}
		n := s.addTemplate(g, s.template(g, g.missing()))
		l := likeness{node: n.Object, requested: n.Requested, takes: map[*placement.Pod]bool{}}
		for p, exemplar := range exemplarOf {
			if p == exemplar && s.cluster.Try(p).Fits(n) {
				l.takes[p] = true
			}
		}
		s.removeNodes([]*placement.Node{n})
		all[g] = l
	}
	return all
}

// similarTo returns the other groups that are like a group, and can take each pod that it can.
func (s *snapshot) similarTo(g *group, all map[*group]likeness) (similar []*group) {
	ours := all[g]
	if len(ours.takes) == 0 {
		return nil
	}
	for _, other := range s.groups {
		theirs, ok := all[other]
		for p := range ours.takes {
			ok = ok && theirs.takes[p]
		}
		if ok && other != g && s.alike(ours, theirs) {
			similar = append(similar, other)
		}
	}
	return similar
}

func (s *settings) alike(a, b likeness) bool {
	differs := func(label string) bool {
		ours, inOurs := a.node.Labels[label]
		theirs, inTheirs := b.node.Labels[label]
		return !inOurs || !inTheirs || ours != theirs
	}
	if len(s.BalancingLabel) > 0 {
		return !slices.ContainsFunc(s.BalancingLabel, differs)
	}
	if slices.ContainsFunc(aksPoolLabels, func(label string) bool { return a.node.Labels[label] != "" && !differs(label) }) {
		return true
	}
	return maps.Equal(s.kindLabels(a.node), s.kindLabels(b.node)) && s.sizedAlike(a, b)
}

// kindLabels returns the labels that say what kind of node it is.
func (s *settings) kindLabels(node *corev1.Node) map[string]string {
	kept := maps.Clone(node.Labels)
	maps.DeleteFunc(kept, func(key, value string) bool {
		// A NodeGroup that states no instance type gives its own name for one.
		unstated := (key == corev1.LabelInstanceTypeStable || key == corev1.LabelInstanceType) && value == node.Labels[miniplanev1.LabelNodeGroup]
		return unstated || slices.Contains(placeLabels, key) || slices.Contains(s.BalancingIgnoreLabel, key)
	})
	return kept
}

func (s *settings) sizedAlike(a, b likeness) bool {
	near := func(x, y int64, ratio float64) bool { return float64(max(x, y)-min(x, y)) <= float64(max(x, y))*ratio }
	amount := func(list corev1.ResourceList, name corev1.ResourceName) int64 {
		quantity := list[name]
		if name == corev1.ResourceCPU {
			return quantity.MilliValue()
		}
		return quantity.Value()
	}
	ours, theirs := &a.node.Status, &b.node.Status
	if !slices.Equal(slices.Sorted(maps.Keys(ours.Capacity)), slices.Sorted(maps.Keys(theirs.Capacity))) {
		return false
	}
	for name := range ours.Capacity {
		leeway := 0.0
		if name == corev1.ResourceMemory {
			leeway = *s.MemoryDifferenceRatio
		}
		x, y := amount(ours.Allocatable, name), amount(theirs.Allocatable, name)
		if !near(amount(ours.Capacity, name), amount(theirs.Capacity, name), leeway) || !near(x, y, *s.MaxAllocatableDifferenceRatio) ||
			!near(x-a.requested.Get(name), y-b.requested.Get(name), *s.MaxFreeDifferenceRatio) {
			return false
		}
	}
	return true
}

// An increase is one group's part of an option.
type increase struct {
	group    *group
	from, by int
}

// increases shares an option's nodes out, each to whichever of its groups is the smallest then.
func (o option) increases() []increase {
	var all []increase
	for _, g := range slices.Concat([]*group{o.group}, o.similar) {
		all = append(all, increase{group: g, from: g.TargetSize()})
	}
	for range o.nodes {
		var smallest *increase
		for i := range all {
			one := &all[i]
			if size := one.from + one.by; size < one.group.MaxSize() && (smallest == nil || size < smallest.from+smallest.by) {
				smallest = one
			}
		}
		cmp.Or(smallest, &all[0]).by++
	}
	return slices.DeleteFunc(all, func(one increase) bool { return one.by == 0 })
}
