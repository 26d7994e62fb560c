package pods

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/kubelet/internal/lifecycle"
	"github.com/miniplane/miniplane/kubelet/internal/podenv"
)

// requests does what a pod's state machine requests during one sync. All of a sync's reads are here.
type requests struct {
	podenv.Reader
	ctx    context.Context
	m      *Manager
	worker *podWorker

	// addedDependency says that the pod has looked for an object or for resources, and blocked that it lacks one.
	addedDependency, blocked bool
	events                   []lifecycle.Event
	err                      error
}

func (m *Manager) newRequests(ctx context.Context, worker *podWorker, pod *corev1.Pod, node *corev1.Node) *requests {
	r := &requests{ctx: ctx, m: m, worker: worker}
	r.Reader = podenv.Reader{Sources: m.sources, Pod: pod, Node: node, IP: worker.ip, HostIP: machine.InternalIP(node), BeforeRead: r.dependOn}
	return r
}

func (r *requests) dependOn(object kube.Key) {
	r.addedDependency = true
	r.m.dependencies.add(r.worker.key, object)
}

// serve answers a sync's requests until it has no more.
func (r *requests) serve(podSync *lifecycle.Sync) {
	for {
		request := podSync.Next()
		switch request.Kind {
		case lifecycle.NoRequest:
			return
		case lifecycle.AllocateResize:
			podSync.ResizeAllocated(r.allocateResize())
		case lifecycle.CreateSandbox:
			podSync.SandboxCreated(r.createSandbox())
		case lifecycle.PullImage:
			podSync.ImagePulled(r.m.images.pull(r.Node.Name, request.Container.Image))
		case lifecycle.ReadEnvironment:
			podSync.EnvironmentRead(r.readEnvironment(request.Container))
		}
	}
}

// createSandbox returns the pod's address, or "" while it must wait for its node, its volumes or its devices.
func (r *requests) createSandbox() string {
	if !machine.Ready(r.Node) || r.blocked || r.err != nil {
		return ""
	}
	failure := r.mountVolumes()
	if failure == nil {
		failure = r.prepareDevices()
	}
	if err := podenv.CheckHostname(r.Pod); failure == nil && err != nil {
		failure = warning("FailedCreatePodSandBox", "Failed to create pod sandbox: %v", err)
	}
	if failure != nil {
		r.blocked = true
		if now := r.m.r.Clock.Now(); failure.Message != r.worker.mountFailure || now.Sub(r.worker.mountFailedAt) >= retryEvery {
			r.worker.mountFailure, r.worker.mountFailedAt = failure.Message, now
			r.events = append(r.events, *failure)
		}
		return ""
	}
	switch {
	case r.Pod.Spec.HostNetwork:
		r.IP = r.HostIP
	case r.m.fixed.Applies(r.Pod):
		r.IP, r.err = r.m.fixed.Address(r.ctx, r.Pod)
	default:
		r.IP, r.err = r.m.host.Addresses.Pod(r.ctx, r.Node)
	}
	if r.err != nil {
		r.events = append(r.events, *warning("FailedCreatePodSandBox", "Failed to create pod sandbox: %v", r.err))
	}
	r.worker.ip = r.IP
	r.worker.runtime.SetAddress(r.IP)
	return r.IP
}

func warning(reason, format string, args ...any) *lifecycle.Event {
	return &lifecycle.Event{Type: corev1.EventTypeWarning, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (r *requests) readEnvironment(c *corev1.Container) ([]string, error) {
	env, err := r.Environment(r.ctx, c)
	if err != nil {
		r.blocked = true
		return nil, err
	}
	return env, cmp.Or(podenv.CheckContainer(r.Pod, c, env), r.worker.runtime.CheckUser(r.Pod, c))
}

func (r *requests) allocateResize() (reason, message string) {
	r.dependOn(kube.KeyOf(r.Node))
	reason, message = r.m.allocations.resize(r.Pod, r.Node)
	r.blocked = r.blocked || reason == corev1.PodReasonDeferred
	return reason, message
}
