// Package rootfs puts a container's file system together, from its image, its pod's volumes and its user.
package rootfs

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/kubelet/internal/kernel"
	"github.com/miniplane/miniplane/kubelet/internal/podenv"
	"github.com/miniplane/miniplane/kubelet/internal/storage"
	"github.com/miniplane/miniplane/kubelet/internal/toolbox"
	"github.com/miniplane/miniplane/kubelet/internal/vfs"
)

// patience bounds a request to the apiserver, for which a process waits.
const patience = 5 * time.Second

// User is who a container runs as.
type User = vfs.User

// Container is one run of a container.
type Container struct {
	// Pod returns the latest pod, and never nil. It must take no lock under which the Builder or the files are used.
	Pod  func() *corev1.Pod
	Node *corev1.Node
	Spec *corev1.Container
	// ID is that of this run.
	ID, IP string
	Env    []string
	Image  *toolbox.Image
	User   User
	// Opaque reports whether the command of another of the pod's containers is not run, so that what it would
	// have written to a volume is missing. It is like Pod.
	Opaque func(container string) bool
}

// Builder makes the file systems of a host's containers.
type Builder struct {
	r       *runner.Runner
	folders *storage.Folders
	sources *podenv.Sources
	disk    *vfs.Disk

	mu sync.Mutex
	// inherited has the pods that had files when the kubelet started.
	inherited sets.Set[types.UID]
}

// New returns a builder. Call it before the runner starts, and after the folders' opening is registered.
func New(r *runner.Runner, folders *storage.Folders, sources *podenv.Sources) *Builder {
	b := &Builder{r: r, folders: folders, sources: sources, disk: vfs.NewDisk(folders.Root, r.Clock.Now)}
	folders.OnRemove = func(folder string) { b.disk.Removed(folder, !strings.HasPrefix(folder, storage.OfPod(""))) }
	r.OnStart(func(context.Context) error {
		pods, err := folders.Pods()
		b.mu.Lock()
		defer b.mu.Unlock()
		b.inherited = sets.New(pods...)
		return err
	})
	for kind, cache := range map[string]kube.Metadata{kube.ConfigMaps.Name: sources.ConfigMaps, kube.Secrets.Name: sources.Secrets} {
		cache.Observe(func(_, current metav1.Object) {
			if current != nil {
				b.disk.Notify(topic(kind, current.GetNamespace(), current.GetName()))
			}
		})
	}
	return b
}

func topic(kind, namespace, name string) string { return kind + " " + namespace + " " + name }

// PodChanged tells those who watch a pod's downward API volumes. Call it when Container.Pod gives new labels or annotations.
func (b *Builder) PodChanged(pod *corev1.Pod) {
	b.disk.Notify(topic(kube.Pods.Name, pod.Namespace, pod.Name))
}

func (b *Builder) hadFiles(pod types.UID) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.inherited.Has(pod)
}

// Files returns a container's file system, and must be called once for a run. A subPath of a ConfigMap or a
// Secret keeps the contents that it has now.
func (b *Builder) Files(c Container) kernel.Files {
	run := &run{Container: c, b: b}
	pod := c.Pod()
	config := vfs.Config{
		Disk: b.disk, User: c.User, Image: c.Image.Files(), Generate: run.generate,
		Folder: ofRun(pod.UID, c.ID), Unit: storage.OfPod(pod.UID), Fresh: !b.hadFiles(pod.UID),
		WorkingDir: path.Clean("/" + cmp.Or(c.Spec.WorkingDir, c.Image.Dir)),
		Scratch:    path.Clean("/" + cmp.Or(c.Spec.TerminationMessagePath, corev1.TerminationMessagePathDefault)),
		Size:       c.Node.Status.Capacity.StorageEphemeral().Value(),
		Mounts:     make([]vfs.Mount, 0, len(c.Spec.VolumeMounts)),
	}
	if security := c.Spec.SecurityContext; security != nil {
		config.ReadOnly = ptr.Deref(security.ReadOnlyRootFilesystem, false)
	}
	for i := range c.Spec.VolumeMounts {
		m := &c.Spec.VolumeMounts[i]
		if at := slices.IndexFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == m.Name }); at >= 0 {
			config.Mounts = append(config.Mounts, run.mount(pod, &pod.Spec.Volumes[at], m))
		}
	}
	return vfs.New(config)
}

func ofRun(pod types.UID, id string) string {
	return storage.Below(path.Join(storage.OfPod(pod), "containers"), path.Base(id))
}

func ofVolume(pod types.UID, name string) string {
	return storage.Below(path.Join(storage.OfPod(pod), "volumes"), name)
}

// Forget removes a pod's files, if it has any.
func (b *Builder) Forget(pod types.UID) {
	b.remove(pod, storage.OfPod(pod))
	b.mu.Lock()
	defer b.mu.Unlock()
	b.inherited.Delete(pod)
}

