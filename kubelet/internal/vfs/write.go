package vfs

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"syscall"
	"time"
)

func (f *FS) readOnly(n *node) bool {
	if n.mount == &f.root && within(n.Path, "/sys") {
		return true
	}
	if n.mount == &f.root && (n.Path == f.Scratch || within(n.Path, "/dev")) {
		return false
	}
	return n.mount.ReadOnly || n.mount.Source != nil
}

// mayCreate checks that something new may be put at a node.
func (f *FS) mayCreate(n *node) error {
	switch {
	case n.exists:
		return syscall.EEXIST
	case n.mount == &f.root && (within(n.Path, "/proc") || within(n.Path, "/sys")):
		return syscall.ENOENT
	case f.readOnly(n):
		return syscall.EROFS
	}
	return f.check(n.parent, mayWrite|mayExecute)
}

// mayRemove checks that a node may be taken out of its folder.
func (f *FS) mayRemove(n *node) error {
	if n.parent == nil {
		return syscall.EBUSY
	}
	if f.readOnly(n.parent) {
		return syscall.EROFS
	}
	if err := f.check(n.parent, mayWrite|mayExecute); err != nil {
		return err
	}
	if !f.owns(n) && !f.owns(n.parent) && n.parent.mode&fs.ModeSticky != 0 {
		return syscall.EPERM
	}
	if n.isMountPoint() || n.Path == f.Scratch {
		return syscall.EBUSY
	}
	return nil
}

func (f *FS) owns(n *node) bool {
	if f.User.has(CapFowner) {
		return true
	}
	f.describe(n)
	return n.UID == f.User.UID
}

// store puts a node that exists on the disk, if it is only in memory.
func (f *FS) store(n *node) error {
	if n.host != nil {
		return nil
	}
	if n.isMountPoint() {
		return f.storeMountPoint(n)
	}
	text := f.text(n)
	if !n.IsDir() && !n.isLink() && !n.mode.IsRegular() {
		return syscall.EPERM
	}
	if err := f.store(n.parent); err != nil {
		return err
	}
	err := f.put(n, text)
	return errors.Join(err, f.Disk.date(n.parent.onDisk(), n.parent.modified))
}

func (f *FS) storeMountPoint(n *node) (err error) {
	d, name := f.Disk, n.onDisk()
	n.host, err = d.root().Lstat(name)
	if err == nil {
		return nil
	}
	if err := d.charge(n.mount.Unit, entryBytes); err != nil {
		return err
	}
	if n.IsDir() {
		err = d.root().MkdirAll(name, hostFolderMode)
	} else {
		err = errors.Join(d.root().MkdirAll(path.Dir(name), hostFolderMode), d.root().WriteFile(name, nil, hostFileMode))
	}
	if err == nil && name != n.mount.Unit && n.mount != &f.root {
		err = d.writeRecord(name, n.IsDir(), n.record()) // for those who mount what it is in
	}
	if err == nil {
		n.host, err = d.root().Lstat(name)
	}
	return errors.Join(err, d.date(name, n.modified))
}

func (n *node) record() record {
	return record{uid: n.UID, gid: n.GID, mode: n.mode &^ fs.ModeType, fsGroup: n.mount.FSGroup}
}

// put writes a node, as it is described, into a folder that is on the disk.
func (f *FS) put(n *node, text string) (err error) {
	d, name := f.Disk, n.onDisk()
	cost, plain := int64(entryBytes), record{mode: 0o644, fsGroup: NoGroup}
	if n.mode.IsRegular() {
		cost += int64(len(text))
	}
	if err := d.charge(n.mount.Unit, cost); err != nil {
		return err
	}
	switch {
	case n.IsDir():
		plain.mode, err = 0o755, d.root().Mkdir(name, hostFolderMode)
	case n.isLink():
		plain.mode, err = 0o777, d.writeLink(name, n.Target, n.modified)
	default:
		err = d.root().WriteFile(name, []byte(text), hostFileMode)
	}
	if err != nil {
		d.free(n.mount.Unit, cost)
		return err
	}
	f.noteWritten(n)
	if n.record() != plain || n.entry != nil && n.IsDir() {
		err = d.writeRecord(name, n.IsDir(), n.record())
	}
	if err == nil && !n.isLink() {
		err = d.date(name, n.modified)
	}
	if err == nil {
		n.host, err = d.root().Lstat(name)
	}
	return err
}

