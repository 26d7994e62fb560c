package programs

import (
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/miniplane/miniplane/kubelet/internal/vfs"
)

// applyMode returns a mode after a change such as 640 or u+x,go-w.
func (c *command) applyMode(change string, old fs.FileMode) fs.FileMode {
	mode := vfs.ToUnix(old)
	if octal, err := strconv.ParseUint(change, 8, 12); err == nil {
		if c.gnu && old.IsDir() && len(change) < 5 {
			octal |= uint64(mode & 0o6000)
		}
		return old.Type() | vfs.FromUnix(uint32(octal))
	}
	for clause := range strings.SplitSeq(change, ",") {
		actions := strings.TrimLeft(clause, "ugoa")
		var who uint32
		for _, letter := range clause[:len(clause)-len(actions)] {
			who |= [...]uint32{0o4700, 0o2070, 0o1007, 0o7777}[strings.IndexRune("ugoa", letter)]
		}
		affected := who
		if who == 0 {
			who, affected = 0o7777&^uint32(c.Umask), 0o7777
		}
		if actions == "" || strings.Trim(actions, "+-=rwxXstugo") != "" || strings.IndexByte("+-=", actions[0]) < 0 {
			c.fatalf(pick(c, "invalid mode '%s'", "invalid mode: '%s'"), change)
			break
		}
		for actions != "" {
			rest := strings.TrimLeft(actions[1:], "rwxXstugo")
			bits := permissionBits(actions[1:len(actions)-len(rest)], mode, old.IsDir()) & who
			switch actions[0] {
			case '+':
				mode |= bits
			case '-':
				mode &^= bits
			default:
				mode = mode&^affected | bits
			}
			actions = rest
		}
	}
	return old.Type() | vfs.FromUnix(mode)
}

func permissionBits(letters string, mode uint32, folder bool) (bits uint32) {
	for _, letter := range letters {
		if at := strings.IndexRune("rwxst", letter); at >= 0 {
			bits |= [...]uint32{0o444, 0o222, 0o111, 0o6000, 0o1000}[at]
		} else if at := strings.IndexRune("ogu", letter); at >= 0 {
			bits |= mode >> (3 * at) & 7 * 0o111
		} else if folder || mode&0o111 != 0 {
			bits |= 0o111
		}
	}
	return bits
}

// changeEach applies a change to the files among the operands, and with -R to all below them.
func (c *command) changeEach(followOperands bool, what string, change func(name string, info *vfs.Info) error) {
	for _, name := range c.operands[1:] {
		info, err := c.stat(name, followOperands)
		switch {
		case c.stopped:
		case err != nil && c.has("f"):
			c.exit(1)
		case err != nil && c.gnu:
			c.cannot("access", name, err)
		case !c.failOn(name, err):
			c.walk(walk{enter: func(name string, info *vfs.Info, _ int) bool {
				if err := change(name, info); err != nil && c.has("f") {
					c.exit(1)
				} else if err != nil {
					c.failOn(pick(c, name, "changing "+what+" of '"+name+"'"), err)
				}
				return c.has("R")
			}}, name, info)
		}
	}
}

func chmod(c *command) {
	args, change := slices.Clone(c.operands), []string(nil)
	// A mode such as -x looks like an option.
	if at := slices.IndexFunc(args, func(arg string) bool { return len(arg) > 1 && arg[0] == '-' && strings.Trim(arg[1:], "rwxXst") == "" }); at >= 0 {
		change = []string{args[at]}
		args = slices.Delete(args, at, at+1)
	}
	c.operands = change
	c.parse(args, recursiveSyntax)
	if !c.needs(2, -1) {
		return
	}
	c.applyMode(c.operands[0], 0)
	c.changeEach(true, "permissions", func(name string, info *vfs.Info) error {
		if isLink(info) {
			return nil
		}
		mode := c.applyMode(c.operands[0], info.Mode())
		err := c.files().Chmod(info.Path, mode)
		describe := func(mode fs.FileMode) string {
			return strconv.FormatUint(uint64(vfs.ToUnix(mode)|0o10000), 8)[1:] + " (" + modeString(mode)[1:] + ")"
		}
		switch changed := mode != info.Mode(); {
		case err != nil || !c.has("v") && (!changed || !c.has("c")):
		case !c.gnu:
			c.printf("mode of '%s' changed to %s\n", name, describe(mode))
		case changed:
			c.printf("mode of '%s' changed from %s to %s\n", name, describe(info.Mode()), describe(mode))
		default:
			c.printf("mode of '%s' retained as %s\n", name, describe(mode))
		}
		return err
	})
}

const recursiveSyntax = "R v c f recursive=R verbose=v changes=c silent=f quiet=f preserve-root no-preserve-root"

// owner reads USER, USER:GROUP or :GROUP. What is left out is -1.
func (c *command) owner(text string) (uid, gid int) {
	user, group, both := strings.Cut(text, ":")
	if !both {
		user, group, both = strings.Cut(text, ".")
	}
	uid, gid = -1, -1
	if user != "" {
		uid = c.idOf(user, c.users)
	}
	if group != "" {
		gid = c.idOf(group, c.userGroups)
	} else if both && user != "" {
		gid = uid
		if row := c.users().row(2, strconv.Itoa(uid)); row != nil {
			gid = c.idOf(row[3], c.userGroups)
		}
	}
	return uid, gid
}

func chown(c *command) {
	if !c.needs(2, -1) {
		return
	}
	wanted, what := c.operands[0], "ownership"
	if c.name == "chgrp" {
		wanted, what = ":"+wanted, "group"
	}
	uid, gid := c.owner(wanted)
	c.changeEach(!c.has("h", "R"), what, func(name string, info *vfs.Info) error {
		err := c.files().Chown(info.Path, uid, gid)
		changed := uid >= 0 && uid != info.UID || gid >= 0 && gid != info.GID
		if err == nil && (c.has("v") || changed && c.has("c")) {
			c.printf("changed %s of '%s' to %s\n", what, name, c.operands[0])
		}
		return err
	})
}
