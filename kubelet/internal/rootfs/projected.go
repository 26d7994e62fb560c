package rootfs

import (
	"cmp"
	"context"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/kubelet/internal/podenv"
	"github.com/miniplane/miniplane/kubelet/internal/vfs"
)

// dataLink leads to the present version of a volume's files, so that they all change at once.
const dataLink = "..data"

// projected is a volume whose files come from the API. The disk's lock guards it.
type projected struct {
	run     *run
	name    string
	subPath string
	// objects has what each source was last seen to be. One that is deleted stays, as its files do on a real node.
	objects []metav1.Object
	tree    *vfs.Tree
	// files is what the tree has, but for tokens.
	files podenv.Files
	// version tells trees apart that are made at one time.
	version int
}

func (r *run) project(pod *corev1.Pod, volume *corev1.Volume, subPath string) *projected {
	p := &projected{run: r, name: volume.Name, subPath: subPath}
	p.refresh(pod, podenv.Projections(volume))
	return p
}

func (p *projected) volumeOf(pod *corev1.Pod) *corev1.Volume {
	return &pod.Spec.Volumes[slices.IndexFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == p.name })]
}

// refresh looks at the caches, and reports whether a source has changed.
func (p *projected) refresh(pod *corev1.Pod, sources []corev1.VolumeProjection) (changed bool) {
	if p.objects == nil {
		p.objects = make([]metav1.Object, len(sources))
	}
	for i, source := range sources {
		var current metav1.Object
		found := false
		switch caches := p.run.b.sources; {
		case source.ConfigMap != nil:
			current, found = caches.ConfigMaps.Get(kube.Key{Namespace: pod.Namespace, Name: source.ConfigMap.Name})
		case source.Secret != nil:
			current, found = caches.Secrets.Get(kube.Key{Namespace: pod.Namespace, Name: source.Secret.Name})
		case source.DownwardAPI != nil:
			current, found = pod, p.tree != nil || p.subPath != "" // to keep an old pod costs memory
		}
		if found && current != p.objects[i] {
			p.objects[i], changed = current, true
		}
	}
	return changed
}

// Topics implements [vfs.Source].
func (p *projected) Topics() (topics []string) {
	pod := p.run.Pod()
	for _, source := range podenv.Projections(p.volumeOf(pod)) {
		switch {
		case source.ConfigMap != nil:
			topics = append(topics, topic(kube.ConfigMaps.Name, pod.Namespace, source.ConfigMap.Name))
		case source.Secret != nil:
			topics = append(topics, topic(kube.Secrets.Name, pod.Namespace, source.Secret.Name))
		case source.DownwardAPI != nil:
			topics = append(topics, topic(kube.Pods.Name, pod.Namespace, pod.Name))
		}
	}
	return topics
}

// Tree implements [vfs.Source].
func (p *projected) Tree() *vfs.Tree {
	pod := p.run.Pod()
	volume := p.volumeOf(pod)
	sources := podenv.Projections(volume)
	changed := p.subPath == "" && p.refresh(pod, sources)
	if p.tree != nil && !changed {
		return p.tree
	}
	files := podenv.Files{}
	for i := range sources {
		maps.Copy(files, p.read(pod, &sources[i], p.objects[i]))
	}
	if p.tree == nil || !maps.EqualFunc(files, p.files, slices.Equal) {
		p.files, p.tree = files, p.build(pod, volume, files)
	}
	return p.tree
}

