package vfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

// OpenFile implements [kernel.Files]. A device fails with ENXIO, and with its own path in the error.
func (f *FS) OpenFile(name string, flag int, perm fs.FileMode) (file kernel.File, err error) {
	device := ""
	err = f.do("open", name, func() error {
		n, err := f.resolve(name, flag&os.O_EXCL == 0)
		if err != nil {
			return err
		}
		if n.mode&fs.ModeDevice != 0 {
			device = n.Path
			return nil
		}
		file, err = f.open(n, flag, perm)
		return err
	})
	if device != "" {
		return nil, pathError("open", device, syscall.ENXIO)
	}
	return file, err
}

func (f *FS) open(n *node, flag int, perm fs.FileMode) (_ kernel.File, err error) {
	writes := flag&(os.O_WRONLY|os.O_RDWR) != 0
	switch {
	case !n.exists && flag&os.O_CREATE == 0:
		return nil, syscall.ENOENT
	case f.openFiles >= maxOpenInFS || f.Disk.openFiles >= maxOpenOnDisk:
		return nil, syscall.EMFILE
	case !n.exists || flag&os.O_EXCL != 0:
		err = f.create(n, perm&^fs.ModeType, "")
	case n.IsDir() && f.standsIn(n) && n.mount.Partial():
		return nil, syscall.ENOENT
	case n.IsDir():
		return nil, syscall.EISDIR
	case writes && f.readOnly(n):
		return nil, syscall.EROFS
	case flag&os.O_WRONLY == 0 && f.check(n, mayRead) != nil, writes && f.check(n, mayWrite) != nil:
		return nil, syscall.EACCES
	case writes:
		err = f.store(n)
	case n.host == nil:
		return memoryFile{strings.NewReader(f.text(n))}, nil
	}
	if err != nil {
		return nil, err
	}

	d := f.Disk
	opened := &diskFile{fs: f, name: n.Path, onDisk: n.onDisk(), mount: n.mount, appends: flag&os.O_APPEND != 0}
	opened.host, err = d.root().OpenFile(opened.onDisk, flag&(os.O_WRONLY|os.O_RDWR|os.O_APPEND), 0)
	if err != nil {
		return nil, err
	}
	opened.inode, _ = inodeOf(n.host)
	if d.inodes[opened.inode] == nil {
		d.inodes[opened.inode] = &inode{}
	}
	d.inodes[opened.inode].opened++
	d.openFiles++
	f.openFiles++
	if writes && flag&os.O_TRUNC != 0 {
		if err := opened.truncate(0); err != nil {
			return nil, errors.Join(err, opened.close())
		}
	}
	return opened, nil
}

type memoryFile struct{ *strings.Reader }

func (memoryFile) Write([]byte) (int, error) { return 0, syscall.EBADF }
func (memoryFile) Close() error              { return nil }

// Resizer is a file whose size can be set.
type Resizer interface{ Truncate(size int64) error }

type diskFile struct {
	fs              *FS
	host            *os.File
	mount           *Mount
	name, onDisk    string
	inode           uint64
	appends, closed bool
}

func (f *diskFile) Read(into []byte) (int, error) {
	n, err := f.host.Read(into)
	if errors.Is(err, io.EOF) {
		return n, io.EOF
	}
	return n, pathError("read", f.name, err)
}

func (f *diskFile) Seek(offset int64, whence int) (int64, error) {
	at, err := f.host.Seek(offset, whence)
	return at, pathError("seek", f.name, err)
}

func (f *diskFile) Write(data []byte) (n int, err error) {
	err = f.fs.do("write", f.name, func() error {
		info, err := f.host.Stat()
		if err != nil {
			return err
		}
		at := info.Size()
		if !f.appends {
			at, _ = f.host.Seek(0, io.SeekCurrent) // what fails here fails the write
		}
		growth := max(min(at, maxDiskBytes)+int64(len(data))-info.Size(), 0)
		if err := f.fs.Disk.grow(f.mount, growth); err != nil {
			return err
		}
		n, err = f.host.Write(data)
		if err != nil {
			f.fs.Disk.shrink(f.mount, min(growth, int64(len(data)-n)))
		}
		f.changed()
		return err
	})
	return n, err
}

// Truncate implements [Resizer].
func (f *diskFile) Truncate(size int64) error {
	return f.fs.do("truncate", f.name, func() error { return f.truncate(size) })
}

func (f *diskFile) truncate(size int64) error {
	info, err := f.host.Stat()
	if err != nil {
		return err
	}
	if size < 0 {
		return syscall.EINVAL
	}
	if err := f.fs.Disk.grow(f.mount, min(size, 2*maxDiskBytes)-info.Size()); err != nil {
		return err
	}
	defer f.changed()
	return f.host.Truncate(size)
}

func (f *diskFile) changed() {
	d := f.fs.Disk
	now := unix.NsecToTimeval(d.now().UnixNano())
	_ = unix.Futimes(int(f.host.Fd()), []unix.Timeval{now, now}) // then it has the wall's time
	d.changes = append(d.changes, f.onDisk)
}

func (f *diskFile) Close() error { return f.fs.do("close", f.name, f.close) }

func (f *diskFile) close() error {
	if f.closed {
		return nil
	}
	f.closed = true
	d := f.fs.Disk
	d.openFiles--
	f.fs.openFiles--
	open := d.inodes[f.inode]
	open.opened--
	if open.opened == 0 {
		delete(d.inodes, f.inode)
		_, counted := d.used[f.mount.Unit]
		if info, err := f.host.Stat(); err == nil && open.removed && counted {
			d.shrink(f.mount, info.Size())
		}
	}
	return f.host.Close()
}
