package pods

import (
	"context"
	"math"
	"net/url"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/clock"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

const (
	// memoryCheckEvery is how often the memory of Loads is compared with the containers' limits.
	memoryCheckEvery = 10 * time.Second
	// maxShare keeps absurd demands from overflowing.
	maxShare = 1e15
)

// A share is the part of a Load that falls to each Ready pod that it selects.
type share struct {
	behaviour.Demand
	selector labels.Selector
}

func (t *meter) sharesIn(namespace string) []share {
	shares, known := t.shares[namespace]
	if known {
		return shares
	}
	for _, load := range t.m.loads.InNamespace(namespace) {
		selector, sharing := t.m.podsSharing(load)
		sharers := len(sharing)
		if sharers > 0 && t.m.host.Joined {
			sharers = t.m.askSharers(load)
		}
		if sharers == 0 {
			continue
		}
		s := share{behaviour.DemandOf(load, t.now), selector}
		count := float64(sharers)
		s.CPU /= count
		s.Memory /= count
		for name := range s.Metrics {
			s.Metrics[name] /= count
		}
		shares = append(shares, s)
	}
	t.shares[namespace] = shares
	return shares
}

// podsSharing returns a Load's selector and the pods that share it, as far as the host sees them.
func (m *Manager) podsSharing(load *miniplanev1.Load) (labels.Selector, []*corev1.Pod) {
	selector, err := metav1.LabelSelectorAsSelector(load.Spec.Selector)
	if err != nil {
		return nil, nil
	}
	return selector, slices.DeleteFunc(m.pods.Select(load.Namespace, selector), func(pod *corev1.Pod) bool { return !podstate.InService(pod) })
}

// demand sums a pod's shares. They fall to its first container.
func (t *meter) demand(pod *corev1.Pod) (milliCPU, memory int64, metrics map[string]float64) {
	var cores, bytes float64
	part := 0.0
	if podstate.InService(pod) {
		part = 1
	}
	for _, s := range t.sharesIn(pod.Namespace) {
		if !s.selector.Matches(labels.Set(pod.Labels)) {
			continue
		}
		cores += part * s.CPU
		bytes += part * s.Memory
		for name, value := range s.Metrics {
			if metrics == nil {
				metrics = map[string]float64{}
			}
			metrics[name] += part * value
		}
	}
	return int64(math.Round(min(cores*1000, maxShare))), int64(math.Round(min(bytes, maxShare))), metrics
}

// askSharers returns how many pods share a Load, or 0 if it is not told. It is for a host that
// joined, which does not see the pods of other hosts.
func (m *Manager) askSharers(load *miniplanev1.Load) int {
	const timeout = 5 * time.Second
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	query := url.Values{"namespace": {load.Namespace}, "name": {load.Name}}
	sharers, err := kube.JSON[int](ctx, m.r.Client, kube.Request{Path: controlapi.PathSharers, Query: query})
	if err != nil {
		m.r.Log.Warn("a Load is left out of the usage", "load", kube.KeyOf(load), "error", err)
	}
	return sharers
}

// checkLoadMemory has the containers killed whose share of memory is more than their limit allows, and
// their nodes looked at.
func (m *Manager) checkLoadMemory(context.Context) (again time.Duration, _ error) {
	t, nodes := m.newMeter(), sets.New[string]()
	for _, load := range m.loads.List() {
		if !slices.ContainsFunc(load.Spec.Points, func(p miniplanev1.LoadPoint) bool { return p.Memory != nil }) {
			continue
		}
		again = clock.Sooner(again, m.r.UntilTick(memoryCheckEvery, 0))
		if next, ok := behaviour.NextPoint(load, t.now); ok { // a peak may be shorter than a tick
			again = clock.Sooner(again, next.Sub(t.now))
		}
		_, sharing := m.podsSharing(load)
		for _, pod := range sharing {
			w := m.worker(kube.KeyOf(pod))
			if w == nil || w.uid != pod.UID {
				continue
			}
			_, memory, _ := t.demand(pod)
			nodes.Insert(pod.Spec.NodeName)
			w.locked(func() {
				c := w.state.Container(pod.Spec.Containers[0].Name)
				c.SetLoadMemory(memory)
				if c.OutOfMemory() {
					m.queue.Add(w.key)
				}
			})
		}
	}
	for name := range nodes {
		if t.lacksMemory(name) {
			m.pressure.Add(kube.Key{Name: name})
		}
	}
	return again, nil
}