func (f *FS) noteWritten(n *node) {
	if n.mount == &f.root && n.parent.parent == nil {
		mark(&f.written, n.name)
	}
}

// create makes the user's file, folder or link at a node that does not exist.
func (f *FS) create(n *node, mode fs.FileMode, target string) error {
	if err := f.mayCreate(n); err != nil {
		return err
	}
	f.describe(n.parent)
	if err := f.store(n.parent); err != nil {
		return err
	}
	n.become(&Entry{Mode: mode, UID: f.User.UID, GID: f.User.GID, Text: target}, f.Disk.now())
	if n.parent.mode&fs.ModeSetgid != 0 {
		n.GID = n.parent.GID
		if n.IsDir() {
			n.mode |= fs.ModeSetgid
		}
	}
	err := f.put(n, "")
	f.Disk.entriesChanged(n.onDisk())
	return err
}

func (f *FS) createAt(op, name string, mode fs.FileMode, target string) error {
	return f.do(op, name, func() error {
		n, err := f.resolve(name, false)
		if err != nil {
			return err
		}
		return f.create(n, mode, target)
	})
}

// Mkdir implements [kernel.Files].
func (f *FS) Mkdir(name string, perm fs.FileMode) error {
	return f.createAt("mkdir", name, fs.ModeDir|perm&^fs.ModeType, "")
}

// Symlink implements [kernel.Files].
func (f *FS) Symlink(target, name string) error {
	if target == "" {
		return pathError("symlink", name, syscall.ENOENT)
	}
	return f.createAt("symlink", name, fs.ModeSymlink|0o777, target)
}

// Remove implements [kernel.Files].
func (f *FS) Remove(name string) error {
	return f.do("remove", name, func() error {
		n, err := f.find(name, false)
		if err != nil {
			return err
		}
		return f.remove(n)
	})
}

func (f *FS) remove(n *node) error {
	if err := f.mayRemove(n); err != nil {
		return err
	}
	if n.IsDir() {
		if children, err := f.children(n); err != nil || len(children) > 0 {
			return syscall.ENOTEMPTY
		}
	}
	d, name := f.Disk, n.onDisk()
	if err := f.hide(n); err != nil {
		return err
	}
	if n.host != nil {
		d.shrink(n.mount, 0) // counts the unit while it has the file
		if err := d.root().RemoveAll(name); err != nil {
			return err
		}
		d.dropRecord(name)
		d.free(n.mount.Unit, entryBytes)
		d.shrink(n.mount, d.unlinked(n))
	}
	d.entriesChanged(name)
	n.exists, n.host = false, nil
	return nil
}

// unlinked returns the bytes that the removal of a node has freed.
func (d *Disk) unlinked(n *node) int64 {
	number, _ := inodeOf(n.host)
	if !n.mode.IsRegular() || n.Links > 1 {
		return 0
	}
	if open := d.inodes[number]; open != nil {
		open.removed = true
		return 0
	}
	return n.size
}

// hide takes a file of the image out of sight for good.
func (f *FS) hide(n *node) error {
	if n.mount != &f.root || n.entry == nil {
		return nil
	}
	if err := f.store(n.parent); err != nil {
		return err
	}
	list, err := f.Disk.root().OpenFile(RemovedList(f.Folder), os.O_WRONLY|os.O_CREATE|os.O_APPEND, hostFileMode)
	if err != nil {
		return err
	}
	_, err = list.WriteString(n.Path + "\n")
	mark(&f.removed, n.Path)
	n.entry = nil
	return errors.Join(err, list.Close())
}

// Rename implements [kernel.Files]. As on an overlay, a folder of the image is on another device.
func (f *FS) Rename(from, to string) error {
	return f.do("rename", from, func() error {
		source, target, err := f.pair(from, to)
		switch {
		case err != nil || source.Path == target.Path:
			return err
		case source.IsDir() && within(target.Path, source.Path):
			return syscall.EINVAL
		case target.exists && target.IsDir() && !source.IsDir():
			return syscall.EISDIR
		case target.exists && !target.IsDir() && source.IsDir():
			return syscall.ENOTDIR
		}
		if err := f.mayRemove(source); err != nil {
			return err
		}
		if source.IsDir() && (source.entry != nil || source.host == nil) {
			return syscall.EXDEV
		}
		if target.exists {
			if err := f.remove(target); err != nil {
				return err
			}
		}
		if err := f.carry(source, target, f.Disk.root().Rename); err != nil {
			return err
		}
		f.Disk.dropRecord(source.onDisk())
		f.Disk.entriesChanged(source.onDisk())
		return f.hide(source)
	})
}

