package programs

import (
	"io/fs"
	"path"
	"strings"
	"syscall"

	"github.com/miniplane/miniplane/kubelet/internal/kernel"
	"github.com/miniplane/miniplane/kubelet/internal/vfs"
)

// callSteps is the work of a call to the file system.
const callSteps = 80

// files returns the file system, for one call.
func (c *command) files() kernel.Files {
	c.Work(callSteps)
	return c.Box.Files
}

// abs returns a name's absolute form. Unlike Proc.Path it keeps what a link may give a meaning: ".." and a last "/".
func (c *command) abs(name string) string {
	if depth := strings.Count(name, "/"); depth > 8 {
		c.Work(depth * depth) // each folder on the way is looked up from the root
	}
	switch {
	case name == "":
		return "/dev/null/" // which nothing has
	case path.IsAbs(name):
		return name
	}
	return strings.TrimSuffix(c.Dir, "/") + "/" + name
}

// peek describes a file whose absence is no error.
func (c *command) peek(name string, follow bool) (*vfs.Info, error) {
	stat := c.files().Lstat
	if follow {
		stat = c.Box.Files.Stat
	}
	if name == "" {
		return nil, syscall.ENOENT
	}
	found, err := stat(c.abs(name))
	info, _ := found.(*vfs.Info)
	return info, err
}

// stat describes a file that is needed.
func (c *command) stat(name string, follow bool) (*vfs.Info, error) {
	info, err := c.peek(name, follow)
	return info, c.checkLack(name, err)
}

// checkLack stops the command if an error may only be for what the container lacks of the real one.
func (c *command) checkLack(name string, err error) error {
	if missing(err) && name != "" && c.Lacks(c.abs(name)) {
		c.lack("the file %s", c.Path(name))
	}
	return err
}

func (c *command) isFolder(name string) bool {
	info, err := c.peek(name, true)
	return err == nil && info.IsDir()
}

// list returns what is in a folder, by name.
func (c *command) list(name string) ([]*vfs.Info, error) {
	entries, err := c.files().ReadDir(c.abs(name))
	c.Work(callSteps * len(entries))
	if err == nil && c.Examined() && c.Lacks(path.Join(c.abs(name), "anything else")) {
		c.Lack("all that is in %s", c.abs(name))
	}
	infos := make([]*vfs.Info, 0, len(entries))
	for _, entry := range entries {
		if info, ok := entry.(*vfs.Info); ok {
			infos = append(infos, info)
		}
	}
	return infos, err
}

// join adds a name to a folder's as it was written.
func join(folder, name string) string { return strings.TrimSuffix(folder, "/") + "/" + name }

func isLink(info *vfs.Info) bool { return info.Mode()&fs.ModeSymlink != 0 }

// A walk visits a tree of files.
type walk struct {
	// follow has links followed below the top too.
	follow bool
	// enter reports whether to go into a folder. Either function may be nil.
	enter func(name string, info *vfs.Info, depth int) bool
	leave func(name string, info *vfs.Info, depth int)
	// above has the folders that are being walked.
	above []string
}

func (c *command) walk(w walk, name string, info *vfs.Info) {
	if w.follow && isLink(info) {
		if target, err := c.peek(name, true); err == nil {
			info = target
		}
	}
	depth := len(w.above)
	for _, folder := range w.above {
		if folder == info.Path {
			c.failOn(name, syscall.ELOOP)
			return
		}
	}
	if (w.enter == nil || w.enter(name, info, depth)) && info.IsDir() && !c.stopped {
		children, err := c.list(name)
		c.failOn(name, err)
		w.above = append(w.above, info.Path)
		for _, child := range children {
			if !c.stopped {
				c.walk(w, join(name, child.Name()), child)
			}
		}
	}
	if w.leave != nil && !c.stopped {
		w.leave(name, info, depth)
	}
}

// makeFolders is mkdir -p. It returns the folder at which it failed.
func (c *command) makeFolders(name string, made func(name string)) (failed string, err error) {
	for end := 1; end <= len(name); end++ {
		if end < len(name) && name[end] != '/' || name[end-1] == '/' || c.isFolder(name[:end]) {
			continue
		}
		if err := c.files().Mkdir(c.abs(name[:end]), 0o777&^c.Umask); err != nil {
			return name[:end], c.checkLack(name[:end], err)
		}
		if made != nil {
			made(name[:end])
		}
	}
	return "", nil
}

func basename(c *command) {
	names, suffix := c.operands, c.value("s", "")
	if !c.has("a", "s") {
		if !c.needs(1, 2) {
			return
		}
		names, suffix = names[:1], strings.Join(names[1:], "")
	}
	for _, name := range names {
		if name != "" {
			name = path.Base(name)
		}
		if name != suffix {
			name = strings.TrimSuffix(name, suffix)
		}
		c.println(name)
	}
}

func folderOf(name string) string {
	trimmed := strings.TrimRight(name, "/")
	folder := strings.TrimRight(trimmed[:strings.LastIndexByte(trimmed, '/')+1], "/")
	switch {
	case folder != "":
		return folder
	case path.IsAbs(name):
		return "/"
	}
	return "."
}

func dirname(c *command) {
	c.needs(1, -1)
	for _, name := range c.operands {
		c.println(folderOf(name))
	}
}

// canonical returns a path without links, of which so many last names may be missing.
func (c *command) canonical(name string, mayMiss int) (string, error) {
	info, err := c.peek(name, true)
	if err == nil {
		return info.Path, nil
	}
	if !missing(err) || mayMiss == 0 || name == "" {
		return "", c.checkLack(name, err)
	}
	if link, err := c.peek(name, false); err == nil && isLink(link) {
		if path.IsAbs(link.Target) {
			return c.canonical(link.Target, mayMiss)
		}
		return c.canonical(join(path.Dir(link.Path), link.Target), mayMiss)
	}
	folder, err := c.canonical(folderOf(c.abs(name)), mayMiss-1)
	return path.Join(folder, path.Base(name)), err
}

func (c *command) mayMiss() int {
	return map[string]int{"": 1, "f": 1, "e": 0, "m": 256}[c.last("f", "e", "m")]
}

func readlink(c *command) {
	c.needs(1, -1)
	for _, name := range c.operands {
		target, err := c.files().Readlink(c.abs(name))
		if c.has("f", "e", "m") {
			target, err = c.canonical(name, c.mayMiss())
		}
		switch {
		case c.checkLack(name, err) != nil:
			c.exit(1)
		case c.has("n"):
			c.print(target)
		default:
			c.println(target)
		}
	}
}

func realpath(c *command) {
	c.needs(1, -1)
	for _, name := range c.operands {
		if target, err := c.canonical(name, c.mayMiss()); !c.failOn(name, err) {
			c.println(target)
		}
	}
}

func which(c *command) {
	for _, name := range c.operands {
		candidates, found := []string{name}, false
		if !strings.Contains(name, "/") {
			candidates = nil
			for folder := range strings.SplitSeq(c.Getenv("PATH"), ":") {
				candidates = append(candidates, join(folder, name))
			}
		}
		for _, candidate := range candidates {
			if (!found || c.has("a")) && c.files().Access(c.abs(candidate), 1) == nil && !c.isFolder(candidate) {
				c.println(candidate)
				found = true
			}
		}
		if !found {
			c.exit(1)
		}
	}
}
