package vfs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

var epoch = time.Date(2030, time.January, 2, 3, 4, 5, 0, time.UTC)

// A host is a disk in the folder "volumes", beside a file that no container may reach.
type host struct {
	*testing.T
	dir  string
	root *os.Root
	disk *Disk
	now  time.Time
}

func newHost(t *testing.T) *host {
	h := &host{T: t, dir: t.TempDir(), now: epoch}
	h.ok(os.WriteFile(filepath.Join(h.dir, "outside"), []byte("the host's"), 0o600))
	h.ok(os.Mkdir(filepath.Join(h.dir, "volumes"), 0o700))
	var err error
	h.root, err = os.OpenRoot(filepath.Join(h.dir, "volumes"))
	h.ok(err)
	t.Cleanup(func() { h.root.Close() })
	h.restart()
	return h
}

func (h *host) restart() {
	h.disk = NewDisk(func() *os.Root { return h.root }, func() time.Time { return h.now })
}

func (h *host) ok(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func (h *host) fails(err error, want syscall.Errno) {
	h.Helper()
	if !errors.Is(err, want) {
		h.Errorf("got %v, want %v", err, want)
	}
}

func (h *host) want(got, want string) {
	h.Helper()
	if got != want {
		h.Errorf("got %q, want %q", got, want)
	}
}

func image() *Tree {
	tree := NewTree(Folder(0o755), epoch.Add(-time.Hour))
	tree.Add("/bin/sleep", ProgramFile("sleep"))
	tree.Add("/etc/motd", Entry{Mode: 0o644, Text: "hello"})
	tree.Add("/etc/ssl", Entry{Unmodelled: true})
	tree.Add("/proc", Entry{Mode: fs.ModeDir | 0o555, Partial: true})
	tree.Add("/tmp", Folder(0o777|fs.ModeSticky))
	tree.Add("/run", Folder(0o755))
	tree.Add("/var/run", Link("/run"))
	return tree
}

func (h *host) container(name string, uid int, mounts ...Mount) *FS {
	return New(Config{
		Disk: h.disk, User: User{UID: uid, GID: uid}, Image: image(), Folder: "pod/" + name, Unit: "pod", Mounts: mounts, Scratch: "/dev/termination-log",
	})
}

func volume(at string) Mount {
	return Mount{Path: at, Folder: "volume", Unit: "volume", Mode: fs.ModeDir | 0o777, FSGroup: NoGroup}
}

func write(f *FS, name, text string) error {
	file, err := f.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644)
	if err != nil {
		return err
	}
	_, err = io.WriteString(file, text)
	return errors.Join(err, file.Close())
}

// read returns a file's contents, or why it has none.
func read(f *FS, name string) string {
	file, err := f.OpenFile(name, os.O_RDONLY, 0)
	if err != nil {
		return errors.Unwrap(err).Error()
	}
	defer file.Close()
	text, _ := io.ReadAll(file)
	return string(text)
}

func list(f *FS, name string) string {
	entries, err := f.ReadDir(name)
	if err != nil {
		return err.Error()
	}
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return strings.Join(names, " ")
}

func owner(f *FS, name string) string {
	info, err := f.Lstat(name)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%d:%d %o", info.(*Info).UID, info.(*Info).GID, ToUnix(info.Mode()))
}

func TestTheImageIsReadWithoutTheDisk(t *testing.T) {
	f := New(Config{Disk: NewDisk(nil, nil), Image: image(), Fresh: true, WorkingDir: "/work/here", Mounts: []Mount{volume("/var/run/data")}})
	h := &host{T: t}
	program, _ := f.Program("/bin/../bin/sleep")
	h.want(program, "sleep")
	h.want(list(f, "/"), "bin etc proc run tmp var work")
	h.want(list(f, "/etc"), "motd")
	h.want(read(f, "/etc/motd/"), "not a directory")
}

func TestChangesToTheImageAreOneContainersAndOutlastARestart(t *testing.T) {
	h := newHost(t)
	f := h.container("a", 0)
	h.ok(write(f, "/etc/new", "new"))
	h.ok(f.Rename("/etc/motd", "/tmp/motd"))
	h.ok(f.Link("/bin/sleep", "/tmp/nap"))
	h.ok(f.Remove("/bin/sleep"))
	h.ok(f.Remove("/bin"))
	h.ok(f.Mkdir("/bin", 0o700))
	h.fails(f.Rename("/etc", "/tmp/etc"), syscall.EXDEV)
	h.fails(f.Remove("/etc"), syscall.ENOTEMPTY)
	h.restart()
	for _, f := range []*FS{f, h.container("a", 0)} {
		h.want(list(f, "/etc")+", "+list(f, "/tmp")+", "+list(f, "/bin"), "new, motd nap, ")
		h.want(read(f, "/tmp/motd"), "hello")
		h.want(owner(f, "/tmp")+", "+owner(f, "/bin"), "0:0 1777, 0:0 700")
		program, _ := f.Program("/tmp/nap")
		h.want(program, "sleep")
	}
	h.want(list(h.container("b", 0), "/etc"), "motd")
}

func TestOwnersAndModesBindAllButRoot(t *testing.T) {
	h := newHost(t)
	root, user, other := h.container("a", 0, volume("/data")), h.container("b", 1000, volume("/data")), h.container("c", 2000, volume("/data"))
	h.fails(write(user, "/etc/motd", ""), syscall.EACCES)
	h.fails(user.Mkdir("/new", 0o755), syscall.EACCES)
	h.ok(write(user, "/dev/termination-log", "done"))

	h.ok(root.Mkdir("/data/db", 0o700))
	h.fails(write(user, "/data/db/file", ""), syscall.EACCES)
	h.fails(user.Chown("/data/db", 1000, -1), syscall.EPERM)
	h.ok(root.Chown("/data/db", 1000, 1000))
	h.ok(write(user, "/data/db/file", "mine"))
	h.want(read(other, "/data/db/file"), "permission denied")
	h.ok(user.Rename("/data/db/file", "/data/file"))
	h.want(owner(other, "/data/file"), "1000:1000 644")
	h.fails(other.Chmod("/data/file", 0o666), syscall.EPERM)
	h.fails(write(other, "/data/file", ""), syscall.EACCES)
	h.fails(root.Access("/data/file", mayExecute), syscall.EACCES)

	h.ok(root.Chmod("/data", 0o777|fs.ModeSticky))
	h.fails(other.Remove("/data/file"), syscall.EPERM)
	h.ok(user.Remove("/data/file"))
	h.ok(write(root, "/data/file", ""))
	h.want(owner(root, "/data/file"), "0:0 644")
	h.want(list(root, "/data"), "db file")
}

func TestRootWithoutItsCapabilitiesIsAUser(t *testing.T) {
	h := newHost(t)
	h.ok(write(h.container("a", 1000, volume("/data")), "/data/file", ""))
	root := h.container("b", 0, volume("/data"))
	root.User.Dropped = CapChown | CapDACOverride | CapFowner
	h.fails(write(root, "/data/file", ""), syscall.EACCES)
	h.fails(root.Chown("/data/file", 0, 0), syscall.EPERM)
	h.ok(write(root, "/etc/motd", ""))
	root.User.Dropped &^= CapChown
	h.ok(root.Chown("/data/file", 2000, 0))
	h.fails(root.Chmod("/data/file", 0), syscall.EPERM)
}

func TestFSGroupOpensWhatWasThereBefore(t *testing.T) {
	h := newHost(t)
	h.ok(write(h.container("a", 0, volume("/data")), "/data/old", ""))
	m := volume("/data")
	m.FSGroup = 2000
	f := h.container("b", 1000, m)
	f.User.Groups = []int{2000}
	h.ok(write(f, "/data/old", "changed"))
	h.ok(write(f, "/data/new", ""))
	h.want(owner(f, "/data")+", "+owner(f, "/data/old")+", "+owner(f, "/data/new"), "0:2000 2777, 0:2000 664, 1000:2000 644")
}

func TestMounts(t *testing.T) {
	h := newHost(t)
	sub, frozen := volume("/var/run/deep/sub"), volume("/frozen")
	sub.Folder, frozen.ReadOnly = "volume/sub", true
	f := h.container("a", 0, sub, volume("/data"), frozen)
	f.root.ReadOnly = true
	h.want(list(f, "/run/deep"), "sub")
	h.ok(write(f, "/run/deep/sub/file", "x"))
	h.want(read(f, "/frozen/sub/file")+owner(f, "/data/sub"), "x0:0 777")
	h.fails(write(f, "/frozen/file", ""), syscall.EROFS)
	h.fails(f.Remove("/frozen/sub/file"), syscall.EROFS)
	h.fails(f.Chmod("/frozen/sub", 0), syscall.EROFS)
	h.fails(write(f, "/tmp/file", ""), syscall.EROFS)
	h.ok(write(f, "/dev/termination-log", "done"))
	h.fails(f.Rename("/data/sub/file", "/run/deep/sub/other"), syscall.EXDEV)
	h.fails(h.container("b", 0, volume("/data")).Remove("/data"), syscall.EBUSY)
}

func TestLinksStayInTheContainer(t *testing.T) {
	h := newHost(t)
	f := h.container("a", 0, volume("/data"))
	for i, target := range []string{filepath.Join(h.dir, "outside"), "../../outside", "../../../../../outside"} {
		name := fmt.Sprint("link", i)
		h.ok(f.Symlink(target, "/data/"+name))
		h.ok(os.Symlink(target, filepath.Join(h.dir, "volumes/volume", name+"-by-hand")))
		h.want(read(f, "/data/"+name), "no such file or directory")
		h.want(read(f, "/data/"+name+"-by-hand"), "no such file or directory")
		got, _ := f.Readlink("/data/" + name)
		h.want(got, target)
		_, err := os.Stat(filepath.Join(h.dir, "volumes/volume", name))
		h.fails(err, syscall.ENOENT) // nor does a program of the host find its way out
	}
	h.ok(f.Symlink("../../../etc/motd", "/data/motd"))
	h.ok(f.Symlink("/", "/data/root"))
	h.want(read(f, "/data/motd")+read(f, "/data/root/etc/motd"), "hellohello")
	h.ok(f.Symlink("loop", "/data/loop"))
	h.want(read(f, "/data/loop"), syscall.ELOOP.Error())
	h.fails(write(f, "/data/"+recordsName+"/motd", ""), syscall.EINVAL)
}

