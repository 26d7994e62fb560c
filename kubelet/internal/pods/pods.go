// Package pods runs the pods of a host's nodes: it admits them, feeds their state machines, and
// reports what comes out. It also answers for their logs, usage and files.
package pods

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/model/clusterdns"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/panics"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/kubelet/internal/address"
	"github.com/miniplane/miniplane/kubelet/internal/annotated"
	"github.com/miniplane/miniplane/kubelet/internal/host"
	"github.com/miniplane/miniplane/kubelet/internal/lifecycle"
	"github.com/miniplane/miniplane/kubelet/internal/podenv"
	"github.com/miniplane/miniplane/kubelet/internal/storage"
)

const (
	workers = 128
	// retryEvery is how often a pod that waits for an object looks again unprompted.
	retryEvery = 2 * time.Minute
)

// Manager runs a host's pods.
type Manager struct {
	r       *runner.Runner
	host    *host.Host
	fixed   *address.Fixed
	folders *storage.Folders
	stores  *podenv.Sources
	pods    kube.CachedClient[*corev1.Pod]
	nodes   kube.CachedClient[*corev1.Node]
	loads   kube.CachedClient[*miniplanev1.Load]
	queue   *runner.Queue
	ledger  *ledger
	waits   *waits
	zone    func() *clusterdns.Zone

	mu      sync.Mutex
	records map[kube.Key]*record
}

// A record is a pod that has reached its node.
type record struct {
	key kube.Key
	uid types.UID

	mu    sync.Mutex
	state *lifecycle.Pod
	ip    string
	// mountFailed is when a failure to mount was last reported, and mountFailure what it was.
	mountFailed  time.Time
	mountFailure string
	hasFiles     bool
	gone         bool
	// changed, unless it is nil, is closed at the next step.
	changed chan struct{}
}

// Register adds the loops that run a host's pods.
func Register(r *runner.Runner, h *host.Host, folders *storage.Folders) *Manager {
	m := &Manager{
		r: r, host: h, folders: folders, fixed: address.NewFixed(r), stores: podenv.NewStores(r, h.Joined),
		pods: runner.CachedClient(r, kube.Pods), nodes: runner.CachedClient(r, kube.Nodes), loads: runner.CachedClient(r, kube.Loads),
		records: map[kube.Key]*record{},
		zone:    sync.OnceValue(func() *clusterdns.Zone { return clusterdns.New(r.Caches) }),
	}
	if !h.Joined {
		m.fixed.RegisterFreeing(r, h.First)
	}
	m.queue = r.Queue(workers, m.reconcile)
	m.waits = newWaits(m.queue)
	m.ledger = newLedger(m.pods.Cache, m.waits)
	m.pods.OnChange(m.podChanged)
	m.nodes.OnChange(m.nodeChanged)
	for _, cache := range []kube.Metadata{m.stores.ConfigMaps, m.stores.Secrets, m.stores.Claims, m.stores.Volumes} {
		cache.Observe(func(_, current metav1.Object) {
			if current != nil {
				m.waits.wake(kube.KeyOf(current))
			}
		})
	}
	weighing := r.Task(m.weighLoads)
	m.loads.Observe(func(_, _ metav1.Object) { weighing.Wake() })
	r.OnStart(m.restore)
	return m
}

func (m *Manager) podChanged(old, current *corev1.Pod) {
	pod := cmp.Or(current, old)
	if pod.Spec.NodeName == "" {
		return
	}
	// The scheduler hands out a pod's room as soon as it sees this event, so the room is freed here
	// and not in the queue, where the next pod could overtake.
	if current == nil || podstate.Terminal(current) {
		m.ledger.release(pod)
	}
	if node, ok := m.nodes.Named(pod.Spec.NodeName); ok && m.host.Runs(node) || current == nil {
		m.queue.AddObject(pod)
	}
}

func (m *Manager) nodeChanged(old, current *corev1.Node) {
	if current == nil {
		m.ledger.forgetImages(old.Name)
	}
	type view struct {
		runs, ready bool
		fault       miniplanev1.NodeFault
		ip          string
	}
	see := func(node *corev1.Node) view {
		if node == nil || !m.host.Runs(node) || !host.Reported(node) {
			return view{}
		}
		return view{true, machine.Ready(node), behaviour.Fault(node), host.InternalIP(node)}
	}
	if see(old) != see(current) {
		for _, pod := range m.pods.By(kube.PodsByNode, cmp.Or(current, old).Name) {
			m.queue.AddObject(pod)
		}
	}
}

// restore takes over the pods that an earlier run has started, before any new one can take their
// room, and removes the files of those that have gone since.
func (m *Manager) restore(ctx context.Context) error {
	withFiles, err := m.folders.Pods()
	if err != nil {
		return err
	}
	stale := sets.New(withFiles...)
	for _, node := range m.host.Nodes() {
		for _, pod := range m.pods.By(kube.PodsByNode, node.Name) {
			if pod.Status.StartTime == nil {
				continue
			}
			// The pod's reconcile meets the same panic, reports it and backs off.
			_ = panics.Catch(func() error {
				m.receive(ctx, pod, node).hasFiles = stale.Has(pod.UID)
				return nil
			})
			stale.Delete(pod.UID)
		}
	}
	if len(stale) > 0 {
		for _, pod := range m.pods.List() {
			stale.Delete(pod.UID) // it may be of another host that shares the folder
		}
	}
	for uid := range stale {
		err = errors.Join(err, m.folders.Remove(storage.OfPod(uid)))
	}
	return err
}

func (m *Manager) record(key kube.Key) *record {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.records[key]
}

