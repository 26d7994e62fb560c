package programs

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/miniplane/miniplane/kubelet/internal/vfs"
)

// A found file is one that find tests.
type found struct {
	name, top string
	*vfs.Info
	depth  int
	pruned bool
}

type predicate func(*found) bool

type finder struct {
	*command
	args                []string
	shallowest, deepest int
	depthFirst, acts    bool
	oneMount, quit      bool
	nesting             int
	// finally runs the commands that -exec … + has gathered.
	finally []func()
}

const maxNesting = 200

func find(c *command) {
	f := &finder{command: c, args: c.operands, deepest: 1 << 30}
	links := "-P"
	for len(f.args) > 0 && slices.Contains([]string{"-L", "-H", "-P"}, f.args[0]) {
		links = f.next()
	}
	var tops []string
	for len(f.args) > 0 && !strings.HasPrefix(f.args[0], "-") && f.args[0] != "(" && f.args[0] != "!" {
		tops = append(tops, f.next())
	}
	if len(tops) == 0 {
		tops = []string{"."}
	}
	test := f.or()
	if len(f.args) > 0 {
		c.fatalf("unrecognized: %s", f.args[0])
	}
	for _, top := range tops {
		info, err := c.stat(top, links != "-P")
		if !c.stopped && !c.failOn(pick(c, top, "'"+top+"'"), err) {
			f.search(top, info, test, links == "-L")
		}
	}
	for _, run := range f.finally {
		run()
	}
}

func (f *finder) search(top string, topInfo *vfs.Info, test predicate, follow bool) {
	visit := func(name string, info *vfs.Info, depth int) (pruned bool) {
		file := &found{name: name, top: top, Info: info, depth: depth}
		if depth >= f.shallowest && !f.quit && test(file) && !f.acts {
			f.println(name)
		}
		return file.pruned
	}
	var mounts []vfs.Mounted
	if f.oneMount {
		mounts = f.mounts()
	}
	f.walk(walk{
		follow: follow,
		enter: func(name string, info *vfs.Info, depth int) bool {
			pruned := !f.depthFirst && visit(name, info, depth)
			return !pruned && !f.quit && depth < f.deepest && mountOf(mounts, info.Path) == mountOf(mounts, topInfo.Path)
		},
		leave: func(name string, info *vfs.Info, depth int) {
			if f.depthFirst {
				visit(name, info, depth)
			}
		},
	}, top, topInfo)
}

func (f *finder) next() string {
	if len(f.args) == 0 {
		f.fatalf("an argument is missing")
		return ""
	}
	arg := f.args[0]
	f.args = f.args[1:]
	return arg
}

func (f *finder) at(words ...string) bool {
	return len(f.args) > 0 && slices.Contains(words, f.args[0])
}

func (f *finder) or() predicate {
	choices := []predicate{f.and()}
	for f.at("-o", "-or") && !f.stopped {
		f.next()
		choices = append(choices, f.and())
	}
	return func(file *found) bool {
		return slices.ContainsFunc(choices, func(test predicate) bool { return test(file) })
	}
}

func (f *finder) and() predicate {
	var tests []predicate
	for len(f.args) > 0 && !f.at("-o", "-or", ")") && !f.stopped {
		if f.at("-a", "-and") {
			f.next()
		}
		tests = append(tests, f.primary())
	}
	return func(file *found) bool {
		f.Work(1 + len(tests)/16)
		return !slices.ContainsFunc(tests, func(test predicate) bool { return !test(file) })
	}
}

func always(*found) bool { return true }

func (f *finder) primary() predicate {
	f.nesting++
	defer func() { f.nesting-- }()
	if f.nesting > maxNesting {
		f.lack("an expression that is nested so deep")
		return always
	}
	switch word := f.next(); word {
	case "(":
		inner := f.or()
		if !f.at(")") {
			f.fatalf("unpaired '('")
		}
		f.next()
		return inner
	case "!", "-not":
		inner := f.primary()
		return func(file *found) bool { return !inner(file) }
	case "-maxdepth":
		f.deepest = int(f.number(f.next()))
	case "-mindepth":
		f.shallowest = int(f.number(f.next()))
	case "-depth":
		f.depthFirst = true
	case "-xdev", "-mount":
		f.oneMount = true
	case "-true":
	case "-false":
		return func(*found) bool { return false }
	case "-prune":
		return func(file *found) bool {
			file.pruned = true
			return true
		}
	case "-quit":
		return func(*found) bool {
			f.quit = true
			return false
		}
	case "-print", "-print0", "-printf", "-delete", "-exec":
		f.acts = true
		return f.action(word)
	default:
		return f.test(word)
	}
	return always
}