// Link implements [kernel.Files].
func (f *FS) Link(existing, name string) error {
	return f.do("link", name, func() error {
		source, target, err := f.pair(existing, name)
		if err != nil {
			return err
		}
		if source.IsDir() {
			return syscall.EPERM
		}
		if err := f.Disk.charge(source.mount.Unit, entryBytes); err != nil {
			return err
		}
		err = f.carry(source, target, f.Disk.root().Link)
		if err != nil {
			f.Disk.free(source.mount.Unit, entryBytes)
		}
		return err
	})
}

// pair resolves a file and its new name, which must be in the same mount.
func (f *FS) pair(from, to string) (source, target *node, err error) {
	source, err = f.find(from, false)
	if err == nil {
		target, err = f.resolve(to, false)
	}
	switch {
	case err != nil:
	case source.parent == nil || target.parent == nil:
		err = syscall.EBUSY
	case source.parent.mount != target.parent.mount:
		err = syscall.EXDEV
	case f.readOnly(source):
		err = syscall.EROFS
	case source.isMountPoint():
		err = syscall.EBUSY
	}
	return source, target, err
}

// carry gives a file a name that is free, with its owner and mode.
func (f *FS) carry(source, target *node, how func(from, to string) error) error {
	if err := f.mayCreate(target); err != nil {
		return err
	}
	if err := f.store(source); err != nil {
		return err
	}
	folder, err := f.find(target.parent.Path, false) // storing the source may have stored it too
	if err == nil {
		err = f.store(folder)
	}
	if err == nil {
		err = how(source.onDisk(), target.onDisk())
	}
	if err != nil {
		return err
	}
	f.noteWritten(target)
	if r, ok := f.Disk.readRecord(source.onDisk(), false); ok && !source.IsDir() {
		err = f.Disk.writeRecord(target.onDisk(), false, r)
	}
	f.Disk.entriesChanged(target.onDisk())
	return err
}

// change applies an edit to a file's owner or mode.
func (f *FS) change(op, name string, follow bool, edit func(n *node) error) error {
	return f.do(op, name, func() error {
		n, err := f.find(name, follow)
		if err != nil {
			return err
		}
		if f.readOnly(n) {
			return syscall.EROFS
		}
		f.describe(n)
		before := n.record()
		if err := edit(n); err != nil || n.record() == before || n.mode&fs.ModeDevice != 0 {
			return err
		}
		if err := f.store(n); err != nil {
			return err
		}
		f.Disk.changes = append(f.Disk.changes, n.onDisk())
		return errors.Join(f.Disk.charge(n.mount.Unit, 0), f.Disk.writeRecord(n.onDisk(), n.IsDir(), n.record()))
	})
}

// Chmod implements [kernel.Files].
func (f *FS) Chmod(name string, mode fs.FileMode) error {
	return f.change("chmod", name, true, func(n *node) error {
		if !f.owns(n) {
			return syscall.EPERM
		}
		n.mode = n.mode.Type() | mode&^fs.ModeType
		return nil
	})
}

// Chown implements [kernel.Files]. It changes a link itself, and -1 leaves an ID as it is.
func (f *FS) Chown(name string, uid, gid int) error {
	return f.change("chown", name, false, func(n *node) error {
		if uid < 0 {
			uid = n.UID
		}
		if gid < 0 {
			gid = n.GID
		}
		if !f.User.has(CapChown) && (n.UID != f.User.UID || uid != n.UID || gid != n.GID && !f.inGroup(gid)) {
			return syscall.EPERM
		}
		n.UID, n.GID = uid, gid
		return nil
	})
}

// Chtimes implements [kernel.Files].
func (f *FS) Chtimes(name string, modified time.Time) error {
	return f.change("utimes", name, true, func(n *node) error {
		if !f.owns(n) && f.check(n, mayWrite) != nil {
			return syscall.EACCES
		}
		if n.mode&fs.ModeDevice != 0 {
			return nil
		}
		if err := f.store(n); err != nil {
			return err
		}
		f.Disk.changes = append(f.Disk.changes, n.onDisk())
		return f.Disk.date(n.onDisk(), modified)
	})
}
