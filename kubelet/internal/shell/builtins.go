package shell

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// A builtinFunc gets the arguments after its name.
type builtinFunc func(s *shell, args []string) (status int)

func builtin(name string) builtinFunc {
	switch name {
	case ":", "true", "hash", "disown":
		return func(*shell, []string) int { return 0 }
	case "false":
		return func(*shell, []string) int { return 1 }
	case ".", "source":
		return source
	case "[", "[[":
		return bracket
	case "break":
		return leaveLoops(breaking)
	case "continue":
		return leaveLoops(continuing)
	case "exit":
		return leave(exiting)
	case "return":
		return leave(returning)
	case "alias":
		return alias
	case "unalias":
		return unalias
	case "cd":
		return cd
	case "command", "builtin":
		return command
	case "echo":
		return echo
	case "eval":
		return eval
	case "exec":
		return exec
	case "getopts":
		return getopts
	case "jobs":
		return jobs
	case "kill":
		return kill
	case "printf":
		return printf
	case "pwd":
		return func(s *shell, _ []string) int { return s.print(s.p.Dir + "\n") }
	case "read":
		return read
	case "set":
		return set
	case "shift":
		return shift
	case "shopt":
		return shopt
	case "test":
		return test
	case "trap":
		return trap
	case "type":
		return describe
	case "umask":
		return umask
	case "unset":
		return unset
	case "wait":
		return wait
	case "bg", "fg", "history", "times", "ulimit", "mapfile", "readarray", "pushd", "popd", "dirs", "help", "compgen", "complete", "caller", "enable",
		"export", "readonly", "local", "declare", "let": // which are syntax, unless an expansion gives their name
		return func(s *shell, _ []string) int { return s.lack("the builtin %s", name) }
	}
	return nil
}

// builtin returns a builtin of the shell's dialect, or nil.
func (s *shell) builtin(name string) builtinFunc {
	switch name {
	case "source", "[[", "let":
		if s.dialect == dash {
			return nil
		}
	case "builtin", "disown", "shopt", "mapfile", "readarray", "pushd", "popd", "dirs", "compgen", "complete", "caller", "enable", "declare":
		if s.dialect != bash {
			return nil
		}
	}
	return builtin(name)
}

// count reads a builtin's optional number.
func (s *shell) count(args []string, otherwise int) (n int, ok bool) {
	if len(args) == 0 {
		return otherwise, true
	}
	n, err := strconv.Atoi(args[0])
	if err != nil || n < 0 && s.dialect != bash {
		s.abort(statusMisuse, "Illegal number: %s", args[0])
		return statusMisuse, false
	}
	return n, true
}

func leaveLoops(how flow) builtinFunc {
	return func(s *shell, args []string) int {
		if n, ok := s.count(args, 1); ok && s.loops > 0 {
			s.flow, s.levels = how, max(min(n, s.loops), 1)
		}
		return 0
	}
}

func leave(how flow) builtinFunc {
	return func(s *shell, args []string) int {
		status, ok := s.count(args, s.status)
		if ok {
			s.flow = how
		}
		return status & 0xff
	}
}

func shift(s *shell, args []string) int {
	n, ok := s.count(args, 1)
	if !ok || n < 0 || n > len(s.params) {
		if s.dialect == dash {
			s.abort(statusMisuse, "shift: can't shift that many")
		}
		return 1
	}
	s.params = s.params[n:]
	return 0
}

func eval(s *shell, args []string) int {
	if len(args) == 0 {
		return 0
	}
	return s.runText(strings.Join(args, " "))
}

func (s *shell) runText(text string) (status int) {
	s.p.Hold(len(text) * treeBytes)
	parsed := s.parse(text)
	if parsed != nil && len(parsed.statements) == 0 {
		s.status = 0
	}
	s.runScript(parsed)
	s.p.Hold(-len(text) * treeBytes)
	return s.status
}

func source(s *shell, args []string) int {
	if len(args) == 0 {
		return s.fail(statusMisuse, ".: filename argument required")
	}
	text, ok := s.readScript(args[0])
	switch {
	case !ok && s.dialect == bash:
		return 1
	case !ok:
		s.flow = aborting
	case len(args) > 1:
		s.callFunction(args[1:], func() { s.runText(text) })
	default:
		s.runText(text)
	}
	if s.flow == returning {
		s.flow = onward
	}
	return s.status
}