func (m *Manager) reconcile(ctx context.Context, key kube.Key) (time.Duration, error) {
	pod, exists := m.pods.Get(key)
	rec := m.record(key)
	if rec != nil && (!exists || pod.UID != rec.uid) {
		m.forget(rec)
		rec = nil
	}
	if !exists {
		return 0, nil
	}
	node, ok := m.nodes.Named(pod.Spec.NodeName)
	if !ok || !m.host.Runs(node) || !host.Reported(node) {
		return 0, nil
	}
	if behaviour.Silent(node) {
		if rec != nil && behaviour.Fault(node) == miniplanev1.FaultDown {
			rec.locked(func() { rec.state.PowerOff(m.r.Clock.Now()) })
		}
		return 0, nil // a pod that runs on catches up when its node returns
	}
	if rec == nil {
		rec = m.receive(ctx, pod, node)
	}
	var again time.Duration
	if !podstate.Terminal(pod) {
		var err error
		if pod, again, err = m.advance(ctx, rec, pod, node); err != nil {
			return again, kube.IgnoreNotFound(err)
		}
	}
	if grace := pod.DeletionGracePeriodSeconds; grace != nil && *grace > 0 && podstate.Terminal(pod) {
		return 0, m.pods.Delete(ctx, pod, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), PropagationPolicy: policyOf(pod)})
	}
	return again, nil
}

// policyOf keeps the propagation that a pod's deletion was asked with.
func policyOf(pod *corev1.Pod) *metav1.DeletionPropagation {
	switch {
	case slices.Contains(pod.Finalizers, metav1.FinalizerOrphanDependents):
		return new(metav1.DeletePropagationOrphan)
	case slices.Contains(pod.Finalizers, metav1.FinalizerDeleteDependents):
		return new(metav1.DeletePropagationForeground)
	}
	return nil
}

// receive makes the record of a pod, which is admitted unless it has been before.
func (m *Manager) receive(ctx context.Context, pod *corev1.Pod, node *corev1.Node) *record {
	rec := &record{key: kube.KeyOf(pod), uid: pod.UID, ip: pod.Status.PodIP, state: lifecycle.New(pod, annotated.Runtime{}, m.r.Clock.Now())}
	switch {
	case podstate.Terminal(pod):
	case pod.Status.StartTime != nil:
		m.ledger.charge(pod)
		if rec.ip != "" {
			_ = m.newWorld(ctx, rec, pod, node).attach() // it has its volumes, whatever has become of their claims
		}
	case pod.DeletionTimestamp == nil:
		reason, message := m.ledger.admit(pod, node)
		if reason != "" {
			// The scheduler may have seen a newer node than the cache has.
			if live, err := m.nodes.API.Get(ctx, kube.KeyOf(node)); err == nil {
				reason, message = m.ledger.admit(pod, live)
			}
		}
		if reason != "" {
			rec.state.Reject(reason, message)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.records[rec.key] = rec
	return rec
}

// advance steps a pod's state machine and reports the outcome. It returns the pod as it is then.
func (m *Manager) advance(ctx context.Context, rec *record, pod *corev1.Pod, node *corev1.Node) (*corev1.Pod, time.Duration, error) {
	world := m.newWorld(ctx, rec, pod, node)
	var result lifecycle.Result
	rec.locked(func() {
		podSync := rec.state.Sync(lifecycle.Input{Pod: pod, Now: m.r.Clock.Now(), HostIP: world.HostIP, NodeReady: machine.Ready(node)})
		world.serve(&podSync)
		result = podSync.Result()
		rec.notify()
	})
	updated := *pod
	updated.Status = result.Status
	events, due := append(world.events, result.Events...), result.NextSync

	var err error
	if !sameStatus(&pod.Status, &updated.Status) {
		_, err = m.pods.UpdateStatus(ctx, &updated)
	}
	about := runner.Reference(kube.Pods, pod)
	for _, e := range events {
		about.FieldPath = e.FieldPath
		m.r.Record(runner.Event{About: about, Type: e.Type, Reason: e.Reason, Message: e.Message, Host: node.Name})
	}

	var again time.Duration
	if world.waiting {
		again = m.r.UntilTick(retryEvery, 0)
	} else if world.needed {
		m.waits.clear(rec.key)
	}
	if !due.IsZero() {
		left := max(due.Sub(m.r.Clock.Now()), time.Nanosecond)
		again = min(left, cmp.Or(again, left))
	}
	return &updated, again, cmp.Or(err, world.err)
}

// sameStatus compares two statuses as the API stores them, to the second.
func sameStatus(a, b *corev1.PodStatus) bool {
	if a.Phase != b.Phase || a.Size() != b.Size() {
		return false
	}
	first, _ := a.Marshal()
	second, _ := b.Marshal()
	return bytes.Equal(first, second)
}

// forget frees what a pod that is gone had.
func (m *Manager) forget(rec *record) {
	m.mu.Lock()
	delete(m.records, rec.key)
	m.mu.Unlock()
	m.waits.clear(rec.key)

	rec.mu.Lock()
	defer rec.mu.Unlock()
	rec.gone = true
	rec.notify()
	m.host.Addresses.ReleasePod(rec.ip)
	if rec.hasFiles {
		if err := m.folders.Remove(storage.OfPod(rec.uid)); err != nil {
			m.r.Log.Warn("the files of a deleted pod could not be removed", "pod", rec.key, "error", err)
		}
	}
}

// locked gives the lock back even if f panics, so that the pod can still be deleted.
func (rec *record) locked(f func()) {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	f()
}

func (rec *record) notify() {
	if rec.changed != nil {
		close(rec.changed)
		rec.changed = nil
	}
}
