package shell

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
)

const (
	fileMode   = 0o644
	folderMode = 0o755
)

// Files is a container's file system: folders of the host, each confined by its os.Root.
type Files struct{ mounts []Mount }

// Mount puts a folder, or something within it, at a path.
type Mount struct {
	Path     string
	Root     *os.Root
	SubPath  string
	ReadOnly bool
}

// Mount adds a mount and takes over its Root. The first is "/", and a later one lies over an earlier.
func (f *Files) Mount(m Mount) error {
	m.Path, m.SubPath = path.Clean("/"+m.Path), path.Join(".", path.Clean("/"+m.SubPath))
	below := slices.Clone(f.mounts)
	f.mounts = append(f.mounts, m)
	info, err := m.Root.Stat(m.SubPath)
	if errors.Is(err, fs.ErrNotExist) {
		err = m.Root.MkdirAll(m.SubPath, folderMode)
	}
	if err != nil || len(below) == 0 {
		return pathError("mount", m.Path, err)
	}
	// The mount point makes it show in its parent's listing.
	parent, name := (&Files{below}).locate(m.Path)
	_, err = parent.Root.Stat(name)
	if err == nil {
		return nil
	}
	if info == nil || info.IsDir() {
		err = parent.Root.MkdirAll(name, folderMode)
		return pathError("mount", m.Path, err)
	}
	err = parent.Root.MkdirAll(path.Dir(name), folderMode)
	if err == nil {
		err = parent.Root.WriteFile(name, nil, fileMode)
	}
	return pathError("mount", m.Path, err)
}

// ProtectRoot makes the first mount read-only.
func (f *Files) ProtectRoot() { f.mounts[0].ReadOnly = true }

// Close closes the mounts' roots.
func (f *Files) Close() {
	for _, m := range f.mounts {
		m.Root.Close()
	}
}

// locate returns the mount that has an absolute path, and the path within its root.
func (f *Files) locate(name string) (*Mount, string) {
	name = path.Clean("/" + name)
	for i := len(f.mounts) - 1; i > 0; i-- {
		if m := &f.mounts[i]; within(name, m.Path) {
			return m, path.Join(m.SubPath, strings.TrimPrefix(name, m.Path))
		}
	}
	return &f.mounts[0], path.Join(".", name)
}

func within(name, folder string) bool {
	return name == folder || strings.HasPrefix(name, strings.TrimSuffix(folder, "/")+"/")
}

// writable is locate for a change.
func (f *Files) writable(op, name string) (*os.Root, string, error) {
	m, inside := f.locate(name)
	if m.ReadOnly {
		return nil, "", pathError(op, name, syscall.EROFS)
	}
	return m.Root, inside, nil
}

// pathError gives an error in the container's terms, and so keeps the host's paths out of it.
func pathError(op, name string, err error) error {
	if err == nil {
		return nil
	}
	for inner := err; inner != nil; inner = errors.Unwrap(inner) {
		err = inner
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}

func (f *Files) stat(name string) (fs.FileInfo, error) {
	m, inside := f.locate(name)
	info, err := m.Root.Stat(inside)
	return info, pathError("stat", name, err)
}

func (f *Files) readDir(name string) ([]fs.DirEntry, error) {
	m, inside := f.locate(name)
	entries, err := fs.ReadDir(m.Root.FS(), inside)
	return entries, pathError("open", name, err)
}

func (f *Files) mkdir(name string, parents bool) error {
	root, inside, err := f.writable("mkdir", name)
	switch {
	case err != nil:
		return err
	case parents:
		return pathError("mkdir", name, root.MkdirAll(inside, folderMode))
	}
	return pathError("mkdir", name, root.Mkdir(inside, folderMode))
}

// remove deletes a file or, if recursive, a folder. Mount points are emptied and stay.
func (f *Files) remove(name string, recursive bool) error {
	info, err := f.stat(name)
	if err != nil {
		return err
	}
	if info.IsDir() && !recursive {
		return pathError("remove", name, syscall.EISDIR)
	}
	if slices.ContainsFunc(f.mounts, func(m Mount) bool { return within(m.Path, name) }) {
		entries, _ := f.readDir(name)
		for _, entry := range entries {
			_ = f.remove(path.Join(name, entry.Name()), true) // it fails either way
		}
		return pathError("remove", name, syscall.EBUSY)
	}
	root, inside, err := f.writable("remove", name)
	if err != nil {
		return err
	}
	return pathError("remove", name, root.RemoveAll(inside))
}