func exec(s *shell, args []string) int {
	if len(args) > 0 && args[0] == "--" {
		args = args[1:]
	}
	switch {
	case len(args) == 0:
		return 0
	case strings.HasPrefix(args[0], "-"):
		return s.lack("exec %s", args[0])
	}
	s.traps = nil
	status := s.runProgram(args, true)
	s.flow = exiting
	return status
}

func command(s *shell, args []string) (status int) {
	for len(args) > 0 && (args[0] == "-p" || args[0] == "--") {
		args = args[1:]
	}
	switch {
	case len(args) == 0:
		return 0
	case args[0] == "-V":
		return describe(s, args[1:])
	case args[0] != "-v":
		return s.runCommand(args, false)
	}
	for _, name := range args[1:] {
		file, err := s.find(name)
		switch {
		case s.functions[name] != nil || s.builtin(name) != nil || err == nil && strings.Contains(name, "/"):
			s.print(name + "\n")
		case err == nil:
			s.print(file + "\n")
		case s.dialect == bash:
			status = 1
		default:
			status = statusNotFound
		}
	}
	return status
}

// describe is type.
func describe(s *shell, args []string) (status int) {
	for _, name := range args {
		file, err := s.find(name)
		switch {
		case strings.HasPrefix(name, "-"):
			return s.lack("type %s", name)
		case s.functions[name] != nil:
			s.print(name + " is a function\n")
		case s.builtin(name) != nil:
			s.print(name + " is a shell builtin\n")
		case err == nil:
			s.print(name + " is " + file + "\n")
		default:
			s.print(name + ": not found\n")
			status = statusNotFound
		}
	}
	return status
}

func cd(s *shell, args []string) int {
	args = slices.DeleteFunc(args, func(arg string) bool { return arg == "-L" || arg == "-P" || arg == "--" })
	name := s.get("HOME").String()
	if len(args) > 0 {
		name = args[0]
	}
	back := name == "-"
	if back {
		name = s.get("OLDPWD").String()
	}
	folder := s.p.Path(name)
	info, err := s.stat(folder, true)
	if err == nil && !info.IsDir() {
		err = syscall.ENOTDIR
	} else if err == nil {
		err = s.p.Box.Files.Access(folder, permissionExecute)
	}
	switch {
	case err != nil && s.dialect == bash:
		return s.fail(1, "cd: %s: %s", name, cause(err))
	case err != nil:
		return s.fail(statusMisuse, "cd: can't cd to %s: %s", name, cause(err))
	}
	s.setText("OLDPWD", s.p.Dir)
	s.p.Dir = folder
	current := text(folder)
	current.Exported = true
	s.store("PWD", current)
	if back {
		return s.print(folder + "\n")
	}
	return 0
}

// stat is that of the files, where a script must not take for missing what the real container may have.
func (s *shell) stat(name string, followLinks bool) (info fs.FileInfo, err error) {
	s.p.Work(fileSteps)
	if followLinks {
		info, err = s.p.Box.Files.Stat(name)
	} else {
		info, err = s.p.Box.Files.Lstat(name)
	}
	if errors.Is(err, fs.ErrNotExist) && s.p.Strict() && s.p.Lacks(name) {
		s.lack("the file %s", name)
	}
	return info, err
}

func umask(s *shell, args []string) int {
	if len(args) == 0 {
		return s.print(fmt.Sprintf("%04o\n", uint32(s.p.Umask)))
	}
	mask, err := strconv.ParseUint(args[0], 8, 9)
	if err != nil {
		return s.lack("umask %s", args[0])
	}
	s.p.Umask = fs.FileMode(mask)
	return 0
}

func alias(s *shell, args []string) (status int) {
	if len(args) == 0 {
		args = slices.Sorted(maps.Keys(s.aliases))
	}
	for _, arg := range args {
		name, value, defines := strings.Cut(arg, "=")
		known, ok := s.aliases[name]
		switch {
		case defines:
			if s.aliases == nil {
				s.aliases = map[string]string{}
			}
			s.p.Hold(len(arg) + variableBytes)
			s.aliases[name] = value
		case ok:
			s.print(name + "=" + quote(known) + "\n")
		default:
			status = s.fail(1, "alias: %s not found", name)
		}
	}
	return status
}

func unalias(s *shell, args []string) int {
	maps.DeleteFunc(s.aliases, func(name, _ string) bool { return slices.Contains(args, name) || slices.Contains(args, "-a") })
	return 0
}
