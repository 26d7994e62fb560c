package shell

import (
	"maps"
	"slices"
	"strings"
)

type options struct {
	errExit, noUnset, trace, noGlob, noClobber, allExport, noExec, pipeFail bool
	nullGlob, dotGlob                                                       bool
}

var optionLetters = map[string]string{
	"a": "allexport", "b": "notify", "e": "errexit", "f": "noglob", "h": "hashall", "m": "monitor", "n": "noexec", "u": "nounset",
	"v": "verbose", "x": "xtrace", "C": "noclobber", "E": "errtrace", "H": "histexpand",
}

// option returns an option by its long name, or nil. Those that change nothing here are taken and dropped.
func (o *options) option(name string) *bool {
	switch name {
	case "allexport":
		return &o.allExport
	case "errexit":
		return &o.errExit
	case "noclobber":
		return &o.noClobber
	case "noexec":
		return &o.noExec
	case "noglob":
		return &o.noGlob
	case "nounset":
		return &o.noUnset
	case "pipefail":
		return &o.pipeFail
	case "xtrace":
		return &o.trace
	case "emacs", "errtrace", "hashall", "histexpand", "history", "monitor", "notify", "posix", "verbose", "vi":
		return new(bool)
	}
	return nil
}

// letters is $-.
func (o *options) letters() (letters string) {
	for _, letter := range slices.Sorted(maps.Keys(optionLetters)) {
		if *o.option(optionLetters[letter]) {
			letters += letter
		}
	}
	return letters
}

// An invocation is what the arguments of sh, or of set, ask for beside options.
type invocation struct {
	command, fromInput, interactive bool
	// ended says that "--" came before the operands.
	ended    bool
	operands []string
}

func (s *shell) readInvocation(args []string) (in invocation, ok bool) {
	for len(args) > 0 && len(args[0]) > 0 && strings.ContainsAny(args[0][:1], "-+") && !in.ended {
		arg := args[0]
		args = args[1:]
		switch {
		case arg == "--" || arg == "-":
			in.ended = true
			continue
		case slices.Contains([]string{"--login", "--noprofile", "--norc", "--posix"}, arg):
			continue
		case strings.HasPrefix(arg, "--"):
			s.lack("the shell's option %s", arg)
			return in, false
		}
		for _, letter := range strings.Split(arg[1:], "") {
			name := optionLetters[letter]
			if letter == "o" && len(args) > 0 {
				name, args = args[0], args[1:]
			}
			switch option := s.option(name); {
			case option != nil:
				*option = arg[0] == '-'
			case strings.Contains("cils", letter):
				in.command, in.interactive, in.fromInput = in.command || letter == "c", in.interactive || letter == "i", in.fromInput || letter == "s"
			case s.dialect == bash || letter == "o" && name == "":
				s.lack("the shell's option -%s", strings.TrimSpace(letter+" "+name))
				return in, false
			default:
				s.abort(statusMisuse, "illegal option -%s", strings.TrimSpace(letter+" "+name))
				return in, false
			}
		}
	}
	in.operands = args
	return in, true
}

func set(s *shell, args []string) int {
	if len(args) == 0 {
		return s.list("", func(v variable) bool { return v.Set })
	}
	in, ok := s.readInvocation(args)
	if !ok {
		return s.status
	}
	if in.ended || len(in.operands) > 0 {
		s.setParams(in.operands)
	}
	return 0
}

func shopt(s *shell, args []string) int {
	if len(args) < 2 || args[0] != "-s" && args[0] != "-u" {
		return s.lack("shopt without -s or -u")
	}
	for _, name := range args[1:] {
		switch name {
		case "nullglob":
			s.nullGlob = args[0] == "-s"
		case "dotglob":
			s.dotGlob = args[0] == "-s"
		case "expand_aliases", "extglob":
		default:
			return s.lack("shopt %s", name)
		}
	}
	return 0
}
