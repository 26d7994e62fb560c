package kubeletapi

import (
	"sync"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Meter is what a kubelet's port answers about usage, for callers in its process.
type Meter interface {
	// PodUsage returns the usage of the running pods that match. An empty namespace or name matches all.
	PodUsage(kube.Key, labels.Selector) Usage
	// NodeUsage returns that of the nodes that match and are not cut off.
	NodeUsage(name string, selector labels.Selector) Usage
	// WatchUsage has changed called if the usage of the pods that match now may change before its SteadyUntil.
	// That must not block.
	WatchUsage(namespace string, selector labels.Selector, changed func()) (stop func())
	// Alone reports whether no node has another kubelet.
	Alone() bool
}

// Nearby has the kubelets of one process. The zero value has none.
type Nearby struct {
	// Plain, if set, reports whether the metrics API would tell a part just what the kubelets say.
	Plain func() bool

	meters sync.Map
}

// Add makes a kubelet known, until remove is called.
func (n *Nearby) Add(e Endpoint, meter Meter) (remove func()) {
	n.meters.Store(e, meter)
	return func() { n.meters.Delete(e) }
}

// At returns the meter of the kubelet that listens at an endpoint, if that is in this process.
func (n *Nearby) At(e Endpoint) (Meter, bool) {
	found, _ := n.meters.Load(e)
	meter, ok := found.(Meter)
	return meter, ok
}

// PodUsage is Meter.PodUsage of all the kubelets together.
func (n *Nearby) PodUsage(key kube.Key, selector labels.Selector) (all Usage) {
	for _, found := range n.meters.Range {
		usage := found.(Meter).PodUsage(key, selector)
		all.Pods = append(all.Pods, usage.Pods...)
		if all.SteadyUntil.IsZero() || usage.SteadyUntil.Before(all.SteadyUntil) {
			all.SteadyUntil = usage.SteadyUntil
		}
	}
	return all
}

// Shortcut returns a meter that a part may ask in place of the metrics API, or nil.
func (n *Nearby) Shortcut() Meter {
	if n.Plain == nil || !n.Plain() {
		return nil
	}
	for _, found := range n.meters.Range {
		if meter := found.(Meter); meter.Alone() {
			return meter
		}
	}
	return nil
}
