// Package vfs is a container's file system: its image and the volumes that come from the API in memory, and
// all that is written in folders of a [Disk]. It resolves every path and link itself, so that none leads
// to the host, and checks owners and modes as Linux does.
package vfs

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"
)

// NoGroup is the FSGroup of a pod that has none.
const NoGroup = -1

// User is who a container runs as.
type User struct {
	UID, GID int
	// Groups are the supplementary ones.
	Groups []int
	// Dropped are the capabilities that it lacks even as root.
	Dropped Capability
}

// Capability is a set of root's rights over files.
type Capability uint8

// The rights to give a file away, to read and write any, and to act as any file's owner.
const (
	CapChown Capability = 1 << iota
	CapDACOverride
	CapFowner
)

func (u *User) has(c Capability) bool { return u.UID == 0 && u.Dropped&c == 0 }

// Config describes a container's file system.
type Config struct {
	Disk  *Disk
	User  User
	Image *Tree
	// Folder takes what is written outside the mounts, and counts toward Unit.
	Folder, Unit string
	// Fresh says that the folder does not exist yet, which spares looking.
	Fresh    bool
	ReadOnly bool
	Mounts   []Mount
	// Size is what df shows. It is no limit.
	Size int64
	// WorkingDir is a folder that exists, and Scratch an empty file that anyone may write, whatever the image has.
	WorkingDir, Scratch string
	// Generate gives the contents of the image's entries that are Generated.
	Generate func(name string) string
}

// Mount puts a Source, or else a folder of the disk, at a path.
type Mount struct {
	Path   string
	Source Source
	// Folder is made when it is first written to, and counts toward Unit.
	Folder, Unit string
	// Mode is that of the folder, or of the file that stands in its place, until it is changed.
	Mode     fs.FileMode
	ReadOnly bool
	// FSGroup, unless it is NoGroup, may read and write all that was there before.
	FSGroup int
	// Size, unless it is 0, replaces [Config.Size].
	Size int64
	// Tmpfs, if set, is the folder of a volume whose files may hold no more than Size.
	Tmpfs string
	// Partial, if set, reports whether a real container may find more here.
	Partial func() bool
}

// Source is a read-only volume in memory.
type Source interface {
	// Tree returns the files as they are now.
	Tree() *Tree
	// Topics names what [Disk.Notify] is called with when they change.
	Topics() []string
}

// FS implements [kernel.Files]. There must be only one for a folder.
type FS struct {
	Config
	root Mount
	// written has the names in "/" below which the folder has anything, and removed the image's files that are gone.
	written, removed map[string]bool
	openFiles        int
}

// New returns a file system. It does no I/O, and keeps the mounts.
func New(c Config) *FS {
	for i := range c.Mounts {
		c.Mounts[i].Path = c.Image.follow(path.Clean("/" + c.Mounts[i].Path))
	}
	slices.SortStableFunc(c.Mounts, func(a, b Mount) int { return len(a.Path) - len(b.Path) })
	c.WorkingDir, c.Scratch = c.Image.follow(c.WorkingDir), c.Image.follow(c.Scratch)
	return &FS{Config: c, root: Mount{Path: "/", Folder: c.Folder, Unit: c.Unit, Mode: fs.ModeDir | 0o755, ReadOnly: c.ReadOnly, FSGroup: NoGroup}}
}

// Info describes a file. It is both an [fs.FileInfo] and an [fs.DirEntry].
type Info struct {
	// Path has no links in it.
	Path     string
	UID, GID int
	Links    int
	// Target is a link's.
	Target string

	name string
	mode fs.FileMode
	size int64
	// inode is 0 for a file in memory.
	inode    uint64
	modified time.Time
}

// Name implements [fs.FileInfo].
func (i *Info) Name() string { return i.name }

// Size implements [fs.FileInfo].
func (i *Info) Size() int64 { return i.size }

// Mode implements [fs.FileInfo].
func (i *Info) Mode() fs.FileMode { return i.mode }

// ModTime implements [fs.FileInfo].
func (i *Info) ModTime() time.Time { return i.modified }

// IsDir implements [fs.FileInfo].
func (i *Info) IsDir() bool { return i.mode.IsDir() }

// Sys implements [fs.FileInfo].
func (i *Info) Sys() any { return nil }

// Type implements [fs.DirEntry].
func (i *Info) Type() fs.FileMode { return i.mode.Type() }

// Info implements [fs.DirEntry].
func (i *Info) Info() (fs.FileInfo, error) { return i, nil }

// Same reports whether two names are of one file. The other may be nil.
func (i *Info) Same(other *Info) bool {
	return other != nil && i.inode == other.inode && (i.inode != 0 || i.Path == other.Path)
}

// do runs an operation with the disk locked, and gives its error in the container's terms.
func (f *FS) do(op, name string, operation func() error) error {
	f.Disk.mu.Lock()
	defer f.Disk.unlock()
	if !f.Fresh {
		f.load()
	}
	return pathError(op, name, operation())
}

// load learns what an earlier kubelet's container has changed.
func (f *FS) load() {
	f.Fresh = true
	names, _ := f.Disk.list(f.Folder) // it may have changed nothing
	for _, name := range names {
		mark(&f.written, name)
	}
	removed, _ := f.Disk.root().ReadFile(RemovedList(f.Folder))
	for name := range strings.Lines(string(removed)) {
		mark(&f.removed, strings.TrimSuffix(name, "\n"))
	}
}

// RemovedList returns the file, beside a container's folder, that lists what has been removed of its image.
func RemovedList(folder string) string { return folder + ".removed" }

func mark(set *map[string]bool, name string) {
	if *set == nil {
		*set = map[string]bool{}
	}
	(*set)[name] = true
}

// pathError keeps the host's paths out of an error.
func pathError(op, name string, err error) error {
	if err == nil {
		return nil
	}
	errno, ok := errors.AsType[syscall.Errno](err)
	if !ok {
		errno = syscall.EIO
	}
	return &fs.PathError{Op: op, Path: name, Err: errno}
}
