package vfs

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Linux's limits on a path.
const (
	maxLinks = 40
	maxName  = 255
	maxPath  = 4096
	// maxDepth is our own, since each step down costs the host as much as all before it.
	maxDepth = 64
)

// The permissions that Access takes.
const (
	mayRead    fs.FileMode = 4
	mayWrite   fs.FileMode = 2
	mayExecute fs.FileMode = 1
)

const folderSize = 4096

// A node is what is at a path, or the place for it.
type node struct {
	Info
	exists bool
	parent *node
	mount  *Mount
	// entry is set if a tree has the path, and host if the disk has it. The disk's counts.
	entry *Entry
	host  fs.FileInfo
	// described says that the owner and mode have been read.
	described bool
}

func (n *node) isLink() bool { return n.mode&fs.ModeSymlink != 0 }

// inside returns the node's path within its mount.
func (n *node) inside() string {
	if n.mount.Path == "/" {
		return n.Path
	}
	return "/" + strings.TrimPrefix(n.Path[len(n.mount.Path):], "/")
}

// onDisk returns where the disk has the node, or would.
func (n *node) onDisk() string { return strings.TrimSuffix(n.mount.Folder+n.inside(), "/") }

func (n *node) isMountPoint() bool { return n.Path == n.mount.Path }

// resolve walks a path. The last name may be missing; at any error the node is as far as it got.
func (f *FS) resolve(name string, followLast bool) (*node, error) {
	root := f.lookUp(nil, "/")
	if len(name) > maxPath {
		return root, syscall.ENAMETOOLONG
	}
	at, rest, links := root, name, 0
	followLast = followLast || strings.HasSuffix(name, "/")
	for rest != "" {
		var step string
		step, rest, _ = strings.Cut(rest, "/")
		if step == "" {
			continue
		}
		if err := f.mayEnter(at); err != nil {
			return at, err
		}
		switch {
		case step == "." || step == ".." && at.parent == nil:
			continue
		case step == "..":
			at = at.parent
			continue
		case len(step) > maxName || strings.Count(at.Path, "/") >= maxDepth:
			return at, syscall.ENAMETOOLONG
		case reserved(step) || strings.Contains(step, "\x00"):
			return at, syscall.EINVAL
		}
		at = f.lookUp(at, step)
		if !at.isLink() || !followLast && rest == "" {
			continue
		}
		links++
		if links > maxLinks {
			return at, syscall.ELOOP
		}
		rest = strings.TrimSuffix(at.Target+"/"+rest, "/")
		at = at.parent
		if strings.HasPrefix(rest+"/", "/") {
			at = root
		}
	}
	if at.exists && !at.IsDir() && strings.HasSuffix(name, "/") {
		return at, syscall.ENOTDIR
	}
	return at, nil
}

// find is resolve for what must exist.
func (f *FS) find(name string, followLast bool) (*node, error) {
	n, err := f.resolve(name, followLast)
	if err == nil && !n.exists {
		err = syscall.ENOENT
	}
	return n, err
}

func (f *FS) mayEnter(n *node) error {
	switch {
	case !n.exists:
		return syscall.ENOENT
	case !n.IsDir():
		return syscall.ENOTDIR
	}
	return f.check(n, mayExecute)
}

// check holds a node's mode against the user.
func (f *FS) check(n *node, want fs.FileMode) error {
	if f.User.has(CapDACOverride) && (want&mayExecute == 0 || n.IsDir()) {
		return nil
	}
	f.describe(n)
	granted := n.mode
	switch {
	case f.User.has(CapDACOverride):
		granted = mayRead | mayWrite | (n.mode|n.mode>>3|n.mode>>6)&mayExecute
	case f.User.UID == n.UID:
		granted >>= 6
	case f.inGroup(n.GID):
		granted >>= 3
	}
	if granted&want != want {
		return syscall.EACCES
	}
	return nil
}

func (f *FS) inGroup(gid int) bool { return gid == f.User.GID || slices.Contains(f.User.Groups, gid) }

// lookUp returns the node of a name in a folder, or the root.
func (f *FS) lookUp(parent *node, name string) *node {
	n := &node{parent: parent, mount: &f.root, Info: Info{Path: name, name: name, Links: 1}}
	if parent != nil {
		n.Path, n.mount = strings.TrimSuffix(parent.Path, "/")+"/"+name, parent.mount
	}
	leadsOn := n.mount == &f.root && (within(f.WorkingDir, n.Path) || within(f.Scratch, n.Path) && n.Path != f.Scratch)
	for i := range f.Mounts {
		if m := &f.Mounts[i]; m.Path == n.Path {
			n.mount = m
		} else if within(m.Path, n.Path) {
			leadsOn = true
		}
	}

	tree := f.Image
	switch m := n.mount; {
	case m.Source != nil:
		tree = m.Source.Tree()
		n.entry = tree.entries[n.inside()]
	case m == &f.root:
		if !f.removed[n.Path] {
			n.entry = tree.entries[n.Path]
		}
		if top, _, _ := strings.Cut(n.Path[1:], "/"); f.written[top] {
			f.readDisk(n)
		}
	case n.isMountPoint() || parent.host != nil:
		f.readDisk(n)
	}

	switch {
	case n.host != nil:
	case n.mount == &f.root && n.Path == f.Scratch:
		n.entry = &Entry{Mode: 0o666}
		n.become(n.entry, tree.modified)
	case n.entry != nil && !n.entry.Unmodelled && (n.entry.Mode.IsDir() || !leadsOn):
		n.become(n.entry, tree.modified)
	case n.isMountPoint():
		n.become(&Entry{Mode: n.mount.Mode, GID: max(n.mount.FSGroup, 0)}, tree.modified)
		n.mode = withFSGroup(n.mode, n.mount.FSGroup)
	case leadsOn:
		n.become(&Entry{Mode: fs.ModeDir | 0o755}, tree.modified)
	}
	return n
}