func (p *projected) read(pod *corev1.Pod, source *corev1.VolumeProjection, object metav1.Object) podenv.Files {
	trusted := !p.run.b.sources.Partial()
	switch o := object.(type) {
	case *corev1.ConfigMap:
		if trusted || p.tree != nil {
			return podenv.ProjectConfigMap(o, source.ConfigMap)
		}
	case *corev1.Secret:
		if trusted || p.tree != nil {
			return podenv.ProjectSecret(o, source.Secret)
		}
	case *corev1.Pod:
		pod = o
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	files, _ := p.run.reader(pod).Project(ctx, source) // a source that has gone gives no files
	return files
}

func (p *projected) build(pod *corev1.Pod, volume *corev1.Volume, files podenv.Files) *vfs.Tree {
	now := p.run.b.r.Clock.Now()
	if p.tree == nil && pod.Status.StartTime != nil {
		now = pod.Status.StartTime.Time
	}
	group, modes := fsGroup(pod), modesOf(volume)
	entries := map[string]vfs.Entry{}
	for name, content := range files {
		entries[path.Clean("/"+name)] = vfs.Entry{Mode: modes(name), Text: string(content)}
	}
	for _, source := range podenv.Projections(volume) {
		if token := source.ServiceAccountToken; token != nil {
			entries[path.Clean("/"+token.Path)] = p.token(pod, token, modes(token.Path))
		}
	}

	p.version++
	root, below := vfs.Folder(0o777), now.UTC().Format("/..2006_01_02_15_04_05.")+strconv.Itoa(p.version)
	if group != vfs.NoGroup {
		root.GID, root.Mode = group, root.Mode|fs.ModeSetgid
	}
	tree := vfs.NewTree(root, now)
	if p.subPath == "" {
		tree.Add(below, vfs.Folder(0o755))
		tree.Add(dataLink, vfs.Link(below[1:]))
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		entry := entries[name]
		if group != vfs.NoGroup {
			entry.GID, entry.Mode = group, entry.Mode|0o440
		}
		if p.subPath == "" {
			top, _, _ := strings.Cut(name[1:], "/")
			tree.Add(below+name, entry)
			tree.Add(top, vfs.Link(dataLink+"/"+top))
		} else if rest, ok := strings.CutPrefix(name+"/", strings.TrimSuffix(path.Clean("/"+p.subPath), "/")+"/"); ok {
			tree.Add(rest, entry)
		}
	}
	return tree
}

// token returns a file that is asked for when it is first looked at, and again when half its life is over.
func (p *projected) token(pod *corev1.Pod, source *corev1.ServiceAccountTokenProjection, mode fs.FileMode) vfs.Entry {
	var text string
	var renew time.Time // on the wall, as tokens are
	entry := vfs.Entry{Mode: mode, Load: func() string {
		if time.Now().Before(renew) {
			return text
		}
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if files, err := p.run.reader(p.run.Pod()).Token(ctx, source); err == nil {
			life := time.Duration(min(ptr.Deref(source.ExpirationSeconds, 3600), 86400)) * time.Second
			text, renew = string(files[source.Path]), time.Now().Add(life/2)
		}
		return text
	}}
	if fsGroup(pod) != vfs.NoGroup {
		entry.Mode = 0o600
	}
	return entry
}

// modesOf returns what gives the mode of each of a volume's files.
func modesOf(volume *corev1.Volume) func(name string) fs.FileMode {
	var usual *int32
	switch {
	case volume.Projected != nil:
		usual = volume.Projected.DefaultMode
	case volume.ConfigMap != nil:
		usual = volume.ConfigMap.DefaultMode
	case volume.Secret != nil:
		usual = volume.Secret.DefaultMode
	case volume.DownwardAPI != nil:
		usual = volume.DownwardAPI.DefaultMode
	}
	own := map[string]*int32{}
	for _, source := range podenv.Projections(volume) {
		for _, item := range slices.Concat(ptr.Deref(source.ConfigMap, corev1.ConfigMapProjection{}).Items, ptr.Deref(source.Secret, corev1.SecretProjection{}).Items) {
			own[item.Path] = item.Mode
		}
		for _, item := range ptr.Deref(source.DownwardAPI, corev1.DownwardAPIProjection{}).Items {
			own[item.Path] = item.Mode
		}
	}
	return func(name string) fs.FileMode { return fs.FileMode(ptr.Deref(cmp.Or(own[name], usual), 0o644)).Perm() }
}
