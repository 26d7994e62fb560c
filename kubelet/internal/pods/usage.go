package pods

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// A meter reads usage at one moment.
type meter struct {
	m      *Manager
	now    time.Time
	shares map[string][]share // by namespace
}

func (m *Manager) newMeter() *meter {
	return &meter{m: m, now: m.r.Clock.Now(), shares: map[string][]share{}}
}

// pod returns the usage of a pod, which has no containers unless some run on this host.
func (t *meter) pod(pod *corev1.Pod) kubeletapi.PodUsage {
	usage := kubeletapi.PodUsage{Namespace: pod.Namespace, Name: pod.Name, Labels: pod.Labels}
	w := t.m.worker(kube.KeyOf(pod))
	if node, ok := t.m.nodes.Named(pod.Spec.NodeName); !ok || behaviour.Silent(node) || w == nil || w.uid != pod.UID {
		return usage
	}
	milliCPU, memory, metrics := t.demand(pod)
	usage.Metrics = metrics
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, c := range w.state.Containers() {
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

// NodeUsage returns the usage of the host's nodes that match and are not cut off. It is that of their pods.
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
				total.MilliCPU += c.MilliCPU
				total.Memory += c.Memory
			}
		}
		usage.Nodes = append(usage.Nodes, total)
	}
	return usage
}
