package vfs

import (
	"errors"
	"io/fs"
	"path"
	"syscall"
)

// What may be written: to one unit, which is a pod's folder or a volume, and to all.
const (
	maxUnitBytes = 256 << 20
	maxDiskBytes = 4 << 30
	// entryBytes is what a file, a folder or a link counts as beside its contents.
	entryBytes = 8 << 10
	// The files that may be open in one container, and in all.
	maxOpenInFS, maxOpenOnDisk = 256, 8192
)

// space counts the bytes of the units that have been written to.
type space struct {
	unitLimit, totalLimit int64
	used                  map[string]int64
	total                 int64
	// inTmpfs counts, for each unit, the contents of the volumes in it that have a size of their own.
	inTmpfs map[string]map[string]int64
	// inodes has the files that are open, whose bytes are freed only when they are closed.
	inodes    map[uint64]*inode
	openFiles int
}

type inode struct {
	opened  int
	removed bool
}

func inodeOf(info fs.FileInfo) (number uint64, links int) {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return stat.Ino, int(stat.Nlink)
	}
	return 0, 1
}

// charge counts bytes that are about to be written, or frees them.
func (d *Disk) charge(unit string, bytes int64) error {
	if _, counted := d.used[unit]; !counted {
		d.recount(unit)
	}
	if bytes > 0 && d.used[unit]+bytes > d.unitLimit {
		return syscall.ENOSPC
	}
	if bytes > 0 && d.total+bytes > d.totalLimit {
		return syscall.ENOSPC
	}
	bytes = max(bytes, -d.used[unit])
	d.used[unit] += bytes
	d.total += bytes
	return nil
}

func (d *Disk) free(unit string, bytes int64) { _ = d.charge(unit, -bytes) } // only growth fails

// grow is charge for the contents of a file.
func (d *Disk) grow(m *Mount, bytes int64) error {
	if m.Tmpfs == "" {
		return d.charge(m.Unit, bytes)
	}
	held, counted := d.inTmpfs[m.Unit][m.Tmpfs]
	if !counted {
		held, _ = d.Measure(m.Tmpfs)
	}
	if bytes > 0 && held+bytes > m.Size {
		return syscall.ENOSPC
	}
	if err := d.charge(m.Unit, bytes); err != nil {
		return err
	}
	if d.inTmpfs[m.Unit] == nil {
		d.inTmpfs[m.Unit] = map[string]int64{}
	}
	d.inTmpfs[m.Unit][m.Tmpfs] = max(held+bytes, 0)
	return nil
}

func (d *Disk) shrink(m *Mount, bytes int64) { _ = d.grow(m, -bytes) } // only growth fails

// Measure returns the bytes in the files below a folder, and how many entries it has.
func (d *Disk) Measure(folder string) (bytes, entries int64) {
	_ = fs.WalkDir(d.root().FS(), folder, func(_ string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return nil // a new unit has no folder
		case reserved(entry.Name()):
			return fs.SkipDir
		}
		entries++
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
			bytes += info.Size()
		}
		return nil
	})
	return bytes, entries
}

func (d *Disk) recount(unit string) {
	bytes, entries := d.Measure(unit)
	bytes += entries * entryBytes
	d.total += bytes - d.used[unit]
	d.used[unit] = bytes
}

// Written reports whether a unit has been written to since the disk was made.
func (d *Disk) Written(unit string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	_, counted := d.used[unit]
	return counted
}

// Removed takes note that a folder has been removed by other means, wholly or in part. To look for
// units within it takes as long as there are units.
func (d *Disk) Removed(folder string, mayHoldUnits bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for above := folder; above != "." && above != "/"; above = path.Dir(above) {
		d.correct(above)
	}
	if !mayHoldUnits {
		return
	}
	for unit := range d.used {
		if within(unit, folder) {
			d.correct(unit)
		}
	}
}

func (d *Disk) correct(unit string) {
	bytes, counted := d.used[unit]
	if !counted {
		return
	}
	if _, err := d.root().Lstat(unit); errors.Is(err, fs.ErrNotExist) {
		d.total -= bytes
		delete(d.used, unit)
		delete(d.inTmpfs, unit)
	} else {
		d.recount(unit)
	}
}
