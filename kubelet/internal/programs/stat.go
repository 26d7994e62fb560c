package programs

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"

	"github.com/miniplane/miniplane/kubelet/internal/vfs"
)

// This file has the programs that measure files and mounts.

const statFormat = "  File: %N\n  Size: %-10s\tBlocks: %-10b IO Block: %-6o %F\nDevice: 0h/0d\tInode: %-11i Links: %h\n" +
	"Access: (%04a/%A)  Uid: (%5u/%8U)   Gid: (%5g/%8G)\nAccess: %x\nModify: %y\nChange: %z"

func stat(c *command) {
	c.needs(1, -1)
	format := c.value("c", statFormat) + "\n"
	if c.has("printf") {
		format = unescape(c.value("printf", ""))
	}
	users, groups := c.users(), c.userGroups()
	for _, name := range c.operands {
		info, err := c.stat(name, c.has("L"))
		if c.cannot(pick(c, "stat", "statx"), name, err) {
			continue
		}
		c.print(c.expandFields(format, func(letter byte) (string, bool) {
			switch letter {
			case 'U':
				return cmp.Or(users.name(info.UID), "UNKNOWN"), true
			case 'G':
				return cmp.Or(groups.name(info.GID), "UNKNOWN"), true
			case 'N':
				quote := ""
				if c.gnu && c.has("c", "printf") || !c.gnu && isLink(info) {
					quote = "'"
				}
				if isLink(info) {
					return quote + name + quote + " -> " + quote + info.Target + quote, true
				}
				return quote + name + quote, true
			}
			return statField(letter, name, info)
		}))
	}
}

func statField(letter byte, name string, info *vfs.Info) (value string, ok bool) {
	if at := strings.IndexByte("sbBohugiXYZ", letter); at >= 0 {
		seconds := info.ModTime().Unix()
		return strconv.FormatInt([...]int64{
			info.Size(), allocated(info) / 512, 512, 4096, int64(info.Links), int64(info.UID), int64(info.GID),
			int64(crc32.ChecksumIEEE([]byte(info.Path)) >> 8), seconds, seconds, seconds,
		}[at], 10), true
	}
	switch letter {
	case 'n':
		return name, true
	case 'a':
		return strconv.FormatUint(uint64(vfs.ToUnix(info.Mode())), 8), true
	case 'A':
		return modeString(info.Mode()), true
	case 'x', 'y', 'z':
		return info.ModTime().UTC().Format(fullTime), true
	case 'F':
		if info.Mode().IsRegular() && info.Size() == 0 {
			return "regular empty file", true
		}
		_, words := kindOf(info.Mode())
		return words, true
	}
	return "", false
}

// expandFields replaces each such as %s or %-10s in a format.
func (c *command) expandFields(format string, field func(letter byte) (string, bool)) string {
	out := text{c: c}
	for !c.stopped {
		before, after, found := strings.Cut(format, "%")
		out.add(before)
		rest := strings.TrimLeft(after, "-0123456789")
		if !found || rest == "" {
			break
		}
		c.Work(1)
		width := after[:len(after)-len(rest)]
		value, known := field(rest[0])
		if rest[0] == '%' {
			value = "%"
		} else if !known || len(width) > 4 {
			c.lack("%%%s%c in a format of %s", width, rest[0], c.name)
		}
		out.add(fmt.Sprintf("%"+width+"s", value))
		format = rest[1:]
	}
	return out.done()
}

func (c *command) blockUnit() int64 {
	return map[string]int64{"": 1 << 10, "k": 1 << 10, "m": 1 << 20, "b": 1}[c.last("k", "m", "b")]
}

func du(c *command) {
	names, deepest := c.operands, c.count("d", 1<<30)
	if len(names) == 0 {
		names = []string{"."}
	}
	if c.has("s") {
		deepest = 0
	}
	// sums has the total, and then those of the folders that are being walked.
	sums := []int64{0}
	w := walk{
		enter: func(_ string, info *vfs.Info, _ int) bool {
			size := allocated(info)
			if c.has("b") {
				size = info.Size()
			}
			sums = append(sums, size)
			return true
		},
		leave: func(name string, info *vfs.Info, depth int) {
			size := sums[depth+1]
			sums = sums[:depth+1]
			sums[depth] += size
			if int64(depth) <= deepest && (depth == 0 || info.IsDir() || c.has("a")) {
				c.println(c.amount(size, c.blockUnit()) + "\t" + name)
			}
		},
	}
	for _, name := range names {
		info, err := c.stat(name, false)
		if c.gnu && !c.cannot("access", name, err) || !c.gnu && !c.failOn(name, err) {
			c.walk(w, name, info)
		}
	}
	if c.has("c") {
		c.println(c.amount(sums[0], c.blockUnit()) + "\ttotal")
	}
}

func (c *command) mounts() []vfs.Mounted {
	if files, ok := c.files().(*vfs.FS); ok {
		return files.Mounted()
	}
	return nil
}

// mountOf returns the mount that a path without links is in.
func mountOf(mounts []vfs.Mounted, name string) (found vfs.Mounted) {
	for _, m := range mounts {
		if strings.HasPrefix(name+"/", join(m.Path, "")) {
			found = m
		}
	}
	return found
}

func device(m vfs.Mounted) (name, kind string) {
	switch {
	case m.Path == "/":
		return "overlay", "overlay"
	case m.InMemory:
		return "tmpfs", "tmpfs"
	}
	return "/dev/vda1", "ext4"
}

func mount(c *command) {
	if len(c.operands) > 0 {
		c.lack("mounting")
	}
	for _, m := range c.mounts() {
		name, kind := device(m)
		c.printf("%s on %s type %s (%s,relatime)\n", name, m.Path, kind, map[bool]string{true: "ro", false: "rw"}[m.ReadOnly])
	}
}

func mountpoint(c *command) {
	if !c.needs(1, 1) {
		return
	}
	name, verb := c.operands[0], "is"
	info, err := c.stat(name, true)
	if c.failOn(name, err) {
		return
	}
	if mountOf(c.mounts(), info.Path).Path != info.Path {
		verb = "is not"
		c.exit(pick(c, 1, 32))
	}
	if !c.has("q") {
		c.printf("%s %s a mountpoint\n", name, verb)
	}
}

func df(c *command) {
	if c.Examined() {
		c.lack("the real figures of df")
	}
	all := c.mounts()
	shown := all
	if len(c.operands) > 0 {
		shown = nil
	}
	for _, name := range c.operands {
		if info, err := c.stat(name, true); !c.failOn(name, err) {
			shown = append(shown, mountOf(all, info.Path))
		}
	}
	row := func(name, kind, size, used, free, share, at string) {
		if c.has("T") {
			name = fmt.Sprintf("%-20s %-10s", name, kind)
		}
		c.printf("%-20s %9s %9s %9s %4s %s\n", name, size, used, free, share, at)
	}
	unit, title := c.blockUnit(), "1K-blocks"
	if c.has("h") {
		title = "Size"
	} else if unit > 1<<10 {
		title = "1M-blocks"
	}
	row("Filesystem", "Type", title, "Used", "Available", "Use%", "Mounted on")
	for _, m := range shown {
		name, kind := device(m)
		size := max(m.Size, m.Used, 1)
		row(name, kind, c.amount(size, unit), c.amount(m.Used, unit), c.amount(size-m.Used, unit), fmt.Sprint(m.Used*100/size, "%"), m.Path)
	}
}
