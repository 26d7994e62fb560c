package programs

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

const maxOptions = 1000

// An option is one that was given, under its short name if it has one.
type option struct{ name, value string }

// A syntax lists the options that a program takes:
//
//	v          a flag
//	n:         an option with a value
//	color?     one whose value, if any, is attached
//	lines=n    another name for an option
//	#=n        -5 is -n 5
//	+          the first operand ends the options
//	*          all arguments are operands
//
// Any other option is taken for one that the real program has.
type syntax string

// find returns an option's own name, and ':' or '?' if it takes a value.
func (s syntax) find(name string) (own string, takes byte, ok bool) {
	for word := range strings.FieldsSeq(string(s)) {
		switch rest, found := strings.CutPrefix(word, name); {
		case !found:
		case rest == "":
			return name, 0, true
		case rest == ":" || rest == "?":
			return name, rest[0], true
		case rest[0] == '=':
			return s.find(rest[1:])
		}
	}
	return "", 0, false
}

func (s syntax) has(word string) bool {
	_, _, ok := s.find(word)
	return ok
}

func (c *command) parse(args []string, s syntax) {
	if s == "*" {
		c.operands = args
		return
	}
	c.Work(len(args))
	for len(args) > 0 && !c.full() {
		arg := args[0]
		args = args[1:]
		switch {
		case arg == "--":
			c.operands = append(c.operands, args...)
			return
		case len(arg) < 2 || arg[0] != '-':
			c.operands = append(c.operands, arg)
			if s.has("+") {
				c.operands = append(c.operands, args...)
				return
			}
		case arg[1] == '-':
			name, value, attached := strings.Cut(arg[2:], "=")
			own, takes, ok := s.find(name)
			if c.busyboxRefuses("--" + name) {
				c.fatalf("unrecognized option '%s'", arg)
			} else if !ok || len(name) < 2 {
				c.lack("the option --%s of %s", name, c.name)
			} else if takes == ':' && !attached {
				value, args = c.nextValue(name, args)
			}
			c.options = append(c.options, option{own, value})
		case isDigits(arg[1:]) && s.has("#"):
			own, _, _ := s.find("#")
			c.options = append(c.options, option{own, arg[1:]})
		default:
			args = c.parseLetters(arg[1:], args, s)
		}
	}
}

// busyboxRefuses reports whether an option is one of GNU's that no build of busybox takes.
func (c *command) busyboxRefuses(option string) bool {
	if image := c.Box.Image.Name(); c.gnu || image == "" || image == "netshoot" || option == "--help" {
		return false
	}
	switch c.name {
	case "base64", "basename", "cat", "cut", "head", "ln", "md5sum", "readlink", "rm", "seq", "sha256sum", "sort", "stat", "tail", "tee", "tr", "uniq", "wc":
		return strings.HasPrefix(option, "--")
	case "grep":
		return option == "-P" || strings.HasPrefix(option, "--") && option != "--color"
	case "xargs":
		return option == "-d"
	}
	return false
}

// full reports whether the command has stopped, which it does at more options than are quick to look through.
func (c *command) full() bool {
	if len(c.options) > maxOptions {
		c.lack("over %d options", maxOptions)
	}
	return c.stopped
}

func (c *command) parseLetters(letters string, args []string, s syntax) (left []string) {
	for i := range len(letters) {
		name, value := letters[i:i+1], letters[i+1:]
		own, takes, ok := s.find(name)
		if c.full() {
			break
		}
		if c.busyboxRefuses("-" + name) {
			c.fatalf("invalid option -- '%s'", name)
			break
		}
		if !ok || name == "+" || name == "#" {
			c.lack("the option -%s of %s", name, c.name)
			break
		}
		if takes == 0 {
			c.options = append(c.options, option{name: own})
			continue
		}
		if takes == ':' && value == "" {
			value, args = c.nextValue(name, args)
		}
		c.options = append(c.options, option{own, value})
		break
	}
	return args
}

func (c *command) nextValue(name string, args []string) (value string, left []string) {
	if len(args) == 0 {
		c.fatalf("option requires an argument -- '%s'", name)
		return "", nil
	}
	return args[0], args[1:]
}

// has reports whether any of the options was given.
func (c *command) has(names ...string) bool { return c.last(names...) != "" }

// last returns which of the options was given last, or "".
func (c *command) last(names ...string) string {
	for _, o := range slices.Backward(c.options) {
		if slices.Contains(names, o.name) {
			return o.name
		}
	}
	return ""
}

func (c *command) values(name string) (values []string) {
	for _, o := range c.options {
		if o.name == name {
			values = append(values, o.value)
		}
	}
	return values
}

// value returns an option's last value, or else the usual one.
func (c *command) value(name, usual string) string {
	if values := c.values(name); len(values) > 0 {
		return values[len(values)-1]
	}
	return usual
}

// count is value for a number.
func (c *command) count(name string, usual int64) int64 {
	if !c.has(name) {
		return usual
	}
	return c.number(c.value(name, ""))
}

// number reads a number that is not negative, and may end in a unit such as k or MB.
func (c *command) number(text string) int64 {
	digits := strings.TrimRight(text, "bcwkKMGTiB")
	n, err := strconv.ParseInt(digits, 10, 64)
	unit, base := text[len(digits):], int64(1024)
	if len(unit) == 2 && unit[1] == 'B' {
		unit, base = unit[:1], 1000
	}
	factor := int64(0)
	switch strings.TrimSuffix(unit, "iB") {
	case "", "c":
		factor = 1
	case "w":
		factor = 2
	case "b":
		factor = 512
	case "k", "K":
		factor = base
	case "M":
		factor = base * base
	case "G":
		factor = base * base * base
	case "T":
		factor = base * base * base * base
	}
	if err != nil || n < 0 || factor == 0 || n > math.MaxInt64/2/factor {
		c.fatalf("invalid number '%s'", text)
		return 0
	}
	return n * factor
}

func isDigits(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }
