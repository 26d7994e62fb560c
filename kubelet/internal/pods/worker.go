package pods

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/clock"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/internal/runtime/wire"
	"github.com/miniplane/miniplane/kubelet/internal/containers"
	"github.com/miniplane/miniplane/kubelet/internal/host"
	"github.com/miniplane/miniplane/kubelet/internal/lifecycle"
)

// A podWorker holds what the kubelet knows of one pod. Unlike upstream's it has no goroutine: the
// manager's queue runs one sync of a pod at a time.
type podWorker struct {
	key     kube.Key
	uid     types.UID
	runtime *containers.Pod

	mu    sync.Mutex
	state *lifecycle.Pod
	ip    string
	// mountFailedAt is when a failure to mount was last reported, and mountFailure what it was.
	mountFailedAt time.Time
	mountFailure  string
	// eviction is why the node has chosen the pod to go, and memory is for usesMoreMemory.
	eviction string
	memory   int64
}

func (m *Manager) reconcile(ctx context.Context, key kube.Key) (time.Duration, error) {
	pod, exists := m.pods.Get(key)
	w := m.worker(key)
	if w != nil && (!exists || pod.UID != w.uid) {
		m.removeWorker(w)
		w = nil
	}
	if !exists {
		return 0, nil
	}
	defer m.meter.news.nodeChanged(pod.Spec.NodeName)
	node, ok := m.nodes.Named(pod.Spec.NodeName)
	if !ok || !m.host.Runs(node) || !host.Reported(node) {
		return 0, nil
	}
	if behaviour.Silent(node) {
		if w != nil && behaviour.Fault(node) == miniplanev1.FaultDown {
			w.locked(func() { w.state.PowerOff(m.r.Clock.Now()) })
		}
		return 0, nil // a pod that runs on catches up when its node returns
	}
	if w == nil {
		w = m.addWorker(ctx, pod, node)
	}
	var again time.Duration
	if !podstate.Terminal(pod) {
		var err error
		pod, again, err = m.syncPod(ctx, w, pod, node)
		if err != nil {
			return again, kube.IgnoreNotFound(err)
		}
	}
	if grace := pod.DeletionGracePeriodSeconds; grace != nil && *grace > 0 && podstate.Terminal(pod) {
		return 0, m.pods.Delete(ctx, pod, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), PropagationPolicy: propagationOf(pod)})
	}
	return again, nil
}

// propagationOf returns the propagation that a pod's deletion was asked with.
func propagationOf(pod *corev1.Pod) *metav1.DeletionPropagation {
	switch {
	case slices.Contains(pod.Finalizers, metav1.FinalizerOrphanDependents):
		return new(metav1.DeletePropagationOrphan)
	case slices.Contains(pod.Finalizers, metav1.FinalizerDeleteDependents):
		return new(metav1.DeletePropagationForeground)
	}
	return nil
}

// addWorker takes on a pod, which is admitted unless it has been before.
func (m *Manager) addWorker(ctx context.Context, pod *corev1.Pod, node *corev1.Node) *podWorker {
	w := &podWorker{key: kube.KeyOf(pod), uid: pod.UID, ip: pod.Status.PodIP, runtime: m.runtime.AddPod(pod, node)}
	w.state = lifecycle.New(pod, w.runtime, m.r.Clock.Now())
	switch {
	case podstate.Terminal(pod):
	case pod.Status.StartTime != nil:
		m.allocations.restore(pod)
		if w.ip != "" {
			_ = m.newRequests(ctx, w, pod, node).attachVolumes() // it has its volumes, whatever has become of their claims
		}
	case pod.DeletionTimestamp == nil:
		reason, message := m.admit(ctx, pod, node)
		if reason != "" {
			w.state.Reject(reason, message)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.workers[w.key] = w
	return w
}

// admit allocates a pod's resources, or returns why it cannot run on its node.
func (m *Manager) admit(ctx context.Context, pod *corev1.Pod, node *corev1.Node) (reason, message string) {
	if reason, message = m.sysctls.refusal(pod, node); reason != "" {
		return reason, message
	}
	reason, message = m.allocations.admit(pod, node)
	if reason == "" {
		return "", ""
	}
	// The scheduler may have seen a newer node than the cache has.
	live, err := m.nodes.API.Get(ctx, kube.KeyOf(node))
	if err != nil {
		return reason, message
	}
	return m.allocations.admit(pod, live)
}

// syncPod runs a pod's state machine, and writes the status and then the Events that come out.
// It returns the pod with that status.
func (m *Manager) syncPod(ctx context.Context, w *podWorker, pod *corev1.Pod, node *corev1.Node) (_ *corev1.Pod, again time.Duration, err error) {
	requests := m.newRequests(ctx, w, pod, node)
	var result lifecycle.Result
	held := false
	w.locked(func() {
		held = behaviour.Held(pod) && !podstate.Terminating(pod) && w.eviction == ""
		if held {
			return
		}
		in := lifecycle.Input{Pod: pod, Now: m.r.Clock.Now(), HostIP: requests.HostIP, NodeReady: machine.Ready(node)}
		in.Eviction, again = w.runtime.Eviction(pod, in.Now)
		in.Eviction = cmp.Or(w.eviction, in.Eviction)
		podSync := w.state.Sync(in)
		requests.serve(&podSync)
		result = podSync.Result()
		if w.eviction != "" && !podstate.Holds(pod, corev1.DisruptionTarget) {
			result.Status = podstate.WithCondition(&corev1.Pod{Status: result.Status}, corev1.PodCondition{
				Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: corev1.PodReasonTerminationByKubelet, Message: w.eviction,
			}, in.Now).Status
		}
		if w.usesMoreMemory() {
			m.meter.news.nodeChanged(node.Name)
			m.pressure.Add(kube.KeyOf(node))
		}
	})
	if held {
		return pod, 0, nil
	}

	updated := *pod
	updated.Status = result.Status
	if behaviour.Dumped(pod) && sameCourse(pod, &updated) {
		updated.Status = pod.Status
	} else if !wire.Equal(&pod.Status, &updated.Status) {
		_, err = m.pods.UpdateStatus(ctx, &updated)
	}
	about := runner.Reference(kube.Pods, pod)
	for _, e := range append(requests.events, result.Events...) {
		about.FieldPath = e.FieldPath
		m.r.Record(runner.Event{About: about, Type: e.Type, Reason: e.Reason, Message: e.Message, Host: node.Name})
	}

	if requests.blocked {
		again = clock.Sooner(again, m.r.UntilTick(retryEvery, 0))
	} else if requests.addedDependency {
		m.dependencies.clear(w.key)
	}
	if !result.NextSync.IsZero() {
		left := max(result.NextSync.Sub(m.r.Clock.Now()), time.Nanosecond)
		again = clock.Sooner(again, left)
	}
	return &updated, again, cmp.Or(err, requests.err)
}

// sameCourse reports whether nothing has happened to a pod between two statuses. A pod from a dump then keeps
// the one that its real kubelet wrote, which differs from ours in many small ways.
func sameCourse(a, b *corev1.Pod) bool {
	same := func(a, b corev1.ContainerStatus) bool {
		return a.Ready == b.Ready && a.RestartCount == b.RestartCount && (a.State.Running == nil) == (b.State.Running == nil) &&
			(a.Resources == nil || equality.Semantic.DeepEqual(a.Resources, b.Resources))
	}
	sameAll := func(as, bs []corev1.ContainerStatus) bool {
		return len(as) == len(bs) && !slices.ContainsFunc(as, func(a corev1.ContainerStatus) bool {
			return !slices.ContainsFunc(bs, func(b corev1.ContainerStatus) bool { return a.Name == b.Name && same(a, b) })
		})
	}
	return a.Status.Phase == b.Status.Phase && podstate.Ready(a) == podstate.Ready(b) && a.Status.Reason == b.Status.Reason &&
		podstate.Holds(a, corev1.PodResizePending) == podstate.Holds(b, corev1.PodResizePending) &&
		sameAll(a.Status.ContainerStatuses, b.Status.ContainerStatuses) && sameAll(a.Status.InitContainerStatuses, b.Status.InitContainerStatuses) &&
		sameAll(a.Status.EphemeralContainerStatuses, b.Status.EphemeralContainerStatuses)
}

// removeWorker frees what a pod that is gone had.
func (m *Manager) removeWorker(w *podWorker) {
	m.mu.Lock()
	delete(m.workers, w.key)
	m.mu.Unlock()
	m.dependencies.clear(w.key)

	w.mu.Lock()
	defer w.mu.Unlock()
	w.state.PowerOff(m.r.Clock.Now())
	w.runtime.Remove()
	m.host.Addresses.ReleasePod(w.ip)
}

// locked gives the lock back even if f panics, so that the pod can still be deleted.
func (w *podWorker) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}