func (f *finder) test(word string) predicate {
	switch word {
	case "-name", "-iname", "-path", "-ipath", "-wholename":
		d := basic
		if word[1] == 'i' {
			d = anyCase
		}
		glob := f.glob(f.next(), d)
		if word == "-name" || word == "-iname" {
			return func(file *found) bool { return glob.matches(path.Base(file.name)) }
		}
		return func(file *found) bool { return glob.matches(file.name) }
	case "-type":
		letters := f.next()
		return func(file *found) bool {
			letter, _ := kindOf(file.Mode())
			return strings.IndexByte(letters, letter) >= 0
		}
	case "-empty":
		return func(file *found) bool {
			if !file.IsDir() {
				return file.Mode().IsRegular() && file.Size() == 0
			}
			children, err := f.list(file.Path)
			return err == nil && len(children) == 0
		}
	case "-user", "-uid":
		uid := f.idOf(f.next(), f.users)
		return func(file *found) bool { return file.UID == uid }
	case "-group", "-gid":
		gid := f.idOf(f.next(), f.userGroups)
		return func(file *found) bool { return file.GID == gid }
	case "-readable", "-writable", "-executable":
		return func(file *found) bool {
			return f.files().Access(file.Path, 1<<strings.IndexByte("ewr", word[1])) == nil
		}
	case "-newer":
		name := f.next()
		other, err := f.stat(name, true)
		f.stopped = f.cannot("stat", name, err) || f.stopped
		return func(file *found) bool { return file.ModTime().After(other.ModTime()) }
	case "-mtime":
		holds := f.comparison(f.next())
		return func(file *found) bool { return holds(int64(f.Now().Sub(file.ModTime()) / (24 * time.Hour))) }
	case "-mmin":
		holds, rounding := f.comparison(f.next()), pick(f.command, 0, time.Minute-1)
		return func(file *found) bool { return holds(int64((f.Now().Sub(file.ModTime()) + rounding) / time.Minute)) }
	case "-size":
		text := f.next()
		number := strings.TrimRight(text, "bcwkMG")
		holds, unit := f.comparison(number), max(f.number("1"+cmp.Or(text[len(number):], "b")), 1)
		return func(file *found) bool { return holds((file.Size() + unit - 1) / unit) }
	case "-perm":
		return f.permissions(f.next())
	}
	f.lack("find %s", word)
	return always
}

// comparison reads N, +N for more or -N for less.
func (f *finder) comparison(text string) func(int64) bool {
	wanted, order := f.number(strings.TrimLeft(text, "+-")), 0
	if strings.HasPrefix(text, "+") {
		order = 1
	} else if strings.HasPrefix(text, "-") {
		order = -1
	}
	return func(n int64) bool { return cmp.Compare(n, wanted) == order }
}

func (f *finder) permissions(text string) predicate {
	wanted := vfs.ToUnix(f.applyMode(strings.TrimLeft(text, "-/"), 0))
	return func(file *found) bool {
		switch mode := vfs.ToUnix(file.Mode()); text[0] {
		case '-':
			return mode&wanted == wanted
		case '/':
			return mode&wanted != 0 || wanted == 0
		default:
			return mode == wanted
		}
	}
}

func (f *finder) action(word string) predicate {
	format := "%p\n"
	switch word {
	case "-exec":
		return f.exec()
	case "-delete":
		f.depthFirst = true
		return func(file *found) bool {
			return file.name == "." || !f.cannot("delete", file.name, f.files().Remove(file.Path))
		}
	case "-print0":
		format = "%p\x00"
	case "-printf":
		format = unescape(f.next())
	}
	return func(file *found) bool {
		f.print(f.expandFields(format, file.field))
		return true
	}
}

func (file *found) field(letter byte) (value string, ok bool) {
	if at := strings.IndexByte("psmMUG", letter); at >= 0 {
		return statField("nsaAug"[at], file.name, file.Info)
	}
	kind, _ := kindOf(file.Mode())
	value, ok = map[byte]string{
		'f': path.Base(file.name), 'h': folderOf(file.name), 'l': file.Target, 'y': string(kind),
		'P': strings.TrimPrefix(strings.TrimPrefix(file.name, file.top), "/"),
	}[letter]
	return value, ok
}

func (f *finder) exec() predicate {
	var words []string
	ends := func() bool { return f.at(";") || f.at("+") && len(words) > 1 && words[len(words)-1] == "{}" }
	for !ends() && !f.stopped {
		words = append(words, f.next())
	}
	if len(words) == 0 {
		f.fatalf("-exec requires an argument")
	}
	if f.next() == ";" {
		return func(file *found) bool {
			args, size := slices.Clone(words), 0
			for i := range args {
				size += strings.Count(args[i], "{}") * len(file.name)
				f.Hold(strings.Count(args[i], "{}") * len(file.name))
				args[i] = strings.ReplaceAll(args[i], "{}", file.name)
			}
			defer f.Hold(-size)
			return f.child(args, nil).Run() == 0
		}
	}
	var names []string
	size := 0
	flush := func() {
		if len(names) > 0 && !f.stopped && f.child(slices.Concat(words[:len(words)-1], names), nil).Run() != 0 {
			f.exit(1)
		}
		f.Hold(-size)
		names, size = nil, 0
	}
	f.finally = append(f.finally, flush)
	return func(file *found) bool {
		f.Hold(len(file.name))
		names, size = append(names, file.name), size+len(file.name)
		if size > maxCommandBytes {
			flush()
		}
		return true
	}
}
