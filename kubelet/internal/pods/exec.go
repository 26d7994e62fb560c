package pods

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/miniplane/miniplane/internal/model/clusterdns"
	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/kubelet/internal/host"
	"github.com/miniplane/miniplane/kubelet/internal/podenv"
	"github.com/miniplane/miniplane/kubelet/internal/shell"
	"github.com/miniplane/miniplane/kubelet/internal/storage"
)

// The addresses that a container is told of. Like all in the cluster, they are only labels.
const (
	apiAddress = "10.96.0.1"
	dnsAddress = "10.96.0.10"
)

// An execView is one exec's view of a container.
type execView struct {
	podenv.Reader
	m    *Manager
	spec *corev1.Container
	// scratch holds the files that are written from the API for this exec, and own the container's.
	scratch, own string
}

// Enter returns what a shell sees in a running container, until leave is called.
func (m *Manager) Enter(ctx context.Context, key kube.Key, container string) (_ shell.Container, leave func(), err error) {
	pod, node, w, err := m.findPod(key)
	if err != nil {
		return shell.Container{}, nil, err
	}
	v := &execView{m: m, scratch: path.Join(storage.OfPod(pod.UID), "visits", rand.String(12))}
	var env []string
	w.mu.Lock()
	v.Reader = podenv.Reader{Sources: m.sources, Pod: pod, Node: node, IP: w.ip, HostIP: host.InternalIP(node)}
	if c := w.state.Container(container); c != nil && c.Running() {
		id := w.state.ContainerStatus(c).ContainerID
		v.spec = c.Spec
		v.own = storage.Below(path.Join(storage.OfPod(pod.UID), "containers"), path.Base(id))
		env = c.Current.Env
		w.hasFiles = true
	}
	w.mu.Unlock()
	if v.spec == nil {
		return shell.Container{}, nil, apierrors.NewBadRequest(fmt.Sprintf("container %q in pod %q is not running", container, key.Name))
	}
	if env == nil {
		env, _ = v.Environment(ctx, v.spec) // what it was given at its start went with the last kubelet
	}

	c := v.describe(env)
	leave = func() {
		c.Files.Close()
		_ = m.folders.Remove(v.scratch) // it goes with the pod at the latest
	}
	if err := v.mountAll(ctx, &c); err != nil {
		leave()
		return shell.Container{}, nil, fmt.Errorf("mounting the volumes of container %q: %w", container, err)
	}
	return c, leave, nil
}

func (v *execView) describe(env []string) shell.Container {
	pod := v.Pod
	c := shell.Container{
		Hostname: cmp.Or(pod.Spec.Hostname, pod.Name), Dir: path.Clean("/" + v.spec.WorkingDir), Files: &shell.Files{},
		Nameserver: dnsAddress, Resolve: v.m.resolve,
	}
	services := "svc." + strings.TrimSuffix(clusterdns.Domain, ".")
	c.Search = []string{pod.Namespace + "." + services, services, strings.TrimPrefix(services, "svc.")}
	if pod.Spec.DNSConfig != nil {
		c.Search = append(c.Search, pod.Spec.DNSConfig.Searches...)
	}
	if pod.Spec.HostNetwork {
		c.Hostname = v.Node.Name
	} else if pod.Spec.Subdomain != "" {
		c.Domain = pod.Spec.Subdomain + "." + c.Search[0]
	}
	c.Env = append([]string{
		"HOME=/root", "HOSTNAME=" + c.Hostname, "PATH=/usr/bin:/bin",
		"KUBERNETES_SERVICE_HOST=" + apiAddress, "KUBERNETES_SERVICE_PORT=443",
	}, env...)
	return c
}

func (v *execView) mountAll(ctx context.Context, c *shell.Container) error {
	mount := func(folder string, m shell.Mount) (err error) {
		m.Root, err = v.m.folders.Enter(folder)
		if err != nil {
			return err
		}
		return c.Files.Mount(m)
	}
	names := c.Hostname
	if c.Domain != "" {
		names = c.Hostname + "." + c.Domain + "\t" + names
	}
	err := errors.Join(
		v.write(v.own, podenv.Files{
			"etc/hostname":    []byte(c.Hostname + "\n"),
			"etc/hosts":       []byte("127.0.0.1\tlocalhost\n" + v.IP + "\t" + names + "\n"),
			"etc/resolv.conf": []byte("search " + strings.Join(c.Search, " ") + "\nnameserver " + dnsAddress + "\noptions ndots:5\n"),
		}, "root", "tmp", c.Dir),
		mount(v.own, shell.Mount{Path: "/"}),
	)
	// A mount within another must come after it.
	mounts := slices.SortedStableFunc(slices.Values(v.spec.VolumeMounts), func(a, b corev1.VolumeMount) int {
		return len(path.Clean("/"+a.MountPath)) - len(path.Clean("/"+b.MountPath))
	})
	for _, m := range mounts {
		at := slices.IndexFunc(v.Pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == m.Name })
		if err != nil || at < 0 {
			break
		}
		var folder string
		var readOnly bool
		folder, readOnly, err = v.folderOf(ctx, &v.Pod.Spec.Volumes[at])
		if err == nil {
			subPath := cmp.Or(m.SubPath, podenv.Expand(m.SubPathExpr, c.Env))
			err = mount(folder, shell.Mount{Path: m.MountPath, SubPath: subPath, ReadOnly: readOnly || m.ReadOnly})
		}
	}
	if security := v.spec.SecurityContext; err == nil && security != nil && security.ReadOnlyRootFilesystem != nil && *security.ReadOnlyRootFilesystem {
		c.Files.ProtectRoot()
	}
	return err
}

func (v *execView) folderOf(ctx context.Context, volume *corev1.Volume) (folder string, readOnly bool, err error) {
	if placement.ClaimOf(v.Pod, volume) != "" {
		bound, err := v.BoundVolume(ctx, volume)
		if err != nil {
			return "", false, err
		}
		return storage.OfVolume(bound), volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ReadOnly, nil
	}
	if volume.HostPath != nil {
		return storage.OfHostPath(v.Node.Name, volume.HostPath.Path), false, nil
	}
	sources := podenv.Projections(volume)
	if sources == nil { // an emptyDir, or a kind that nothing stands behind here
		return storage.Below(path.Join(storage.OfPod(v.Pod.UID), "volumes"), volume.Name), false, nil
	}
	files := podenv.Files{}
	for _, source := range sources {
		// A source that has gone since the pod started gives no files, and keeps no shell out.
		projected, _ := v.Project(ctx, &source)
		if source.ServiceAccountToken != nil {
			projected, _ = v.Token(ctx, source.ServiceAccountToken)
		}
		maps.Copy(files, projected)
	}
	folder = storage.Below(v.scratch, volume.Name)
	return folder, true, v.write(folder, files)
}

// write makes files and folders that are not there yet.
func (v *execView) write(folder string, files podenv.Files, folders ...string) error {
	root, err := v.m.folders.Enter(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, name := range folders {
		_ = root.MkdirAll(storage.Below(".", name), 0o755) // an earlier shell may have put a file there
	}
	for name, content := range files {
		name = storage.Below(".", name)
		if _, err := root.Stat(name); err == nil {
			continue
		}
		if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
			continue // as above
		}
		if err := root.WriteFile(name, content, 0o644); err != nil {
			return err
		}
	}
	return nil
}
