// Package containers is the container runtime. What a container does is decided by the first of these that
// says something: its pod's annotations, the profiles that match it, its command if that can be run, and the default.
//
// A command runs in the kernel, beside the pod's state machine. The two never wait for each other: the state
// machine posts to the kernel, and the kernel notes what has happened and has the pod synced.
package containers

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/kubelet/internal/host"
	"github.com/miniplane/miniplane/kubelet/internal/kernel"
	"github.com/miniplane/miniplane/kubelet/internal/lifecycle"
	"github.com/miniplane/miniplane/kubelet/internal/network"
	"github.com/miniplane/miniplane/kubelet/internal/podenv"
	"github.com/miniplane/miniplane/kubelet/internal/profiles"
	"github.com/miniplane/miniplane/kubelet/internal/programs"
	"github.com/miniplane/miniplane/kubelet/internal/rootfs"
	"github.com/miniplane/miniplane/kubelet/internal/shell"
	"github.com/miniplane/miniplane/kubelet/internal/storage"
)

// Runtime is what the pods of a host share.
type Runtime struct {
	// Network is that of the pods.
	Network *network.Network
	// OnLively must be set before a pod is added. It is told of the node of each pod that becomes Lively.
	OnLively func(node string)

	r        *runner.Runner
	kernel   *kernel.Kernel
	launch   kernel.Program
	files    *rootfs.Builder
	sources  *podenv.Sources
	profiles *profiles.Profiles
	sync     func(pod kube.Key)

	mu   sync.Mutex
	pods map[kube.Key]*Pod
}

// Register returns a host's runtime, which calls syncPod when something has happened to a pod.
func Register(r *runner.Runner, h *host.Host, folders *storage.Folders, sources *podenv.Sources, syncPod func(kube.Key)) *Runtime {
	rt := &Runtime{
		r: r, kernel: kernel.Register(r.Named("scripts")), files: rootfs.New(r, folders, sources), sources: sources,
		sync: syncPod, pods: map[kube.Key]*Pod{},
	}
	rt.profiles = profiles.New(r, h, rt.syncAll, syncPod)
	rt.Network = network.New(r, rt.kernel, h, rt.running, syncPod)
	rt.launch = shell.NewLauncher(func(name string) kernel.Program {
		if program := rt.Network.Program(name); program != nil {
			return program
		}
		return programs.Named(name)
	}).Launch
	return rt
}

func (rt *Runtime) syncAll() {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	for key := range rt.pods {
		rt.sync(key)
	}
}

func (rt *Runtime) running(key kube.Key) (running []network.Container) {
	rt.mu.Lock()
	pod := rt.pods[key]
	rt.mu.Unlock()
	if pod == nil {
		return nil
	}
	for _, c := range pod.latestRuns() {
		if !c.ended.Load() {
			running = append(running, c)
		}
	}
	return running
}

// Pod is the [lifecycle.Runtime] of one pod.
type Pod struct {
	rt     *Runtime
	key    kube.Key
	object atomic.Pointer[corev1.Pod]
	// hasBoxes says that the kernel has had to do with it.
	hasBoxes atomic.Bool
	lively   atomic.Bool
	// meter is nil unless the pod limits its storage. It is for the pod's worker alone.
	meter *meter

	mu   sync.Mutex
	node *corev1.Node
	ip   string
	// runs has the latest of each container. The list is replaced and never changed.
	runs []*Container
	pids *kernel.PIDs
}

// AddPod returns the runtime of a pod that a node has taken on.
func (rt *Runtime) AddPod(pod *corev1.Pod, node *corev1.Node) *Pod {
	p := &Pod{rt: rt, key: kube.KeyOf(pod), node: node, ip: pod.Status.PodIP}
	p.object.Store(pod)
	rt.mu.Lock()
	defer rt.mu.Unlock()
	rt.pods[p.key] = p
	return p
}

