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

func (d *Disk) recount(unit string) {
	var bytes int64
	_ = fs.WalkDir(d.root().FS(), unit, func(_ string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return nil // a new unit has no folder
		case reserved(entry.Name()):
			return fs.SkipDir
		}
		bytes += entryBytes
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
			bytes += info.Size()
		}
		return nil
	})
	if d.used == nil {
		d.used = map[string]int64{}
	}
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
	} else {
		d.recount(unit)
	}
}
