package rootfs

import (
	"cmp"
	"context"
	"io/fs"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/kubelet/internal/podenv"
	"github.com/miniplane/miniplane/kubelet/internal/storage"
	"github.com/miniplane/miniplane/kubelet/internal/toolbox"
	"github.com/miniplane/miniplane/kubelet/internal/vfs"
)

func fsGroup(pod *corev1.Pod) int {
	if security := pod.Spec.SecurityContext; security != nil && security.FSGroup != nil {
		return int(*security.FSGroup)
	}
	return vfs.NoGroup
}

func (r *run) mount(pod *corev1.Pod, volume *corev1.Volume, spec *corev1.VolumeMount) vfs.Mount {
	m := vfs.Mount{Path: spec.MountPath, ReadOnly: spec.ReadOnly, Mode: fs.ModeDir | 0o777, FSGroup: fsGroup(pod)}
	subPath := cmp.Or(spec.SubPath, podenv.Expand(spec.SubPathExpr, r.Env))
	if podenv.Projections(volume) != nil {
		m.Source = r.project(pod, volume, subPath)
		return m
	}

	m.Unit = storage.OfPod(pod.UID)
	folder := ofVolume(pod.UID, volume.Name)
	name := volume.Name
	m.Partial = func() bool { return r.sharedWithOpaque(name) }
	switch {
	case placement.ClaimOf(pod, volume) != "":
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		bound, err := r.reader(pod).BoundVolume(ctx, volume)
		if err != nil {
			m.ReadOnly, m.Partial = true, always // to write elsewhere would lose the data
			break
		}
		folder = storage.OfVolume(bound)
		claim := placement.ClaimOf(pod, volume)
		m.Partial = func() bool { return r.sharedWithOpaque(name) || r.claimedByOpaque(claim) }
		m.Unit, m.Size = folder, bound.Spec.Capacity.Storage().Value()
		m.ReadOnly = m.ReadOnly || volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ReadOnly
	case volume.HostPath != nil:
		folder = storage.OfHostPath(r.Node.Name, volume.HostPath.Path)
		m.Unit, m.FSGroup = folder, vfs.NoGroup
		switch ptr.Deref(volume.HostPath.Type, "") {
		case corev1.HostPathDirectoryOrCreate:
			m.Mode = fs.ModeDir | 0o755
		case corev1.HostPathFileOrCreate:
			m.Mode = 0o644
		case corev1.HostPathUnset:
		default:
			m.Partial = always
		}
		if ofNode(volume.HostPath.Path) {
			m.Partial = always
		}
	case volume.EmptyDir == nil:
		m.Partial = always // nothing stands behind this kind here
	case !onDisk(volume) && sizeLimit(volume) != nil:
		m.Tmpfs, m.Size = folder, sizeLimit(volume).Value()
	}
	m.Folder = storage.Below(folder, subPath)
	return m
}

func always() bool { return true }

// ofNode reports whether a real node has files of its own at or below a path.
func ofNode(hostPath string) bool {
	hostPath = strings.TrimSuffix(path.Clean("/"+hostPath), "/") + "/"
	const system = "/bin/ /boot/ /dev/ /etc/ /lib/ /opt/cni/ /proc/ /run/ /sbin/ /sys/ /usr/ /var/lib/containerd/ /var/lib/docker/ /var/lib/kubelet/ /var/log/ /var/run/"
	return slices.ContainsFunc(strings.Fields(system), func(folder string) bool {
		return strings.HasPrefix(hostPath, folder) || strings.HasPrefix(folder, hostPath)
	})
}

// claimedByOpaque reports whether another pod may write to a claim from an image that is not modelled.
func (r *run) claimedByOpaque(claim string) bool {
	own := r.Pod()
	return slices.ContainsFunc(kube.CacheOf(r.b.r.Caches, kube.Pods).InNamespace(own.Namespace), func(pod *corev1.Pod) bool {
		return pod.UID != own.UID && slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
			return placement.ClaimOf(pod, &volume) == claim && anyWriter(pod, volume.Name, unmodelled)
		})
	})
}

func unmodelled(c *corev1.Container) bool { return toolbox.Of(c.Image).Name() == "" }

func anyWriter(pod *corev1.Pod, volume string, is func(*corev1.Container) bool) bool {
	return slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume && !m.ReadOnly }) && is(&c)
	})
}

// sharedWithOpaque reports whether a container whose command is not run may write to a volume.
func (r *run) sharedWithOpaque(volume string) bool {
	return anyWriter(r.Pod(), volume, func(c *corev1.Container) bool { return c.Name != r.Spec.Name && r.Opaque(c.Name) })
}
