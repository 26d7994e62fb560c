package clusterautoscaler

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/api/cloud"
	miniplanev1 "github.com/miniplane/miniplane/api/v1"
)

// A limit bounds the sum of something over all nodes.
type limit struct {
	name              string
	least, most, used int64
	amount            func(*corev1.Node) int64
}

// limits starts with that of the number of nodes.
type limits []limit

// limitsWith joins the limits of the flags and those of the provider.
func (s *settings) limitsWith(provider cloud.Limits) limits {
	lower := func(a, b int64) int64 { return min(cmp.Or(a, math.MaxInt64), cmp.Or(b, math.MaxInt64)) }
	return slices.Concat(limits{
		{name: "nodes", most: lower(int64(s.MaxNodesTotal), miniplanev1.MaxNodes), amount: func(*corev1.Node) int64 { return 1 }},
		{
			name: "cpu", least: max(s.limits.MinCores, provider.MinCores), most: lower(s.limits.MaxCores, provider.MaxCores),
			amount: func(node *corev1.Node) int64 { return node.Status.Capacity.Cpu().Value() },
		},
		{
			name: "memory", least: max(s.limits.MinMemory, provider.MinMemory), most: lower(s.limits.MaxMemory, provider.MaxMemory),
			amount: func(node *corev1.Node) int64 { return node.Status.Capacity.Memory().Value() },
		},
	}, s.gpuLimits)
}

func gpuLimit(kind string, least, most int64) limit {
	return limit{name: kind, least: least, most: most, amount: func(node *corev1.Node) int64 {
		if its, _ := gpuType(node); its != kind {
			return 0
		}
		_, count := gpusIn(node.Status.Capacity)
		return count
	}}
}

func (all limits) nodes() limit { return all[0] }

func (all limits) add(node *corev1.Node, times int64) {
	for i := range all {
		all[i].used += times * all[i].amount(node)
	}
}

// room returns how many more such nodes the cluster may have, and what stops it there.
func (all limits) room(template *corev1.Node) (room int, why string) {
	room = math.MaxInt
	for i, l := range all {
		each := l.amount(template)
		if each <= 0 || (l.most-l.used)/each >= int64(room) {
			continue
		}
		room, why = int((l.most-l.used)/each), "max cluster "+l.name+" limit reached"
		if i == 0 {
			why = "max total nodes in cluster reached"
		}
	}
	return max(room, 0), why
}

// needs returns the name of a minimum that the cluster would miss without a node, or "".
func (all limits) needs(node *corev1.Node) string {
	for _, l := range all {
		if each := l.amount(node); each > 0 && l.used-each < l.least {
			return l.name
		}
	}
	return ""
}
