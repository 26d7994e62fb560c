package programs

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"github.com/miniplane/miniplane/kubelet/internal/vfs"
)

// This file has the programs that make and remove files.

func mkdir(c *command) {
	c.needs(1, -1)
	mode := c.applyMode(c.value("m", "+"), fs.ModeDir|0o777)
	for _, name := range c.operands {
		if c.stopped {
			return
		}
		failed, isNew := name, false
		made := func(folder string) {
			isNew = true
			if c.has("v") {
				c.printf(pick(c, "created directory: '%s'\n", "mkdir: created directory '%s'\n"), folder)
			}
		}
		var err error
		if c.has("p") {
			failed, err = c.makeFolders(name, made)
		} else {
			err = c.checkLack(name, c.files().Mkdir(c.abs(name), 0o777&^c.Umask))
			if err == nil {
				made(name)
			}
		}
		if errors.Is(err, syscall.EEXIST) && failed != strings.TrimRight(name, "/") && c.has("p") {
			err = syscall.ENOTDIR
		}
		if err != nil && !c.gnu && len(failed) < len(name) {
			failed += "/"
		}
		if !c.cannot("create directory", failed, err) && isNew && c.has("m") {
			c.failOn(name, c.files().Chmod(c.abs(name), mode))
		}
	}
}

func touch(c *command) {
	c.needs(1, -1)
	at := c.chosenTime()
	if c.has("t") {
		stamp := c.value("t", "")
		var err error
		at, err = time.Parse("200601021504.05"[:min(max(len(stamp), 12), 15)], stamp)
		if err != nil {
			c.lack("the time %q", stamp)
		}
	}
	for _, name := range c.operands {
		if c.stopped {
			return
		}
		_, err := c.peek(name, true)
		if missing(err) && c.has("c") || err == nil && c.has("a") && !c.has("m") {
			continue
		}
		if missing(err) {
			err = c.withFile(name, os.O_WRONLY|os.O_CREATE, 0o666, func(io.ReadWriter) error { return nil })
		}
		if err == nil {
			err = c.files().Chtimes(c.abs(name), at)
		}
		if c.gnu {
			c.cannot("touch", name, err)
		} else {
			c.failOn(name, err)
		}
	}
}

// withFile has a file open while a function runs.
func (c *command) withFile(name string, flag int, perm fs.FileMode, use func(io.ReadWriter) error) error {
	file, err := c.Open(name, flag, perm)
	if err != nil {
		return err
	}
	defer file.Close()
	return use(file)
}

// temporary makes a file or a folder whose name has random letters in place of so many before a suffix.
func (c *command) temporary(prefix string, letters int, suffix string, create func(name string) error) (name string, err error) {
	const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	for range 100 {
		random := make([]byte, letters)
		for i := range random {
			random[i] = alphabet[c.Rand().IntN(len(alphabet))]
		}
		name = prefix + string(random) + suffix
		err = create(name)
		if !errors.Is(err, syscall.EEXIST) {
			break
		}
	}
	return name, err
}

// replace puts a new file in another's place, as sed -i does: it needs the right to write the folder, and not the file.
func (c *command) replace(name, text string) error {
	old, err := c.stat(name, true)
	if err != nil {
		return err
	}
	temporary, err := c.temporary(name, 6, "", func(name string) error {
		return c.withFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600, func(file io.ReadWriter) error {
			_, err := io.WriteString(file, text)
			return err
		})
	})
	if err == nil {
		_ = c.files().Chown(c.abs(temporary), old.UID, old.GID) // only root may
		err = errors.Join(c.files().Chmod(c.abs(temporary), old.Mode()), c.files().Rename(c.abs(temporary), c.abs(name)))
	}
	if err != nil {
		_ = c.files().Remove(c.abs(temporary)) // if it was made
	}
	return err
}

