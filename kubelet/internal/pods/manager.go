// Package pods runs the pods of a host's nodes. It is the shell around package lifecycle: it admits a
// pod, does what its state machine requests, and writes the status and Events that come out. It also
// serves the pods' logs, usage and containers.
package pods

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/kubelet/internal/address"
	"github.com/miniplane/miniplane/kubelet/internal/containers"
	"github.com/miniplane/miniplane/kubelet/internal/host"
	"github.com/miniplane/miniplane/kubelet/internal/podenv"
	"github.com/miniplane/miniplane/kubelet/internal/storage"
)

const (
	parallelSyncs = 128
	// retryEvery is how often a pod that waits for an object looks again, should no change wake it.
	retryEvery = 2 * time.Minute
)

// Manager runs a host's pods.
type Manager struct {
	r       *runner.Runner
	host    *host.Host
	fixed   *address.Fixed
	folders *storage.Folders
	sources *podenv.Sources
	pods    kube.CachedClient[*corev1.Pod]
	nodes   kube.CachedClient[*corev1.Node]
	loads   kube.CachedClient[*miniplanev1.Load]
	queue   *runner.Queue
	sysctls Sysctls
	// pressure has the nodes whose memory is to be looked at. Its one worker notes when it has evicted from each.
	pressure  *runner.Queue
	evictedAt map[string]time.Time

	meter *meter
	// memoryCheck is the task of checkLoadMemory, which alone uses stopMemoryNews.
	memoryCheck    *runner.Task
	stopMemoryNews func()

	runtime      *containers.Runtime
	allocations  *allocations
	images       *nodeImages
	dependencies *dependencies

	mu      sync.Mutex
	workers map[kube.Key]*podWorker
}

// Register adds the loops that run a host's pods.
func Register(r *runner.Runner, h *host.Host, folders *storage.Folders, sysctls Sysctls) *Manager {
	m := &Manager{
		r: r, host: h, folders: folders, sysctls: sysctls, fixed: address.NewFixed(r), sources: podenv.NewSources(r, h.Joined),
		pods: runner.CachedClient(r, kube.Pods), nodes: runner.CachedClient(r, kube.Nodes), loads: runner.CachedClient(r, kube.Loads),
		images:  newNodeImages(),
		workers: map[kube.Key]*podWorker{}, evictedAt: map[string]time.Time{},
	}
	if !h.Joined {
		m.fixed.RegisterFreeing(r, h.First)
	}
	m.queue = r.Queue(parallelSyncs, m.reconcile)
	m.pressure = r.Sampling().Queue(1, m.relievePressure)
	m.runtime = containers.Register(r, h, folders, m.sources, m.queue.Add)
	m.meter = &meter{m: m, news: newNews(), sheets: map[string]*sheet{}, readings: map[*corev1.Pod]*reading{}}
	m.runtime.OnLively = m.meter.news.nodeChanged
	m.dependencies = newDependencies(m.queue)
	m.allocations = newAllocations(m.pods.Cache, m.dependencies)
	m.pods.OnChange(m.podChanged)
	m.nodes.OnChange(m.nodeChanged)
	for _, cache := range []kube.Metadata{m.sources.ConfigMaps, m.sources.Secrets, m.sources.Claims, m.sources.Volumes, m.sources.DeviceClaims} {
		cache.Observe(func(_, current metav1.Object) {
			if current != nil {
				m.dependencies.wake(kube.KeyOf(current))
			}
		})
	}
	m.memoryCheck, m.stopMemoryNews = r.Sampling().Task(m.checkLoadMemory), func() {}
	m.loads.OnChange(func(old, current *miniplanev1.Load) {
		m.meter.news.loadChanged(old, current)
		m.memoryCheck.Wake()
	})
	r.OnStart(m.restore)
	return m
}

func (m *Manager) podChanged(old, current *corev1.Pod) {
	m.meter.news.podChanged(old, current)
	pod := cmp.Or(current, old)
	if pod.Spec.NodeName == "" {
		return
	}
	// The scheduler hands out a pod's resources as soon as it sees this event, so they are freed here
	// and not in the queue, where the next pod could overtake.
	if current == nil || podstate.Terminal(current) {
		m.allocations.release(pod)
	} else if old != nil {
		m.allocations.supersede(current)
	}
	if node, ok := m.nodes.Named(pod.Spec.NodeName); ok && m.host.Runs(node) || current == nil {
		m.queue.AddObject(pod)
	}
}

func (m *Manager) nodeChanged(old, current *corev1.Node) {
	m.meter.news.nodeChanged(cmp.Or(current, old).Name)
	if current == nil {
		m.images.forget(old.Name)
	}
	// Of a node, only this much bears on its pods.
	type view struct {
		runs, ready bool
		fault       miniplanev1.NodeFault
		ip          string
	}
	viewOf := func(node *corev1.Node) view {
		if node == nil || !m.host.Runs(node) || !host.Reported(node) {
			return view{}
		}
		return view{true, machine.Ready(node), behaviour.Fault(node), machine.InternalIP(node)}
	}
	if viewOf(old) != viewOf(current) {
		for _, pod := range m.pods.By(kube.PodsByNode, cmp.Or(current, old).Name) {
			m.queue.AddObject(pod)
		}
	}
}

func (m *Manager) worker(key kube.Key) *podWorker {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.workers[key]
}

// findPod finds a pod for a request to its node, which fails if the node is cut off.
func (m *Manager) findPod(key kube.Key) (*podWorker, error) {
	pod, ok := m.pods.Get(key)
	if !ok {
		return nil, apierrors.NewNotFound(kube.Pods.GroupResource(), key.Name)
	}
	node, ok := m.nodes.Named(pod.Spec.NodeName)
	if ok && behaviour.Silent(node) {
		return nil, apierrors.NewServiceUnavailable(fmt.Sprintf("node %s does not answer: its fault is %q", node.Name, behaviour.Fault(node)))
	}
	w := m.worker(key)
	if !ok || w == nil || w.uid != pod.UID {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("pod %q is waiting to start: its node has not taken it on yet", key.Name))
	}
	return w, nil
}