// Remove frees what a pod had, once its containers have been killed.
func (p *Pod) Remove() {
	p.rt.mu.Lock()
	delete(p.rt.pods, p.key)
	p.rt.mu.Unlock()
	if p.meter != nil {
		p.meter.unwatch()
	}
	forget := func() { p.rt.files.Forget(p.object.Load().UID) }
	if p.hasBoxes.Load() {
		p.rt.kernel.Post(forget)
	} else {
		forget()
	}
}

// Lively reports whether anything has run or been served in the pod, so that its usage may change between two syncs.
func (p *Pod) Lively() bool { return p.lively.Load() }

func (p *Pod) enliven() {
	if !p.lively.Swap(true) {
		p.rt.OnLively(p.object.Load().Spec.NodeName)
	}
}

// SetAddress gives the pod the address that its containers see.
func (p *Pod) SetAddress(ip string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ip = ip
}

func (p *Pod) latestRuns() []*Container {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.runs
}

// Latest returns the latest run of a container, or nil.
func (p *Pod) Latest(container string) *Container {
	runs := p.latestRuns()
	if at := slices.IndexFunc(runs, func(c *Container) bool { return c.spec.Name == container }); at >= 0 {
		return runs[at]
	}
	return nil
}

func (p *Pod) behaviourOf(spec lifecycle.Spec) behaviour.Container {
	return behaviour.Resolve(p.rt.profiles.Catalog().For(spec.Pod), spec.Pod, spec.Container)
}

// CanPull is true unless image-pull says otherwise.
func (p *Pod) CanPull(spec lifecycle.Spec) bool { return !p.behaviourOf(spec).PullFails }

// StartDelay returns start-after.
func (p *Pod) StartDelay(spec lifecycle.Spec) time.Duration { return p.behaviourOf(spec).StartAfter }

// CheckUser refuses a container that must not run as root, and would since its image does.
func (p *Pod) CheckUser(pod *corev1.Pod, c *corev1.Container) error {
	ofPod, own := ptr.Deref(pod.Spec.SecurityContext, corev1.PodSecurityContext{}), ptr.Deref(c.SecurityContext, corev1.SecurityContext{})
	if !ptr.Deref(cmp.Or(own.RunAsNonRoot, ofPod.RunAsNonRoot), false) || cmp.Or(own.RunAsUser, ofPod.RunAsUser) != nil ||
		!behaviour.ParseImage(c.Image).RunsAsRoot() {
		return nil
	}
	if b := p.behaviourOf(lifecycle.Spec{Pod: pod, Container: c}); b.IgnoreCommand {
		return nil
	}
	return fmt.Errorf(`container has runAsNonRoot and image will run as root (pod: "%s_%s(%s)", container: %s)`, pod.Name, pod.Namespace, pod.UID, c.Name)
}

// Start returns a container whose command begins when it is first polled.
func (p *Pod) Start(spec lifecycle.Spec, origin lifecycle.Origin) lifecycle.Process {
	p.object.Store(spec.Pod)
	c := newContainer(p, spec, origin)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.runs = append(slices.DeleteFunc(slices.Clone(p.runs), func(old *Container) bool { return old.spec.Name == c.spec.Name }), c)
	return c
}

// Recover is Start: nothing is kept of a command but its files, so it runs again from its beginning.
func (p *Pod) Recover(spec lifecycle.Spec, origin lifecycle.Origin) lifecycle.Process {
	return p.Start(spec, origin)
}

// declaredNow returns a container's variables as they would be if it started now.
func (p *Pod) declaredNow(spec *corev1.Container) []string {
	const patience = 5 * time.Second
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	node, ip := p.place()
	reader := podenv.Reader{Sources: p.rt.sources, Pod: p.object.Load(), Node: node, IP: ip, HostIP: machine.InternalIP(node)}
	env, _ := reader.Environment(ctx, spec) // a source that has gone since must not keep it from running
	return env
}

func (p *Pod) place() (_ *corev1.Node, ip string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.node, p.ip
}