// ForgetRun removes what one run of a container has written outside its volumes.
func (b *Builder) ForgetRun(pod types.UID, id string) {
	b.remove(pod, vfs.RemovedList(ofRun(pod, id)), ofRun(pod, id))
}

func (b *Builder) remove(pod types.UID, names ...string) {
	if !b.hadFiles(pod) && !b.disk.Written(storage.OfPod(pod)) {
		return
	}
	for _, name := range names {
		if err := b.folders.Remove(name); err != nil {
			b.r.Log.Warn("a container's files could not be removed", "folder", name, "error", err)
		}
	}
}

// A run is a Container that has files.
type run struct {
	Container
	b *Builder
}

func (r *run) reader(pod *corev1.Pod) *podenv.Reader {
	return &podenv.Reader{Sources: r.b.sources, Pod: pod, Node: r.Node, IP: r.IP, HostIP: machine.InternalIP(r.Node)}
}

func (r *run) generate(name string) string {
	switch pod := r.Pod(); name {
	case "/etc/hostname":
		return podenv.KernelHostname(pod) + "\n"
	case "/etc/hosts":
		return podenv.Hosts(pod, r.IP)
	case "/sys/fs/cgroup/cpu.max":
		return r.limit(pod, corev1.ResourceCPU, func(q *resource.Quantity) int64 { return max(100*q.MilliValue(), 1000) }) + " 100000\n"
	case "/sys/fs/cgroup/memory.max":
		return r.limit(pod, corev1.ResourceMemory, (*resource.Quantity).Value) + "\n"
	default:
		return podenv.ResolvConf(pod)
	}
}

// limit returns a limit as a cgroup shows it. After a resize only the status says which holds.
func (r *run) limit(pod *corev1.Pod, name corev1.ResourceName, inUnits func(*resource.Quantity) int64) string {
	limits := r.Spec.Resources.Limits
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if status.Name == r.Spec.Name && status.Resources != nil {
			limits = status.Resources.Limits
		}
	}
	if amount := limits[name]; !amount.IsZero() {
		return strconv.FormatInt(inUnits(&amount), 10)
	}
	return "max"
}

// standIn is the user of an image that is not modelled, and must not run as root.
const standIn = 65532

// UserOf returns who a container runs as.
func UserOf(pod *corev1.Pod, spec *corev1.Container, image *toolbox.Image) User {
	ofPod, own := ptr.Deref(pod.Spec.SecurityContext, corev1.PodSecurityContext{}), ptr.Deref(spec.SecurityContext, corev1.SecurityContext{})
	user := image.User
	if uid := cmp.Or(own.RunAsUser, ofPod.RunAsUser); uid != nil && int(*uid) != user.UID {
		user.UID = int(*uid)
		user.GID, _ = image.Account(user.UID)
	} else if uid == nil && image.Name() == "" && ptr.Deref(cmp.Or(own.RunAsNonRoot, ofPod.RunAsNonRoot), false) {
		user = User{UID: standIn, GID: standIn}
	}
	if gid := cmp.Or(own.RunAsGroup, ofPod.RunAsGroup); gid != nil {
		user.GID = int(*gid)
	}
	if ofPod.FSGroup != nil {
		user.Groups = append(user.Groups, int(*ofPod.FSGroup))
	}
	for _, group := range ofPod.SupplementalGroups {
		user.Groups = append(user.Groups, int(group))
	}
	if own.Capabilities != nil && !ptr.Deref(own.Privileged, false) {
		user.Dropped = capabilities(own.Capabilities.Drop) &^ capabilities(own.Capabilities.Add)
		if slices.Contains(own.Capabilities.Add, "DAC_READ_SEARCH") {
			user.Dropped &^= vfs.CapDACOverride // which grants more, but refuses nothing that this would grant
		}
	}
	slices.Sort(user.Groups)
	user.Groups = slices.Compact(user.Groups)
	return user
}

func capabilities(names []corev1.Capability) (set vfs.Capability) {
	for _, name := range names {
		switch strings.TrimPrefix(strings.ToUpper(string(name)), "CAP_") {
		case "ALL":
			set |= vfs.CapChown | vfs.CapDACOverride | vfs.CapFowner
		case "CHOWN":
			set |= vfs.CapChown
		case "DAC_OVERRIDE":
			set |= vfs.CapDACOverride
		case "FOWNER":
			set |= vfs.CapFowner
		}
	}
	return set
}

// Environment returns all of a container's variables, given those that it declares and those of Services.
// The last for a name counts.
func Environment(pod *corev1.Pod, image *toolbox.Image, user User, services, declared []string) []string {
	_, home := image.Account(user.UID)
	return slices.Concat(image.Env, []string{"HOSTNAME=" + podenv.KernelHostname(pod), "HOME=" + home}, services, declared)
}
