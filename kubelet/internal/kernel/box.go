package kernel

import (
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Box is a running container, as its processes see it. Its fields do not change once a job has started in it.
type Box struct {
	Pod  kube.Key
	Name string
	// Run counts the container's earlier runs, so that each has its own chance.
	Run int
	// Domain is empty unless the pod has a subdomain.
	Hostname, Domain string
	UID, GID         int
	Groups           []int
	Files            Files
	Image            Image
	// Launch finds the program that a process's Args name, and runs it.
	Launch Program
	// PIDs is the box's own unless it is set.
	PIDs *PIDs
	// OutOfMemory, if set, is called when all jobs are killed for the memory that they hold.
	OutOfMemory func()
	// Throttled, if set, is called when a job has used up its store of work.
	Throttled func()
	// SeesUnknown, if set, reports whether the real container would see processes that are not here.
	SeesUnknown func() bool
	// MemoryLimit may be set at any time. With 0 there is only the kernel's own.
	MemoryLimit atomic.Int64

	jobs    []*Job
	started int
	closed  bool
	held    atomic.Int64
	busy    atomic.Int32
}

// Files is a container's file system, as its user sees it. Names are absolute, and errors are *fs.PathError
// around a syscall.Errno. It is safe for concurrent use.
type Files interface {
	OpenFile(name string, flag int, perm fs.FileMode) (File, error)
	Stat(name string) (fs.FileInfo, error)
	Lstat(name string) (fs.FileInfo, error)
	ReadDir(name string) ([]fs.DirEntry, error)
	Readlink(name string) (string, error)
	Mkdir(name string, perm fs.FileMode) error
	Remove(name string) error
	Rename(from, to string) error
	Symlink(target, name string) error
	Link(existing, name string) error
	Chmod(name string, mode fs.FileMode) error
	Chown(name string, uid, gid int) error
	Chtimes(name string, modified time.Time) error
	// Access checks for the sum of 4 to read, 2 to write and 1 to execute.
	Access(name string, want fs.FileMode) error
	// Program returns which of the image's programs a path leads to, if any.
	Program(name string) (program string, ok bool)
	// Lacks reports whether a path that does not exist here may well exist in the real container.
	Lacks(name string) bool
	// Watch calls changed once, at the next change by anyone to anything mounted here. That must not block.
	Watch(changed func()) (cancel func())
}

// File is an open file.
type File interface {
	io.ReadWriteCloser
	io.Seeker
}

// Image is what programs ask of a container's image.
type Image interface {
	// Name is such as "busybox" or "debian", and empty for an image that is not modelled.
	Name() string
	// Busybox reports whether its tools have busybox's options and messages, and not GNU's.
	Busybox() bool
}

// Usage returns whether a job of the box wants more CPU than it gets, and the memory that they hold.
// Any goroutine may call it.
func (b *Box) Usage() (busy bool, memory int64) { return b.busy.Load() > 0, b.held.Load() }

// Close kills the box's jobs, and any that is started later.
func (b *Box) Close() {
	b.closed = true
	for _, job := range slices.Clone(b.jobs) {
		job.Kill()
	}
}

// PIDs is a namespace of processes. The zero value is empty.
type PIDs struct {
	procs []*Proc
	last  int
}

// NewSharedPIDs returns a namespace for all of a pod's containers, whose first process is that of the sandbox.
func NewSharedPIDs() *PIDs {
	namespace := &PIDs{}
	namespace.add(&Proc{Args: []string{"/pause"}, Box: &Box{UID: 65535}, Stdin: strings.NewReader(""), Stdout: io.Discard, Stderr: io.Discard})
	return namespace
}

func (n *PIDs) add(p *Proc) {
	n.last++
	p.pid = n.last
	n.procs = append(n.procs, p)
}

func (n *PIDs) remove(p *Proc) {
	n.procs = without(n.procs, p)
	if len(n.procs) == 0 && p.pid == 1 {
		n.last = 0
	}
}

// without takes an item out of a list, near whose end it usually is.
func without[T comparable](list []T, item T) []T {
	for i, other := range slices.Backward(list) {
		if other == item {
			return slices.Delete(list, i, i+1)
		}
	}
	return list
}