func TestSpaceIsBoundedAndComesBack(t *testing.T) {
	h := newHost(t)
	h.disk.unitLimit, h.disk.totalLimit = 20*entryBytes, 30*entryBytes
	f := h.container("a", 0, volume("/data"))
	big := strings.Repeat("x", 15*entryBytes)
	h.ok(write(f, "/data/big", big))
	h.ok(write(f, "/data/big", big))
	h.fails(write(f, "/data/more", big), syscall.ENOSPC)
	h.fails(write(f, "/tmp/big", big), syscall.ENOSPC)

	open, err := f.OpenFile("/data/big", os.O_RDWR, 0)
	h.ok(err)
	h.ok(f.Remove("/data/big"))
	h.fails(write(f, "/data/more", big), syscall.ENOSPC)
	_, err = open.Seek(1<<40, io.SeekStart)
	h.ok(err)
	_, err = open.Write([]byte("x"))
	h.fails(err, syscall.ENOSPC)
	h.ok(open.Close())
	h.ok(write(f, "/data/more", big))
	for i := 0; err == nil || i == 0; i++ {
		err = f.Mkdir(fmt.Sprint("/data/", i), 0o755)
	}
	h.fails(err, syscall.ENOSPC)

	h.ok(h.root.RemoveAll("volume"))
	h.disk.Removed("volume", false)
	h.ok(write(f, "/tmp/big", big))
}

func TestFilesAreDatedByTheClusterAndWatched(t *testing.T) {
	h := newHost(t)
	writer, reader, stranger := h.container("a", 0, volume("/out")), h.container("b", 0, volume("/in")), h.container("c", 0)
	told := ""
	reader.Watch(func() { told += "reader " })
	reader.Watch(func() { told += "cancelled " })()
	stranger.Watch(func() { told += "stranger " })
	h.now = epoch.Add(time.Hour)
	h.ok(write(writer, "/out/file", "x"))
	h.ok(writer.Symlink("file", "/out/link"))
	h.want(told, "reader ")
	for _, name := range []string{"/in", "/in/file", "/in/link"} {
		info, err := reader.Lstat(name)
		h.ok(err)
		h.want(info.ModTime().UTC().String(), h.now.String())
	}
}

func TestLacks(t *testing.T) {
	node := volume("/node")
	node.Partial = func() bool { return true }
	f := newHost(t).container("a", 0, volume("/data"), node)
	for name, want := range map[string]bool{
		"/etc/ssl": true, "/etc/ssl/certs/ca.pem": true, "/proc/sys/vm": true, "/node/log": true,
		"/etc/motd": false, "/etc/mine": false, "/proc": false, "/data/file": false, "/missing/file": false, "/": false,
	} {
		if got := f.Lacks(name); got != want {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}

// FuzzAgreesWithTheHost does the same to a container's folder and to one of the host's.
func FuzzAgreesWithTheHost(f *testing.F) {
	f.Add([]byte{0, 0, 0, 1, 2, 0, 3, 2, 1, 4, 0, 5, 2, 1, 0, 3, 0, 1, 5, 3, 4})
	names := []string{"a", "b", "a/a", "a/b", "b/a", "c", "a/a/a"}
	f.Fuzz(func(t *testing.T, steps []byte) {
		h := newHost(t)
		ours, dir := h.container("a", 0), t.TempDir()
		for ; len(steps) >= 3; steps = steps[3:] {
			one, two := names[int(steps[1])%len(names)], names[int(steps[2])%len(names)]
			in, out := func(name string) string { return path.Join("/tmp", name) }, func(name string) string { return filepath.Join(dir, name) }
			var got, want error
			switch steps[0] % 5 {
			case 0:
				got, want = ours.Mkdir(in(one), 0o755), os.Mkdir(out(one), 0o755)
			case 1:
				got, want = write(ours, in(one), two), os.WriteFile(out(one), []byte(two), 0o644)
			case 2:
				got, want = ours.Remove(in(one)), os.Remove(out(one))
			case 3:
				got, want = ours.Rename(in(one), in(two)), syscall.Rename(out(one), out(two))
			case 4:
				got, want = ours.Symlink(two, in(one)), os.Symlink(two, out(one))
			}
			if (got == nil) != (want == nil) {
				t.Fatalf("step %d on %s and %s: got %v, want %v", steps[0]%5, one, two, got, want)
			}
			for _, name := range names {
				text, err := os.ReadFile(out(name))
				if err != nil {
					text = []byte(errors.Unwrap(err).Error())
				}
				h.want(read(ours, in(name)), string(text))
			}
		}
	})
}
