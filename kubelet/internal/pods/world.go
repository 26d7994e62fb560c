package pods

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/kubelet/internal/host"
	"github.com/miniplane/miniplane/kubelet/internal/lifecycle"
	"github.com/miniplane/miniplane/kubelet/internal/podenv"
	"github.com/miniplane/miniplane/kubelet/internal/storage"
)

// accessVolume starts the name of the volume that admission adds to every pod. Its ConfigMap is the
// work of a controller that may be off, so no pod waits for it.
const accessVolume = "kube-api-access-"

// world is a node as one pod meets it, during one call of its state machine.
type world struct {
	podenv.Reader
	ctx context.Context
	m   *Manager
	rec *record

	// needed says that the pod has asked for something, and waiting that it was not there.
	needed, waiting bool
	events          []lifecycle.Event
	err             error
}

func (m *Manager) newWorld(ctx context.Context, rec *record, pod *corev1.Pod, node *corev1.Node) *world {
	w := &world{ctx: ctx, m: m, rec: rec}
	w.Reader = podenv.Reader{Sources: m.stores, Pod: pod, Node: node, IP: rec.ip, HostIP: host.InternalIP(node), Need: w.need}
	return w
}

func (w *world) need(thing kube.Key) {
	w.needed = true
	w.m.waits.add(w.rec.key, thing)
}

// serve answers a sync's requests until it has no more.
func (w *world) serve(podSync *lifecycle.Sync) {
	for {
		request := podSync.Next()
		switch request.Kind {
		case lifecycle.NoRequest:
			return
		case lifecycle.AllocateResize:
			podSync.ResizeAllocated(w.allocateResize())
		case lifecycle.CreateSandbox:
			podSync.SandboxCreated(w.createSandbox())
		case lifecycle.PullImage:
			podSync.ImagePulled(w.m.ledger.pull(w.Node.Name, request.Container.Image))
		case lifecycle.ReadEnvironment:
			podSync.EnvironmentRead(w.readEnvironment(request.Container))
		}
	}
}

func (w *world) createSandbox() string {
	if !machine.Ready(w.Node) || w.waiting || w.err != nil {
		return ""
	}
	if failure := w.mount(); failure != nil {
		w.waiting = true
		if now := w.m.r.Clock.Now(); failure.Message != w.rec.mountFailure || now.Sub(w.rec.mountFailed) >= retryEvery {
			w.rec.mountFailure, w.rec.mountFailed = failure.Message, now
			w.events = append(w.events, *failure)
		}
		return ""
	}
	switch {
	case w.Pod.Spec.HostNetwork:
		w.IP = w.HostIP
	case w.m.fixed.Applies(w.Pod):
		w.IP, w.err = w.m.fixed.Address(w.ctx, w.Pod)
	default:
		w.IP, w.err = w.m.host.Addresses.Pod(w.ctx, w.Node.Name)
	}
	if w.err != nil {
		w.events = append(w.events, *warning("FailedCreatePodSandBox", "Failed to create pod sandbox: %v", w.err))
	}
	w.rec.ip = w.IP
	return w.IP
}

// mount returns what keeps the pod from its volumes, if anything does.
func (w *world) mount() *lifecycle.Event {
	for i := range w.Pod.Spec.Volumes {
		volume := &w.Pod.Spec.Volumes[i]
		if strings.HasPrefix(volume.Name, accessVolume) {
			continue
		}
		for _, source := range podenv.Projections(volume) {
			if _, err := w.Project(w.ctx, &source); err != nil {
				return warning("FailedMount", "MountVolume.SetUp failed for volume %q : %v", volume.Name, err)
			}
		}
	}
	return w.attach()
}

func (w *world) attach() *lifecycle.Event {
	for i := range w.Pod.Spec.Volumes {
		source := &w.Pod.Spec.Volumes[i]
		if placement.ClaimOf(w.Pod, source) == "" {
			continue
		}
		volume, err := w.BoundVolume(w.ctx, source)
		if err != nil {
			return warning("FailedMount", "Unable to attach or mount volumes: %v", err)
		}
		if !placement.Reaches(w.Node, volume) {
			return warning("FailedMount", "MountVolume.NodeAffinity check failed for volume %q : no matching NodeSelectorTerms", volume.Name)
		}
		if !exclusive(volume) {
			continue
		}
		if rival := w.m.ledger.attach(w.Pod, volume.Name); rival != "" {
			return warning("FailedAttachVolume", "Multi-Attach error for volume %q Volume is already used by pod(s) %s", volume.Name, rival)
		}
	}
	return nil
}

// exclusive reports whether a volume is a disk that only one node at a time can have.
func exclusive(volume *corev1.PersistentVolume) bool {
	spec := &volume.Spec
	shared := slices.Contains(spec.AccessModes, corev1.ReadWriteMany) || slices.Contains(spec.AccessModes, corev1.ReadOnlyMany)
	return !shared && (storage.Provisioned(volume) || spec.HostPath == nil && spec.Local == nil && spec.NFS == nil)
}

func warning(reason, format string, args ...any) *lifecycle.Event {
	return &lifecycle.Event{Type: corev1.EventTypeWarning, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (w *world) readEnvironment(c *corev1.Container) ([]string, error) {
	env, err := w.Environment(w.ctx, c)
	w.waiting = w.waiting || err != nil
	return env, err
}

func (w *world) allocateResize() (reason, message string) {
	w.need(kube.KeyOf(w.Node))
	reason, message = w.m.ledger.resize(w.Pod, w.Node)
	w.waiting = w.waiting || reason == corev1.PodReasonDeferred
	return reason, message
}
