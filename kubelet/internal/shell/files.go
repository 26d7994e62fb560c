package shell

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"mvdan.cc/sh/v3/interp"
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
		return plain("mount", m.Path, err)
	}
	// The mount point makes it show in its parent's listing.
	parent, name := (&Files{below}).locate(m.Path)
	if _, err = parent.Root.Stat(name); err == nil {
		return nil
	}
	if info == nil || info.IsDir() {
		err = parent.Root.MkdirAll(name, folderMode)
	} else if err = parent.Root.MkdirAll(path.Dir(name), folderMode); err == nil {
		err = parent.Root.WriteFile(name, nil, fileMode)
	}
	return plain("mount", m.Path, err)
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
		return nil, "", plain(op, name, syscall.EROFS)
	}
	return m.Root, inside, nil
}

// plain tells of an error in the container's terms, and so keeps the host's paths out of it.
func plain(op, name string, err error) error {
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
	return info, plain("stat", name, err)
}

func (f *Files) readDir(name string) ([]fs.DirEntry, error) {
	m, inside := f.locate(name)
	entries, err := fs.ReadDir(m.Root.FS(), inside)
	return entries, plain("open", name, err)
}

func (f *Files) mkdir(name string, parents bool) error {
	root, inside, err := f.writable("mkdir", name)
	switch {
	case err != nil:
		return err
	case parents:
		return plain("mkdir", name, root.MkdirAll(inside, folderMode))
	}
	return plain("mkdir", name, root.Mkdir(inside, folderMode))
}

// remove deletes a file or, if recursive, a folder. Mount points are emptied and stay.
func (f *Files) remove(name string, recursive bool) error {
	info, err := f.stat(name)
	if err != nil {
		return err
	}
	if info.IsDir() && !recursive {
		return plain("remove", name, syscall.EISDIR)
	}
	if slices.ContainsFunc(f.mounts, func(m Mount) bool { return within(m.Path, name) }) {
		entries, _ := f.readDir(name)
		for _, entry := range entries {
			_ = f.remove(path.Join(name, entry.Name()), true) // it fails either way
		}
		return plain("remove", name, syscall.EBUSY)
	}
	root, inside, err := f.writable("remove", name)
	if err != nil {
		return err
	}
	return plain("remove", name, root.RemoveAll(inside))
}

// open serves the redirections and our own commands.
func (s *session) open(ctx context.Context, name string, flag int, _ os.FileMode) (io.ReadWriteCloser, error) {
	name = absolute(ctx, name)
	writing := flag&(os.O_WRONLY|os.O_RDWR) != 0
	streams := interp.HandlerCtx(ctx)
	switch {
	case name == "/dev/null", name == "/dev/stdout", name == "/dev/stderr":
		to := map[string]io.Writer{"/dev/null": io.Discard, "/dev/stdout": streams.Stdout, "/dev/stderr": streams.Stderr}[name]
		return stream{&bytes.Buffer{}, to, nil}, nil
	case strings.HasPrefix(name, pipePrefix) && writing:
		s.pipes[name] = &bytes.Buffer{}
		return stream{&bytes.Buffer{}, &metered{s.pipes[name], &s.limits, &s.moved}, nil}, nil
	case s.pipes[name] != nil:
		defer delete(s.pipes, name)
		return asFile(s.pipes[name])
	case !writing:
		m, inside := s.Files.locate(name)
		file, err := m.Root.Open(inside)
		if err != nil {
			return nil, plain("open", name, err)
		}
		// What the interpreter reads for itself, as in $(<file), is counted here.
		if info, err := file.Stat(); err == nil && s.spend(&s.moved, int(info.Size())) != nil {
			file.Close()
			return nil, context.Cause(ctx)
		}
		return file, nil
	}
	root, inside, err := s.Files.writable("open", name)
	if err != nil {
		return nil, err
	}
	if _, missing := root.Stat(inside); missing != nil {
		if err := s.spend(&s.written, entryCost); err != nil {
			return nil, err
		}
	}
	file, err := root.OpenFile(inside, flag, fileMode)
	if err != nil {
		return nil, plain("open", name, err)
	}
	return stream{&bytes.Buffer{}, &metered{file, &s.limits, &s.written}, file}, nil
}

// asFile makes input of a reader: the interpreter reads only from files. Closing the file ends the
// copy, however much was read.
func asFile(from io.Reader) (*os.File, error) {
	out, in, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	go func() {
		defer in.Close()
		_, _ = io.Copy(in, from)
	}()
	return out, nil
}

func absolute(ctx context.Context, name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(interp.HandlerCtx(ctx).Dir, name)
}

type stream struct {
	io.Reader
	io.Writer
	closer io.Closer
}

func (s stream) Close() error {
	if s.closer == nil {
		return nil
	}
	return s.closer.Close()
}

// metered counts what is written toward a limit.
type metered struct {
	io.Writer
	limits *limits
	meter  *meter
}

func (m *metered) Write(p []byte) (int, error) {
	if err := m.limits.spend(m.meter, len(p)); err != nil {
		return 0, err
	}
	n, err := m.Writer.Write(p)
	return n, plain("write", "", err)
}
