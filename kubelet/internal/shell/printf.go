package shell

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/expand"
)

var (
	octalEscape = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\\\\|\\0[0-7]{1,3}`) })
	conversion  = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^%([-+ #0]*)(\*|[0-9]*)(\.\*|\.[0-9]*)?[hlLjzt]*(.?)`)
	})
)

func unescape(text string) string {
	if !strings.Contains(text, `\`) {
		return text
	}
	text, _, _ = expand.Format(&expand.Config{}, text, nil) // without arguments it only reads escapes, and can't fail
	return text
}

// unescapeArgument reads the escapes of echo and %b, where \0 starts a number and \c ends all output.
func unescapeArgument(text string) (_ string, ends bool) {
	if !strings.Contains(text, `\`) {
		return text, false
	}
	text, _, ends = strings.Cut(text, `\c`)
	return unescape(octalEscape().ReplaceAllStringFunc(text, func(escape string) string { return strings.Replace(escape, `\0`, `\`, 1) })), ends
}

func echo(s *shell, args []string) int {
	always := s.dialect == dash && !s.standalone
	end, escapes, letters := "\n", always, "neE"
	if always {
		letters = "n"
	}
	for len(args) > 0 && len(args[0]) > 1 && args[0][0] == '-' && strings.Trim(args[0][1:], letters) == "" {
		if strings.Contains(args[0], "n") {
			end = ""
		}
		escapes = (escapes || strings.Contains(args[0], "e")) && !strings.Contains(args[0], "E")
		args = args[1:]
	}
	line := strings.Join(args, " ")
	if escapes {
		var ends bool
		line, ends = unescapeArgument(line)
		if ends {
			end = ""
		}
	}
	return s.print(line + end)
}

func printf(s *shell, args []string) (status int) {
	into := ""
	if len(args) > 2 && args[0] == "-v" && s.dialect == bash {
		into, args = args[1], args[2:]
	}
	if len(args) > 0 && args[0] == "--" {
		args = args[1:]
	}
	if len(args) == 0 {
		return s.fail(statusMisuse, "printf: usage: printf FORMAT [ARGUMENT...]")
	}
	f := &formatter{shell: s, args: args[1:]}
	for {
		before := len(f.args)
		f.format(args[0])
		if f.ended || len(f.args) == 0 || len(f.args) == before {
			break
		}
	}
	if into != "" {
		s.setText(into, f.out.String())
		return f.failed
	}
	return max(s.print(f.out.String()), f.failed)
}

// A formatter is one printf. Package expand's has no precision and no floats.
type formatter struct {
	*shell
	args   []string
	out    strings.Builder
	ended  bool
	failed int
}

func (f *formatter) format(format string) {
	f.spend(len(format))
	for format != "" && !f.ended {
		at := strings.IndexByte(format, '%')
		if at < 0 {
			f.out.WriteString(unescape(format))
			return
		}
		f.out.WriteString(unescape(format[:at]))
		parts := conversion().FindStringSubmatch(format[at:])
		format = format[at+len(parts[0]):]
		f.p.Work(2)
		f.convert("%"+parts[1]+f.size(parts[2])+f.size(parts[3]), parts[4])
	}
}

// size returns a width or a precision.
func (f *formatter) size(given string) string {
	if before, ok := strings.CutSuffix(given, "*"); ok {
		given = before + strconv.FormatInt(f.integer(), 10)
	}
	bytes, _ := strconv.ParseInt(strings.TrimLeft(given, ".-"), 10, 32) // one that is too large gives the largest
	f.spend(int(bytes))
	return given
}

func (f *formatter) convert(layout, verb string) {
	switch verb {
	case "%":
		f.out.WriteByte('%')
	case "s":
		fmt.Fprintf(&f.out, layout+"s", f.next())
	case "c":
		fmt.Fprintf(&f.out, layout+".1s", f.next())
	case "b":
		var text string
		text, f.ended = unescapeArgument(f.next())
		fmt.Fprintf(&f.out, layout+"s", text)
	case "d", "i":
		fmt.Fprintf(&f.out, layout+"d", f.integer())
	case "u", "o", "x", "X":
		fmt.Fprintf(&f.out, layout+strings.Replace(verb, "u", "d", 1), uint64(f.integer()))
	case "e", "E", "f", "F", "g", "G":
		if !strings.Contains(layout, ".") {
			layout += ".6"
		}
		arg := f.next()
		value, err := strconv.ParseFloat(strings.TrimSpace(arg), 64)
		f.check(arg, err)
		fmt.Fprintf(&f.out, layout+verb, value)
	case "q", "(", "a", "A":
		f.failed, f.ended = f.lack("printf's %%%s", verb), true
	default:
		f.failed, f.ended = f.fail(1, "printf: %%%s: invalid format", verb), true
	}
}

func (f *formatter) next() (arg string) {
	if len(f.args) > 0 {
		arg, f.args = f.args[0], f.args[1:]
	}
	return arg
}

func (f *formatter) integer() int64 {
	arg := f.next()
	if len(arg) > 1 && (arg[0] == '\'' || arg[0] == '"') {
		return int64([]rune(arg)[1])
	}
	value, err := strconv.ParseInt(strings.TrimSpace(arg), 0, 64)
	f.check(arg, err)
	return value
}

func (f *formatter) check(arg string, err error) {
	if err != nil && arg != "" {
		f.failed = f.fail(1, "invalid number '%s'", arg)
	}
}