func (n *node) become(entry *Entry, modified time.Time) {
	n.exists, n.described = true, true
	n.mode, n.UID, n.GID, n.modified, n.size = entry.Mode, entry.UID, entry.GID, modified, int64(len(entry.Text))
	if n.isLink() {
		n.Target = entry.Text
	} else if n.IsDir() {
		n.size, n.Links = folderSize, 2
	}
}

func (f *FS) readDisk(n *node) {
	name := n.onDisk()
	info, err := f.Disk.root().Lstat(name)
	if err != nil {
		return
	}
	n.modified = info.ModTime()
	switch {
	case info.IsDir():
		n.mode, n.size, n.Links = fs.ModeDir|0o755, folderSize, 2
	case info.Mode().IsRegular():
		n.mode, n.size = 0o644, info.Size()
		n.inode, n.Links = inodeOf(info)
		if info.Mode()&0o100 != 0 {
			n.mode = 0o755
		}
	default:
		target, made, err := f.Disk.readLink(name)
		if err != nil {
			return // a device or a pipe of the host's is nothing here
		}
		n.mode, n.size, n.Target = fs.ModeSymlink|0o777, int64(len(target)), target
		if !made.IsZero() {
			n.modified = made
		}
	}
	n.exists, n.host = true, info
}

// describe reads a node's owner and mode, which root seldom needs.
func (f *FS) describe(n *node) {
	if n.described {
		return
	}
	n.described = true
	r, ok := f.Disk.readRecord(n.onDisk(), n.IsDir())
	if !ok {
		r = n.implied()
	}
	n.UID, n.GID, n.mode = r.uid, r.gid, n.mode.Type()|r.mode
	if group := n.mount.FSGroup; group != NoGroup && group != r.fsGroup {
		n.GID, n.mode = group, withFSGroup(n.mode, group)
	}
}

// implied returns what holds for a node of the disk that has no record.
func (n *node) implied() record {
	r := record{mode: n.mode &^ fs.ModeType, fsGroup: NoGroup}
	switch {
	case n.isMountPoint() && n.IsDir() == n.mount.Mode.IsDir():
		r.mode = n.mount.Mode &^ fs.ModeType
	case n.entry != nil && n.entry.Mode.IsDir() && n.IsDir():
		r.uid, r.gid, r.mode = n.entry.UID, n.entry.GID, n.entry.Mode&^fs.ModeType
	}
	return r
}

func withFSGroup(mode fs.FileMode, group int) fs.FileMode {
	switch {
	case group == NoGroup:
		return mode
	case mode.IsDir():
		return mode | 0o770 | fs.ModeSetgid
	}
	return mode | 0o660
}

// text returns the contents of a file that is in memory.
func (f *FS) text(n *node) string {
	switch e := n.entry; {
	case e == nil:
		return ""
	case e.Load != nil:
		return e.Load()
	case e.Generated:
		return f.Generate(n.Path)
	}
	return n.entry.Text
}

// info returns all that is known of a node.
func (f *FS) info(n *node) *Info {
	f.describe(n)
	info := n.Info
	if n.host == nil && n.mode.IsRegular() {
		info.size = int64(len(f.text(n)))
	}
	return &info
}

// children returns what is in a folder, by name.
func (f *FS) children(folder *node) ([]*node, error) {
	var names []string
	if folder.host != nil || folder.mount == &f.root && folder.Path == "/" && f.written != nil {
		var err error
		names, err = f.Disk.list(folder.onDisk())
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	if folder.entry != nil {
		names = append(names, folder.entry.children...)
	}
	implied := []string{f.WorkingDir, f.Scratch}
	for i := range f.Mounts {
		implied = append(implied, f.Mounts[i].Path)
	}
	for _, name := range implied {
		if name != "" && name != folder.Path && within(name, folder.Path) {
			step, _, _ := strings.Cut(strings.TrimPrefix(name[len(folder.Path):], "/"), "/")
			names = append(names, step)
		}
	}
	slices.Sort(names)
	var nodes []*node
	for _, name := range slices.Compact(names) {
		if n := f.lookUp(folder, name); n.exists && !reserved(name) {
			nodes = append(nodes, n)
		}
	}
	return nodes, nil
}
