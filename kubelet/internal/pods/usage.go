package pods

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// PodUsage implements kubeletapi.Meter.
func (m *Manager) PodUsage(key kube.Key, selector labels.Selector) kubeletapi.Usage {
	var candidates []*corev1.Pod
	switch pod, ok := m.pods.Get(key); {
	case ok:
		candidates = append(candidates, pod)
	case key.Name != "":
	case key.Namespace != "":
		candidates, selector = m.pods.Select(key.Namespace, selector), labels.Everything()
	default:
		candidates = m.pods.List()
	}
	// Autoscalers ask side by side, so what needs only the pods is done before the lock.
	candidates = slices.DeleteFunc(candidates, func(pod *corev1.Pod) bool { return !selector.Matches(labels.Set(pod.Labels)) })
	blanks, first := make([]kubeletapi.PodUsage, len(candidates)), make([]kubeletapi.Consumer, len(candidates))
	for i, pod := range candidates {
		blanks[i] = kubeletapi.PodUsage{Namespace: pod.Namespace, Name: pod.Name, Labels: pod.Labels, Containers: first[i : i : i+1]}
	}
	t := m.meter
	defer t.lock()()
	usage := kubeletapi.Usage{Time: t.now, SteadyUntil: behaviour.Forever, Pods: blanks[:0]}
	for i, pod := range candidates {
		s, r := t.pod(pod)
		usage.SteadyUntil = earlier(usage.SteadyUntil, s.steadyUntil)
		if r != nil {
			usage.Pods = append(usage.Pods, r.filledIn(blanks[i]))
		}
	}
	return usage
}

func (r *reading) filledIn(usage kubeletapi.PodUsage) kubeletapi.PodUsage {
	usage.Metrics = r.metrics()
	for i := range r.containers {
		c := &r.containers[i]
		usage.Containers = append(usage.Containers, kubeletapi.Consumer{Name: c.name, MilliCPU: c.MilliCPU, Memory: c.Memory})
		if c.first {
			usage.Served = 1
			if wanted := c.OwnMilliCPU + r.loadMilliCPU; c.MilliCPU < wanted {
				usage.Served = float64(c.MilliCPU) / float64(wanted)
			}
		}
	}
	return usage
}

// NodeUsage implements kubeletapi.Meter. A node uses what its pods do.
func (m *Manager) NodeUsage(name string, selector labels.Selector) kubeletapi.Usage {
	t := m.meter
	defer t.lock()()
	usage := kubeletapi.Usage{Time: t.now}
	for _, node := range m.host.Nodes() {
		if name != "" && node.Name != name || behaviour.Silent(node) || !selector.Matches(labels.Set(node.Labels)) {
			continue
		}
		total := kubeletapi.Consumer{Name: node.Name}
		for _, r := range t.node(node.Name).readings {
			for _, c := range r.containers {
				total.MilliCPU += c.MilliCPU
				total.Memory += c.Memory
			}
		}
		usage.Nodes = append(usage.Nodes, total)
	}
	return usage
}

// WatchUsage implements kubeletapi.Meter. What a pod gets depends on all others on its node.
func (m *Manager) WatchUsage(namespace string, selector labels.Selector, changed func()) (stop func()) {
	t := m.meter
	defer t.lock()()
	var topics []topic
	for _, pod := range m.pods.Select(namespace, selector) {
		if pod.Spec.NodeName == "" {
			continue
		}
		topics = append(topics, topic{node: pod.Spec.NodeName})
		for _, r := range t.node(pod.Spec.NodeName).readings {
			for _, s := range r.shares {
				topics = append(topics, topic{share: s})
			}
		}
	}
	return t.news.listen(topics, changed)
}

var nodesByKubelet = kube.Index[*corev1.Node]{Name: "kubelet", Values: func(node *corev1.Node) []string {
	return []string{node.Annotations[kubeletapi.AnnotationFingerprint]}
}}

// Alone implements kubeletapi.Meter.
func (m *Manager) Alone() bool {
	return !m.host.Joined && m.nodes.Count(nodesByKubelet, m.host.Endpoint.Fingerprint)+m.nodes.Count(nodesByKubelet, "") == m.nodes.Len()
}