func mktemp(c *command) {
	if !c.needs(0, 1) {
		return
	}
	template := cmp.Or(strings.Join(c.operands, ""), pick(c, "tmp.XXXXXX", "tmp.XXXXXXXXXX"))
	if len(c.operands) == 0 || c.has("t", "p", "tmpdir") {
		template = join(cmp.Or(c.value("p", ""), c.value("tmpdir", ""), c.Getenv("TMPDIR"), "/tmp"), template)
	}
	end := strings.LastIndex(template, "XXX") + 3
	if end < 3 {
		c.fatalf("too few X's in template '%s'", template)
		return
	}
	prefix := strings.TrimRight(template[:end], "X")
	name, err := c.temporary(prefix, end-len(prefix), template[end:]+c.value("suffix", ""), func(name string) error {
		switch {
		case c.has("u"):
			return nil
		case c.has("d"):
			return c.files().Mkdir(c.abs(name), 0o700)
		}
		return c.withFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600, func(io.ReadWriter) error { return nil })
	})
	switch {
	case err == nil:
		c.println(name)
	case c.has("q"):
		c.exit(1)
	default:
		c.cannot("create", template, err)
	}
}

func (c *command) resize(name string, flag int, size func(old int64) int64) error {
	file, err := c.files().OpenFile(c.abs(name), os.O_WRONLY|flag, 0o666&^c.Umask)
	if err != nil {
		return c.checkLack(name, err)
	}
	defer file.Close()
	old, err := file.Seek(0, io.SeekEnd)
	if resizer, ok := file.(vfs.Resizer); ok && err == nil {
		err = resizer.Truncate(size(old))
	}
	return err
}

func truncate(c *command) {
	wanted := c.value("s", "")
	size, flag := c.number(strings.TrimLeft(wanted, "+-")), os.O_CREATE
	if c.has("c") {
		flag = 0
	}
	for _, name := range c.operands {
		if c.stopped {
			return
		}
		err := c.resize(name, flag, func(old int64) int64 {
			switch wanted[0] {
			case '+':
				return old + size
			case '-':
				return max(old-size, 0)
			}
			return size
		})
		if !missing(err) || !c.has("c") {
			c.failOn(name, err)
		}
	}
}

func fallocate(c *command) {
	size := c.number(c.value("l", ""))
	if c.needs(1, 1) {
		c.failOn(c.operands[0], c.resize(c.operands[0], os.O_CREATE, func(old int64) int64 { return max(old, size) }))
	}
}

func rm(c *command) {
	if !c.has("f") {
		c.needs(1, -1)
	}
	for _, name := range c.operands {
		info, err := c.peek(name, false)
		switch base := path.Base(name); {
		case c.stopped, c.has("f") && (missing(err) || errors.Is(err, syscall.ENOTDIR)):
		case c.cannot("remove", name, c.checkLack(name, err)):
		case base == "." || base == "..":
			c.failf(pick(c, "can't remove '.' or '..'%.0s", "refusing to remove '.' or '..' directory: skipping '%s'"), name)
		case info.IsDir() && !c.has("R", "d"):
			c.failf(pick(c, "'%s' is a directory", "cannot remove '%s': Is a directory"), name)
		case info.Path == "/" && c.gnu && !c.has("no-preserve-root"):
			c.failf("it is dangerous to operate recursively on '/'")
		default:
			c.removeTree(name, info, c.has("R"), c.has("v"))
		}
	}
}

func (c *command) removeTree(name string, info *vfs.Info, recursive, verbose bool) {
	failed := false
	c.walk(walk{
		enter: func(string, *vfs.Info, int) bool { return recursive },
		leave: func(name string, info *vfs.Info, _ int) {
			err := c.files().Remove(info.Path)
			switch {
			case failed && errors.Is(err, syscall.ENOTEMPTY) && c.gnu:
			case c.cannot("remove", name, err):
				failed = true
			case verbose && info.IsDir():
				c.printf(pick(c, "removed directory: '%s'\n", "removed directory '%s'\n"), name)
			case verbose:
				c.printf("removed '%s'\n", name)
			}
		},
	}, name, info)
}

func rmdir(c *command) {
	c.needs(1, -1)
	for _, name := range c.operands {
		for !c.stopped {
			info, err := c.stat(name, false)
			if err == nil && !info.IsDir() {
				err = syscall.ENOTDIR
			} else if err == nil {
				err = c.files().Remove(info.Path)
			}
			if err != nil && (!errors.Is(err, syscall.ENOTEMPTY) || !c.has("ignore-fail-on-non-empty")) {
				c.failf(pick(c, "'%s': %s", "failed to remove '%s': %s"), name, reason(err))
			}
			name = folderOf(name)
			if err != nil || !c.has("p") || name == "." || name == "/" {
				break
			}
		}
	}
}
