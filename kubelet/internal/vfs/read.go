package vfs

import (
	"cmp"
	"io/fs"
	"path"
	"strings"
	"syscall"
)

// Stat implements [kernel.Files]. What it returns is an [*Info].
func (f *FS) Stat(name string) (fs.FileInfo, error) { return f.stat(name, true) }

// Lstat implements [kernel.Files].
func (f *FS) Lstat(name string) (fs.FileInfo, error) { return f.stat(name, false) }

func (f *FS) stat(name string, follow bool) (found fs.FileInfo, err error) {
	err = f.do("stat", name, func() error {
		n, err := f.find(name, follow)
		if err == nil {
			info := f.info(n)
			info.name = path.Base(name)
			found = info
		}
		return err
	})
	return found, err
}

// ReadDir implements [kernel.Files].
func (f *FS) ReadDir(name string) (entries []fs.DirEntry, err error) {
	err = f.do("open", name, func() error {
		n, err := f.find(name, true)
		switch {
		case err != nil:
			return err
		case !n.IsDir():
			return syscall.ENOTDIR
		case f.check(n, mayRead) != nil:
			return syscall.EACCES
		}
		children, err := f.children(n)
		for _, child := range children {
			entries = append(entries, f.info(child))
		}
		return err
	})
	return entries, err
}

// Readlink implements [kernel.Files].
func (f *FS) Readlink(name string) (target string, err error) {
	err = f.do("readlink", name, func() error {
		n, err := f.find(name, false)
		if err == nil && !n.isLink() {
			return syscall.EINVAL
		}
		target = n.Target
		return err
	})
	return target, err
}

// Access implements [kernel.Files].
func (f *FS) Access(name string, want fs.FileMode) error {
	return f.do("access", name, func() error {
		n, err := f.find(name, true)
		if err != nil {
			return err
		}
		if want&mayWrite != 0 && f.readOnly(n) && n.mode&fs.ModeDevice == 0 {
			return syscall.EROFS
		}
		return f.check(n, want)
	})
}

// Program implements [kernel.Files].
func (f *FS) Program(name string) (program string, ok bool) {
	_ = f.do("open", name, func() error {
		n, err := f.find(name, true)
		switch {
		case err != nil || !n.mode.IsRegular():
		case n.host == nil && n.entry != nil:
			program, ok = strings.CutPrefix(n.entry.Text, programMagic)
		case n.host != nil && n.size < maxName:
			text, _ := f.Disk.root().ReadFile(n.onDisk())
			program, ok = strings.CutPrefix(string(text), programMagic)
		}
		return nil
	})
	if !ok {
		return "", false
	}
	return program, true
}

// Lacks implements [kernel.Files].
func (f *FS) Lacks(name string) (lacks bool) {
	var partial func() bool
	_ = f.do("stat", name, func() error {
		n, _ := f.resolve(name, true)
		switch {
		case n.exists && !f.standsIn(n):
		case n.mount != &f.root:
			partial = n.mount.Partial
		case !f.removed[n.Path]:
			lacks = n.entry != nil && n.entry.Unmodelled || n.parent.entry != nil && n.parent.entry.Partial
		}
		return nil
	})
	return lacks || partial != nil && partial()
}

// standsIn reports whether a node is an empty mount that may well be a file in a real container.
func (f *FS) standsIn(n *node) bool {
	return n.host == nil && n.isMountPoint() && n.mount.Partial != nil && n.mount != &f.root
}

// Mounted describes a mount.
type Mounted struct {
	Path               string
	InMemory, ReadOnly bool
	// Used is that of its whole unit, but for a [Mount.Tmpfs].
	Size, Used int64
}

// Mounted returns the root and the mounts, each after those that it is in.
func (f *FS) Mounted() (all []Mounted) {
	f.Disk.mu.Lock()
	defer f.Disk.unlock()
	for _, m := range append([]Mount{f.root}, f.Mounts...) {
		inMemory := m.Source != nil
		used := f.Disk.used[m.Unit]
		if m.Tmpfs != "" {
			used = f.Disk.inTmpfs[m.Unit][m.Tmpfs]
		}
		all = append(all, Mounted{m.Path, inMemory || m.Tmpfs != "", inMemory || m.ReadOnly, cmp.Or(m.Size, f.Size), used})
	}
	return all
}
