package nodelifecycle

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/node/topology"
)

// The rate at which a disrupted zone's failed nodes are emptied.
const (
	disruptedInterval = 100 * time.Second
	// A zone is disrupted once this many of its nodes, and this share of them, are not ready.
	disruptedNodes = 3
	disruptedShare = 0.55
	// A disrupted zone of up to this size is not emptied at all.
	smallZone = 50

	labelExcludeDisruption = "node.kubernetes.io/exclude-disruption"
)

type zone struct {
	size, unready int
	// waiting has the nodes that are yet to get their taint.
	waiting []*corev1.Node
}

func counted(node *corev1.Node) bool {
	_, excluded := node.Labels[labelExcludeDisruption]
	return !excluded
}

// planEvictions returns the nodes whose NoExecute taints change now, and whether any other waits its
// turn. It hands the taints out slowly, since many failures at once more likely mean a broken network
// than broken nodes. lastTainted holds when each zone last got one.
func planEvictions(nodes []*corev1.Node, lastTainted map[string]time.Time, normal time.Duration, now time.Time) (changed []*corev1.Node, waiting bool) {
	zones, allDown := zonesOf(nodes)
	if allDown {
		for _, node := range nodes {
			if evicting(node) {
				changed = append(changed, withTaints(node, slices.DeleteFunc(slices.Clone(node.Spec.Taints), evicts)))
			}
		}
		return changed, false
	}
	for _, name := range slices.Sorted(maps.Keys(zones)) {
		z := zones[name]
		interval, allowed := z.interval(normal)
		if len(z.waiting) == 0 || !allowed {
			continue
		}
		waiting = true
		if now.Before(lastTainted[name].Add(interval)) {
			continue
		}
		slices.SortStableFunc(z.waiting, func(a, b *corev1.Node) int {
			return conditionOf(a, corev1.NodeReady).LastTransitionTime.Compare(conditionOf(b, corev1.NodeReady).LastTransitionTime.Time)
		})
		for _, node := range z.waiting[:min(len(z.waiting), max(int(monitorPeriod/interval), 1))] {
			taint := corev1.Taint{Key: evictionKey(node), Effect: corev1.TaintEffectNoExecute, TimeAdded: new(metav1.NewTime(now))}
			changed = append(changed, withTaints(node, append(slices.Clip(node.Spec.Taints), taint)))
		}
	}
	return changed, waiting
}

func zonesOf(nodes []*corev1.Node) (zones map[string]*zone, allDown bool) {
	zones = map[string]*zone{}
	var size, unready int
	for _, node := range nodes {
		name := topology.GetZoneKey(node)
		ready := conditionOf(node, corev1.NodeReady)
		if zones[name] == nil {
			zones[name] = &zone{}
		}
		z := zones[name]
		failed := ready.Status != corev1.ConditionTrue
		if counted(node) {
			z.size++
			size++
			if failed {
				z.unready++
				unready++
			}
		}
		if failed && ready.Status != "" && !evicting(node) {
			z.waiting = append(z.waiting, node)
		}
	}
	return zones, size > 0 && unready == size
}

func (z *zone) interval(normal time.Duration) (_ time.Duration, allowed bool) {
	if z.unready == z.size || z.unready < disruptedNodes || float64(z.unready)/float64(z.size) < disruptedShare {
		return normal, true
	}
	return disruptedInterval, z.size > smallZone
}
