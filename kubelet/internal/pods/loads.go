package pods

import (
	"context"
	"math"
	"net/url"
	"slices"
	"sync/atomic"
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
	load     *miniplanev1.Load
	selector labels.Selector
	// counted says that there has been no news of its pods since they were.
	counted atomic.Bool

	// The rest is the meter's.
	behaviour.Demand
	sharers     int
	round       uint64
	steadyUntil time.Time
}

func newShare(load *miniplanev1.Load) *share {
	selector, err := metav1.LabelSelectorAsSelector(load.Spec.Selector)
	if err != nil {
		selector = labels.Nothing()
	}
	return &share{load: load, selector: selector}
}

func (t *meter) update(s *share) {
	if s.round == t.round {
		return
	}
	if !s.counted.Swap(true) || t.m.host.Joined {
		s.sharers = len(t.m.podsSharing(s))
		if s.sharers > 0 && t.m.host.Joined {
			s.sharers = t.m.askSharers(s.load)
		}
	}
	s.round, s.Demand, s.steadyUntil = t.round, behaviour.Demand{}, behaviour.Forever
	if s.sharers == 0 {
		return
	}
	s.Demand = behaviour.DemandOf(s.load, t.now)
	s.steadyUntil = s.SteadyUntil(s.load, t.now)
	count := float64(s.sharers)
	s.CPU /= count
	s.Memory /= count
	for name := range s.Metrics {
		s.Metrics[name] /= count
	}
}

// podsSharing returns the pods that share a Load, as far as the host sees them.
func (m *Manager) podsSharing(s *share) []*corev1.Pod {
	return slices.DeleteFunc(m.pods.Select(s.load.Namespace, s.selector), func(pod *corev1.Pod) bool { return !podstate.InService(pod) })
}

// demand sums a pod's shares. They fall to its first container.
func (t *meter) demand(r *reading) (milliCPU, memory int64) {
	var cores, bytes float64
	for _, s := range r.shares {
		t.update(s)
		cores += r.part * s.CPU
		bytes += r.part * s.Memory
	}
	return int64(math.Round(min(cores*1000, maxShare))), int64(math.Round(min(bytes, maxShare)))
}

// metrics sums a pod's shares of the named ones.
func (r *reading) metrics() (metrics map[string]float64) {
	for _, s := range r.shares {
		for name, value := range s.Metrics {
			if metrics == nil {
				metrics = map[string]float64{}
			}
			metrics[name] += r.part * value
		}
	}
	return metrics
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
// their nodes looked at. In a skip it leaves out the ticks that could find nothing new.
func (m *Manager) checkLoadMemory(context.Context) (again time.Duration, _ error) {
	t, nodes := m.meter, sets.New[string]()
	m.stopMemoryNews()
	shares := slices.DeleteFunc(t.news.allShares(), func(s *share) bool {
		return !slices.ContainsFunc(s.load.Spec.Points, func(p miniplanev1.LoadPoint) bool { return p.Memory != nil })
	})
	if len(shares) == 0 {
		return 0, nil
	}
	m.stopMemoryNews = t.news.listen([]topic{{}}, func() { m.memoryCheck.WakeAfter(m.r.UntilTick(memoryCheckEvery, 0)) })
	defer t.lock()()
	steadyUntil := behaviour.Forever
	for _, s := range shares {
		if next, ok := behaviour.NextPoint(s.load, t.now); ok { // a peak may be shorter than a tick
			again = clock.Sooner(again, next.Sub(t.now))
		}
		for _, pod := range m.podsSharing(s) {
			sheet, r := t.pod(pod)
			nodes.Insert(pod.Spec.NodeName)
			steadyUntil = earlier(steadyUntil, sheet.steadyUntil)
			if r != nil {
				m.setLoadMemory(r)
			}
		}
	}
	for name := range nodes {
		if t.lacksMemory(name) {
			m.pressure.Add(kube.Key{Name: name})
		}
	}
	if !m.r.Elide.Skipping() || m.host.Joined {
		steadyUntil = t.now
	}
	return clock.Sooner(again, m.r.UntilTickFrom(steadyUntil, memoryCheckEvery, 0)), nil
}

func (m *Manager) setLoadMemory(r *reading) {
	r.worker.locked(func() {
		c := r.worker.state.Container(r.pod.Spec.Containers[0].Name)
		c.SetLoadMemory(r.loadMemory)
		if c.OutOfMemory() {
			m.queue.Add(r.worker.key)
		}
	})
}
