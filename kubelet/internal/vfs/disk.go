package vfs

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	// recordsName is the folder, within each folder, that has its files' owners and modes: the host's own can't
	// stand for them. A record is a dangling link under its file's name. The folder's own has this name again.
	recordsName = ".miniplane-modes"
	// linkPrefix starts a stored link, whose target is escaped so that it leads nowhere on the host.
	linkPrefix = "miniplane-link:"

	hostFileMode, hostFolderMode = 0o600, 0o700
)

// Disk holds all that the containers of one host write.
type Disk struct {
	root func() *os.Root
	now  func() time.Time

	mu sync.Mutex
	space
	// changes are the folders that have changed while mu was held.
	changes  []string
	watchers watchers
}

// NewDisk returns a disk in a folder that need not be open yet. Files are dated by now.
func NewDisk(root func() *os.Root, now func() time.Time) *Disk {
	return &Disk{root: root, now: now, space: space{
		unitLimit: maxUnitBytes, totalLimit: maxDiskBytes,
		used: map[string]int64{}, inTmpfs: map[string]map[string]int64{}, inodes: map[uint64]*inode{},
	}}
}

// unlock tells the watchers of what has changed.
func (d *Disk) unlock() {
	changes := d.changes
	d.changes = nil
	d.mu.Unlock()
	for _, name := range changes {
		for ; name != "." && name != "/"; name = path.Dir(name) {
			d.Notify(name)
		}
	}
}

// A record is what the container sees of a file's owner and mode.
type record struct {
	uid, gid int
	mode     fs.FileMode
	// fsGroup is the one that its volume had when it was written, or NoGroup.
	fsGroup int
}

func recordOf(name string, folder bool) string {
	if folder {
		return name + "/" + recordsName + "/" + recordsName
	}
	return path.Dir(name) + "/" + recordsName + "/" + path.Base(name)
}

func (d *Disk) readRecord(name string, folder bool) (r record, ok bool) {
	text, err := d.root().Readlink(recordOf(name, folder))
	if err != nil {
		return r, false
	}
	var mode uint32
	_, err = fmt.Sscanf(text, "%d:%d:%o:%d", &r.uid, &r.gid, &mode, &r.fsGroup)
	r.mode = FromUnix(mode)
	return r, err == nil
}

func (d *Disk) writeRecord(name string, folder bool, r record) error {
	at, text := recordOf(name, folder), fmt.Sprintf("%d:%d:%o:%d", r.uid, r.gid, ToUnix(r.mode), r.fsGroup)
	err := d.root().Symlink(text, at)
	switch {
	case errors.Is(err, fs.ErrExist):
		err = d.root().Remove(at)
	case errors.Is(err, fs.ErrNotExist):
		err = d.addRecords(path.Dir(at))
	default:
		return err
	}
	if err != nil {
		return err
	}
	return d.root().Symlink(text, at)
}

// addRecords makes a folder for records, which is no change to the folder that it is in.
func (d *Disk) addRecords(name string) error {
	before, err := d.root().Lstat(path.Dir(name))
	if err != nil {
		return err
	}
	return errors.Join(d.root().Mkdir(name, hostFolderMode), d.date(path.Dir(name), before.ModTime()))
}

func (d *Disk) dropRecord(name string) { _ = d.root().Remove(recordOf(name, false)) } // most have none

func (d *Disk) date(name string, modified time.Time) error {
	return d.root().Chtimes(name, modified, modified)
}

// entriesChanged dates the folder that a file has come to or gone from.
func (d *Disk) entriesChanged(name string) {
	_ = d.date(path.Dir(name), d.now()) // the change itself has been made
	d.changes = append(d.changes, name)
}

func (d *Disk) writeLink(name, target string, modified time.Time) error {
	return d.root().Symlink(linkPrefix+strconv.FormatInt(modified.Unix(), 10)+":"+url.PathEscape(target), name)
}

// readLink also reads a link that someone has put in the data folder, whose time is zero.
func (d *Disk) readLink(name string) (target string, modified time.Time, err error) {
	target, err = d.root().Readlink(name)
	stored, ours := strings.CutPrefix(target, linkPrefix)
	if !ours {
		return target, modified, err
	}
	seconds, escaped, _ := strings.Cut(stored, ":")
	unix, _ := strconv.ParseInt(seconds, 10, 64)
	target, err = url.PathUnescape(escaped)
	return target, time.Unix(unix, 0), err
}

func (d *Disk) list(folder string) (names []string, err error) {
	file, err := d.root().Open(folder)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.Readdirnames(-1)
}

func reserved(name string) bool { return strings.EqualFold(name, recordsName) }

var specialBits = [...]struct {
	mode fs.FileMode
	unix uint32
}{{fs.ModeSetuid, 0o4000}, {fs.ModeSetgid, 0o2000}, {fs.ModeSticky, 0o1000}}

// ToUnix returns a mode's twelve bits as chmod takes them.
func ToUnix(mode fs.FileMode) uint32 {
	unix := uint32(mode.Perm())
	for _, bit := range specialBits {
		if mode&bit.mode != 0 {
			unix |= bit.unix
		}
	}
	return unix
}

// FromUnix is the inverse of ToUnix.
func FromUnix(unix uint32) fs.FileMode {
	mode := fs.FileMode(unix).Perm()
	for _, bit := range specialBits {
		if unix&bit.unix != 0 {
			mode |= bit.mode
		}
	}
	return mode
}
