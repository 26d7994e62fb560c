package programs

import (
	"errors"
	"io/fs"
	"iter"
	"os"
	"path"
	"strings"
	"syscall"

	"github.com/miniplane/miniplane/kubelet/internal/vfs"
)

// pairs yields each source with its destination, which is in a folder if the last operand or -t names one.
func (c *command) pairs(isFolder func(string) bool) iter.Seq2[string, string] {
	return func(yield func(from, to string) bool) {
		sources, target := c.operands, c.value("t", "")
		if !c.has("t") {
			if !c.needs(2, -1) {
				return
			}
			sources, target = sources[:len(sources)-1], sources[len(sources)-1]
		}
		into := !c.has("T") && isFolder(target)
		if !into && (len(sources) > 1 || c.has("t")) {
			_, _ = c.stat(target, true) // the real image may have it
			c.fatalf(pick(c, "'%s' is not a directory", "target '%s': Not a directory"), target)
		}
		for _, from := range sources {
			to := target
			if into {
				to = join(target, path.Base(from))
			}
			if c.stopped || !yield(from, to) {
				return
			}
		}
	}
}

type copier struct {
	*command
	recursive, follow, preserve, force, verbose bool
}

func cp(c *command) {
	links := c.last("a", "d", "P", "L", "H")
	k := copier{command: c, recursive: c.has("R", "a"), preserve: c.has("p", "a", "preserve"), force: c.has("f"), verbose: c.has("v")}
	k.follow = links == "L" || links == "" && !k.recursive
	if kept := c.value("preserve", ""); strings.Trim(strings.NewReplacer("mode", "", "ownership", "", "timestamps", "", "all", "").Replace(kept), ",") != "" {
		c.lack("cp --preserve=%s", kept)
	}
	k.preserve = k.preserve && !c.has("no-preserve")
	for from, to := range c.pairs(c.isFolder) {
		if info, err := c.stat(from, k.follow || links == "H"); !c.cannot("stat", from, err) {
			k.copyAny(from, to, info)
		}
	}
}

func (k copier) copyAny(from, to string, info *vfs.Info) {
	existing, err := k.peek(to, !isLink(info))
	exists := err == nil
	switch {
	case k.stopped:
	case info.IsDir() && !k.recursive:
		k.failf(pick(k.command, "omitting directory '%s'", "-r not specified; omitting directory '%s'"), from)
	case exists && existing.Same(info):
		k.failf("'%s' and '%s' are the same file", from, to)
	case info.IsDir() && exists && !existing.IsDir():
		k.failf("cannot overwrite non-directory '%s' with directory '%s'", to, from)
	case info.IsDir():
		k.copyFolder(from, to, info, exists)
	case exists && (k.has("n") || k.has("u") && !info.ModTime().After(existing.ModTime())):
	case exists && existing.IsDir():
		k.failf("cannot overwrite directory '%s' with non-directory", to)
	case isLink(info) || k.has("s", "l"):
		k.copyLink(from, to, info, exists)
	default:
		k.copyFile(from, to, info, exists)
	}
}

func (k copier) copyLink(from, to string, info *vfs.Info, exists bool) {
	if exists {
		_ = k.files().Remove(k.abs(to)) // or else the next step fails
	}
	var err error
	switch {
	case k.has("l"):
		err = k.files().Link(info.Path, k.abs(to))
	case k.has("s"):
		err = k.files().Symlink(from, k.abs(to))
	default:
		err = k.files().Symlink(info.Target, k.abs(to))
	}
	if !k.cannot(pick(k.command, "create symlink", "create symbolic link"), to, k.checkLack(to, err)) {
		k.announce(from, to)
		k.keepAttributes(to, info)
	}
}

func (k copier) announce(from, to string) {
	if k.verbose {
		k.printf("'%s' -> '%s'\n", from, to)
	}
}

func (k copier) copyFolder(from, to string, info *vfs.Info, exists bool) {
	if target, err := k.canonical(to, 1); err == nil && strings.HasPrefix(target+"/", join(info.Path, "")) {
		k.failf(pick(k.command, "recursion detected, omitting directory '%s'%.0s", "cannot copy a directory, '%s', into itself, '%s'"), from, to)
		return
	}
	children, err := k.list(from)
	if k.cannot("open", from, err) {
		return
	}
	mode := info.Mode().Perm() &^ k.Umask
	if !exists {
		if k.cannot("create directory", to, k.checkLack(to, k.files().Mkdir(k.abs(to), mode|0o700))) {
			return
		}
		if k.gnu {
			k.announce(from, to)
		}
	}
	for _, child := range children {
		name := child.Name()
		if k.follow && isLink(child) {
			child, err = k.stat(join(from, name), true)
			if k.cannot("stat", join(from, name), err) {
				continue
			}
		}
		k.copyAny(join(from, name), join(to, name), child)
	}
	if !exists && mode&0o700 != 0o700 {
		k.failOn(to, k.files().Chmod(k.abs(to), mode))
	}
	if !k.gnu {
		k.announce(from, to)
	}
	k.keepAttributes(to+"/", info)
}

