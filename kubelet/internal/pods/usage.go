package pods

import (
	"context"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

const (
	// weighEvery is how often the memory of Loads is held against the containers' limits.
	weighEvery = 10 * time.Second
	// maxShare keeps absurd demands from overflowing.
	maxShare = 1e15
)

// A share is the part of a Load that falls to each Ready pod that it selects.
type share struct {
	behaviour.Demand
	selector labels.Selector
}

// A meter reads usage at one moment.
type meter struct {
	m      *Manager
	now    time.Time
	shares map[string][]share // by namespace
}

func (m *Manager) newMeter() *meter {
	return &meter{m: m, now: m.r.Clock.Now(), shares: map[string][]share{}}
}

func (t *meter) sharesIn(namespace string) []share {
	shares, known := t.shares[namespace]
	if known {
		return shares
	}
	for _, load := range t.m.loads.InNamespace(namespace) {
		selector, served := t.m.served(load)
		sharers := len(served)
		if sharers > 0 && t.m.host.Joined {
			sharers = t.m.askSharers(load)
		}
		if sharers == 0 {
			continue
		}
		s, count := share{behaviour.DemandOf(load, t.now), selector}, float64(sharers)
		s.CPU, s.Memory = s.CPU/count, s.Memory/count
		for name := range s.Metrics {
			s.Metrics[name] /= count
		}
		shares = append(shares, s)
	}
	t.shares[namespace] = shares
	return shares
}

// served returns a Load's selector and the pods that share it, as far as the host sees them.
func (m *Manager) served(load *miniplanev1.Load) (labels.Selector, []*corev1.Pod) {
	selector, err := metav1.LabelSelectorAsSelector(load.Spec.Selector)
	if err != nil {
		return nil, nil
	}
	return selector, slices.DeleteFunc(m.pods.Select(load.Namespace, selector), func(pod *corev1.Pod) bool { return !serving(pod) })
}

func serving(pod *corev1.Pod) bool { return podstate.Ready(pod) && !podstate.Terminating(pod) }

// demand sums a pod's shares. They fall to its first container.
func (t *meter) demand(pod *corev1.Pod) (milliCPU, memory int64, metrics map[string]float64) {
	var cores, bytes float64
	part := 0.0
	if serving(pod) {
		part = 1
	}
	for _, s := range t.sharesIn(pod.Namespace) {
		if !s.selector.Matches(labels.Set(pod.Labels)) {
			continue
		}
		cores, bytes = cores+part*s.CPU, bytes+part*s.Memory
		for name, value := range s.Metrics {
			if metrics == nil {
				metrics = map[string]float64{}
			}
			metrics[name] += part * value
		}
	}
	return int64(math.Round(min(cores*1000, maxShare))), int64(math.Round(min(bytes, maxShare))), metrics
}

// pod returns the usage of a pod, which has no containers unless some run on this host.
func (t *meter) pod(pod *corev1.Pod) kubeletapi.PodUsage {
	usage := kubeletapi.PodUsage{Namespace: pod.Namespace, Name: pod.Name, Labels: pod.Labels}
	rec := t.m.record(kube.KeyOf(pod))
	if node, ok := t.m.nodes.Named(pod.Spec.NodeName); !ok || behaviour.Silent(node) || rec == nil || rec.uid != pod.UID {
		return usage
	}
	milliCPU, memory, metrics := t.demand(pod)
	usage.Metrics = metrics
	rec.mu.Lock()
	defer rec.mu.Unlock()
	for _, c := range rec.state.Containers() {
		if !c.Running() {
			continue
		}
		used := kubeletapi.Consumer{Name: c.Spec.Name}
		if used.Name == pod.Spec.Containers[0].Name {
			used.MilliCPU, used.Memory = c.Usage(milliCPU, memory)
		} else {
			used.MilliCPU, used.Memory = c.Usage(0, 0)
		}
		usage.Containers = append(usage.Containers, used)
	}
	return usage
}

// PodUsage returns the usage of the host's running pods that match. An empty namespace or name matches all.
func (m *Manager) PodUsage(key kube.Key, selector labels.Selector) kubeletapi.Usage {
	var candidates []*corev1.Pod
	switch pod, ok := m.pods.Get(key); {
	case ok:
		candidates = append(candidates, pod)
	case key.Name != "":
	case key.Namespace != "":
		candidates = m.pods.Select(key.Namespace, selector)
	default:
		candidates = m.pods.List()
	}
	t := m.newMeter()
	usage := kubeletapi.Usage{Time: t.now}
	for _, pod := range candidates {
		if !selector.Matches(labels.Set(pod.Labels)) {
			continue
		}
		if used := t.pod(pod); len(used.Containers) > 0 {
			usage.Pods = append(usage.Pods, used)
		}
	}
	return usage
}

// NodeUsage returns the usage of the host's answering nodes that match, which is that of their pods.
func (m *Manager) NodeUsage(name string, selector labels.Selector) kubeletapi.Usage {
	t := m.newMeter()
	usage := kubeletapi.Usage{Time: t.now}
	for _, node := range m.host.Nodes() {
		if name != "" && node.Name != name || behaviour.Silent(node) || !selector.Matches(labels.Set(node.Labels)) {
			continue
		}
		total := kubeletapi.Consumer{Name: node.Name}
		for _, pod := range m.pods.By(kube.PodsByNode, node.Name) {
			for _, c := range t.pod(pod).Containers {
				total.MilliCPU, total.Memory = total.MilliCPU+c.MilliCPU, total.Memory+c.Memory
			}
		}
		usage.Nodes = append(usage.Nodes, total)
	}
	return usage
}

// weighLoads has the containers killed whose share of memory is more than their limit allows.
func (m *Manager) weighLoads(context.Context) (again time.Duration, _ error) {
	t := m.newMeter()
	for _, load := range m.loads.List() {
		if !slices.ContainsFunc(load.Spec.Points, func(p miniplanev1.LoadPoint) bool { return p.Memory != nil }) {
			continue
		}
		again = m.r.UntilTick(weighEvery, 0)
		_, served := m.served(load)
		for _, pod := range served {
			rec := m.record(kube.KeyOf(pod))
			if rec == nil || rec.uid != pod.UID {
				continue
			}
			_, memory, _ := t.demand(pod)
			rec.locked(func() {
				c := rec.state.Container(pod.Spec.Containers[0].Name)
				c.SetLoadMemory(memory)
				if c.OutOfMemory() {
					m.queue.Add(rec.key)
				}
			})
		}
	}
	return again, nil
}
