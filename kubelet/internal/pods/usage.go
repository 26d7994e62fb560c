package pods

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/kubelet/internal/lifecycle"
)

// A meter reads usage at one moment.
type meter struct {
	m      *Manager
	now    time.Time
	shares map[string][]share // by namespace
	nodes  map[string][]*reading
}

// A reading is what a running pod uses.
type reading struct {
	pod        *corev1.Pod
	worker     *podWorker
	containers []containerReading
	// loadMilliCPU and metrics are its share of the Loads.
	loadMilliCPU int64
	metrics      map[string]float64
}

type containerReading struct {
	name string
	lifecycle.Usage
}

func (m *Manager) newMeter() *meter {
	return &meter{m: m, now: m.r.Clock.Now(), shares: map[string][]share{}, nodes: map[string][]*reading{}}
}

// node returns the readings of the pods that run on a node of this host. A node that is cut off has none.
func (t *meter) node(name string) []*reading {
	readings, known := t.nodes[name]
	node, exists := t.m.nodes.Named(name)
	if known || !exists || behaviour.Silent(node) {
		return readings
	}
	for _, pod := range t.m.pods.By(kube.PodsByNode, name) {
		if r := t.read(pod); len(r.containers) > 0 {
			readings = append(readings, r)
		}
	}
	shareCPU(readings, node.Status.Allocatable.Cpu().MilliValue())
	t.nodes[name] = readings
	return readings
}

// read returns what a pod would use if it had its node to itself.
func (t *meter) read(pod *corev1.Pod) *reading {
	r := &reading{pod: pod, worker: t.m.worker(kube.KeyOf(pod))}
	if r.worker == nil || r.worker.uid != pod.UID {
		return r
	}
	var memory int64
	r.loadMilliCPU, memory, r.metrics = t.demand(pod)
	r.worker.locked(func() {
		for _, c := range r.worker.state.Containers() {
			switch name := c.Spec.Name; {
			case !c.Running():
			case name == pod.Spec.Containers[0].Name:
				r.containers = append(r.containers, containerReading{name, c.Usage(r.loadMilliCPU, memory)})
			default:
				r.containers = append(r.containers, containerReading{name, c.Usage(0, 0)})
			}
		}
	})
	return r
}

// shareCPU cuts what containers use down to what their node has, as the kernel does: each may have a part
// in proportion to its request, and what one leaves goes to the others.
func shareCPU(readings []*reading, milliCPU int64) {
	var containers []*containerReading
	var wanted, weights float64
	weight := func(c *containerReading) float64 {
		const leastShares = 2
		return float64(max(c.Requests.Cpu().MilliValue(), leastShares))
	}
	for _, r := range readings {
		for i := range r.containers {
			c := &r.containers[i]
			containers, wanted, weights = append(containers, c), wanted+float64(c.MilliCPU), weights+weight(c)
		}
	}
	if wanted <= float64(milliCPU) {
		return
	}
	slices.SortStableFunc(containers, func(a, b *containerReading) int {
		return cmp.Compare(float64(a.MilliCPU)/weight(a), float64(b.MilliCPU)/weight(b))
	})
	for _, c := range containers {
		c.MilliCPU = min(c.MilliCPU, int64(float64(milliCPU)*weight(c)/weights))
		milliCPU, weights = milliCPU-c.MilliCPU, weights-weight(c)
	}
}

// pod returns the usage of a pod, which has no containers unless some run on this host.
func (t *meter) pod(pod *corev1.Pod) kubeletapi.PodUsage {
	usage := kubeletapi.PodUsage{Namespace: pod.Namespace, Name: pod.Name, Labels: pod.Labels}
	readings := t.node(pod.Spec.NodeName)
	at := slices.IndexFunc(readings, func(r *reading) bool { return r.pod.UID == pod.UID })
	if at < 0 {
		return usage
	}
	r := readings[at]
	usage.Metrics = r.metrics
	for _, c := range r.containers {
		usage.Containers = append(usage.Containers, kubeletapi.Consumer{Name: c.name, MilliCPU: c.MilliCPU, Memory: c.Memory})
		if c.name == pod.Spec.Containers[0].Name {
			usage.Served = 1
			if wanted := c.OwnMilliCPU + r.loadMilliCPU; c.MilliCPU < wanted {
				usage.Served = float64(c.MilliCPU) / float64(wanted)
			}
		}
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
		for _, r := range t.node(node.Name) {
			for _, c := range r.containers {
				total.MilliCPU += c.MilliCPU
				total.Memory += c.Memory
			}
		}
		usage.Nodes = append(usage.Nodes, total)
	}
	return usage
}