func (k copier) copyFile(from, to string, info *vfs.Info, exists bool) {
	in, err := k.Open(from, os.O_RDONLY, 0)
	if k.cannot("open", from, err) {
		return
	}
	defer in.Close()
	if strings.HasSuffix(to, "/") {
		_, _ = k.stat(to, true) // the real image may have the folder
		k.cannot(pick(k.command, "create", "create regular file"), to, pick(k.command, syscall.EISDIR, syscall.ENOTDIR))
		return
	}
	mode := info.Mode().Perm()
	if strings.Contains(k.value("no-preserve", ""), "mode") || k.value("no-preserve", "") == "all" {
		mode = 0o666
	}
	// busybox replaces a file that it may not write, as -f has GNU's do.
	if exists && (k.has("remove-destination") || (k.force || !k.gnu) && k.files().Access(k.abs(to), 2) != nil) {
		_ = k.files().Remove(k.abs(to)) // or else the next step fails
	}
	out, err := k.Open(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if k.cannot(pick(k.command, "create", "create regular file"), to, err) {
		return
	}
	defer out.Close()
	if !k.cannot("write", to, k.copy(out, in)) {
		k.announce(from, to)
		k.keepAttributes(to, info)
	}
}

// keepAttributes does what the user may. Only GNU's cp fails for the rest, and not for an owner.
func (k copier) keepAttributes(to string, info *vfs.Info) {
	if !k.preserve {
		return
	}
	_ = k.files().Chown(k.abs(to), info.UID, info.GID)
	if isLink(info) {
		return
	}
	err := errors.Join(k.files().Chtimes(k.abs(to), info.ModTime()), k.files().Chmod(k.abs(to), info.Mode()))
	if err != nil && k.gnu {
		k.failf("preserving permissions for '%s': %s", to, reason(err))
	} else if err != nil {
		k.warnf("can't preserve permissions of '%s': %s", to, reason(err))
	}
}

func mv(c *command) {
	for from, to := range c.pairs(c.isFolder) {
		info, err := c.stat(from, false)
		if c.cannot(pick(c, "rename", "stat"), from, err) {
			continue
		}
		if _, err := c.peek(to, false); err == nil && c.has("n") {
			continue
		}
		if strings.HasSuffix(to, "/") && !info.IsDir() {
			err = syscall.ENOTDIR
		} else {
			err = c.checkLack(to, c.files().Rename(info.Path, c.abs(to)))
		}
		switch {
		case errors.Is(err, syscall.EXDEV):
			c.moveAcross(from, to, info)
		case err != nil:
			c.failf(pick(c, "can't rename '%s'%.0s: %s", "cannot move '%s' to '%s': %s"), from, to, reason(err))
			continue
		}
		if c.has("v") {
			c.printf(pick(c, "'%s' -> '%s'\n", "renamed '%s' -> '%s'\n"), from, to)
		}
	}
}

func (c *command) moveAcross(from, to string, info *vfs.Info) {
	earlier := c.status
	c.status = 0
	copier{command: c, recursive: true, preserve: true, force: true}.copyAny(from, to, info)
	if c.status == 0 {
		c.removeTree(from, info, true, false)
	}
	c.status = max(c.status, earlier)
}

func ln(c *command) {
	if len(c.operands) == 1 {
		c.operands = append(c.operands, ".")
	}
	for from, to := range c.pairs(func(name string) bool {
		info, err := c.peek(name, !c.has("n"))
		return err == nil && info.IsDir()
	}) {
		if !c.has("s") {
			if _, err := c.stat(from, false); c.failOn(pick(c, from, "failed to access '"+from+"'"), err) {
				continue
			}
		}
		if info, err := c.peek(to, false); err == nil && c.has("f") && !info.IsDir() {
			_ = c.files().Remove(info.Path) // or else the next step fails
		}
		kind, link := "hard", func() error { return c.files().Link(c.abs(from), c.abs(to)) }
		if c.has("s") {
			kind, link = "symbolic", func() error { return c.files().Symlink(from, c.abs(to)) }
		}
		if !c.failOn(pick(c, to, "failed to create "+kind+" link '"+to+"'"), c.checkLack(to, link())) && c.has("v") {
			c.printf("'%s' -> '%s'\n", to, from)
		}
	}
}

func install(c *command) {
	mode := c.applyMode(c.value("m", "755"), 0)
	uid, gid := c.owner(c.value("o", "") + ":" + c.value("g", ""))
	if !c.has("g") {
		gid = -1
	}
	finish := func(name string, mode fs.FileMode) {
		if c.has("o", "g") {
			c.cannot("change ownership of", name, c.files().Chown(c.abs(name), uid, gid))
		}
		c.cannot("change permissions of", name, c.files().Chmod(c.abs(name), mode))
	}
	makeFolders := func(name string) bool {
		failed, err := c.makeFolders(name, nil)
		return !c.cannot("create directory", failed, err)
	}
	if !c.needs(1, -1) {
		return
	}
	switch {
	case c.has("d"):
		for _, name := range c.operands {
			if makeFolders(name) {
				finish(name, mode)
			}
		}
		return
	case c.has("D"):
		makeFolders(c.value("t", folderOf(c.operands[len(c.operands)-1])))
	}
	for from, to := range c.pairs(c.isFolder) {
		info, err := c.stat(from, true)
		if c.cannot("stat", from, err) {
			continue
		}
		earlier := c.status
		c.status = 0
		copier{command: c, force: true, preserve: c.has("p"), verbose: c.has("v")}.copyAny(from, to, info)
		if c.status == 0 {
			finish(to, mode)
		}
		c.status = max(c.status, earlier)
	}
}
