package shell

import (
	"cmp"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

const (
	permissionWrite = 2
	permissionRead  = 4
)

var (
	unaryTests  = strings.Fields("-b -c -d -e -f -g -h -k -n -p -r -s -t -u -w -x -z -G -L -O -S")
	binaryTests = strings.Fields("= == != < > -eq -ne -lt -le -gt -ge -nt -ot -ef")
)

func bracket(s *shell, args []string) int {
	if len(args) == 0 || args[len(args)-1] != "]" && args[len(args)-1] != "]]" {
		return s.fail(statusMisuse, "missing ]")
	}
	return test(s, args[:len(args)-1])
}

func test(s *shell, args []string) int {
	if len(args) == 0 {
		return 1
	}
	s.p.Work(len(args) / 4)
	t := &tester{shell: s, args: args}
	holds := t.either()
	if len(t.args) > 0 {
		t.refuse("%s: unknown operand", t.args[0])
	}
	return t.outcome(holds)
}

// A tester evaluates a condition, and keeps its first error.
type tester struct {
	*shell
	args    []string
	nesting int
	problem string
}

func (t *tester) refuse(format string, args ...any) {
	t.problem = cmp.Or(t.problem, fmt.Sprintf(format, args...))
}

func (t *tester) outcome(holds bool) (status int) {
	if t.problem != "" {
		return t.fail(statusMisuse, "%s", t.problem)
	}
	return statusOf(holds)
}

func (t *tester) take(word string) bool {
	if len(t.args) == 0 || t.args[0] != word {
		return false
	}
	t.args = t.args[1:]
	return true
}

func (t *tester) either() bool {
	holds := t.both()
	for t.take("-o") {
		holds = t.both() || holds
	}
	return holds
}

func (t *tester) both() bool {
	holds := t.primary()
	for t.take("-a") {
		holds = t.primary() && holds
	}
	return holds
}

func (t *tester) primary() bool {
	t.nesting++
	defer func() { t.nesting-- }()
	switch args := t.args; {
	case len(args) == 0 || t.nesting > maxNesting:
		t.refuse("argument expected")
		return false
	case len(args) >= 3 && slices.Contains(binaryTests, args[1]):
		t.args = args[3:]
		if args[1] == "==" && t.dialect == dash {
			t.refuse("[: %s: unexpected operator", args[0])
		}
		return t.binary(args[0], args[1], args[2], t.integer)
	case len(args) >= 2 && t.take("!"):
		return !t.primary()
	case len(args) >= 2 && t.take("("):
		holds := t.either()
		if !t.take(")") {
			t.refuse("closing paren expected")
		}
		return holds
	case len(args) >= 2 && slices.Contains(unaryTests, args[0]):
		t.args = args[2:]
		return t.unary(args[0], args[1])
	default:
		t.args = args[1:]
		return args[0] != ""
	}
}

func (t *tester) integer(text string) int {
	value, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil {
		t.refuse("%s: bad number", text)
	}
	return value
}

func (t *tester) binary(x, op, y string, integer func(string) int) bool {
	var order int
	switch op {
	case "=", "==", "!=", "<", ">":
		order = strings.Compare(x, y)
	case "-nt", "-ot":
		first, firstErr := t.stat(t.p.Path(x), true)
		second, secondErr := t.stat(t.p.Path(y), true)
		order = statusOf(firstErr != nil) - statusOf(secondErr != nil)
		if firstErr == nil && secondErr == nil {
			order = first.ModTime().Compare(second.ModTime())
		}
	case "-ef":
		t.lack("test -ef")
	default:
		order = cmp.Compare(integer(x), integer(y))
	}
	switch op {
	case "!=", "-ne":
		return order != 0
	case "<", "-lt", "-ot":
		return order < 0
	case ">", "-gt", "-nt":
		return order > 0
	case "-le":
		return order <= 0
	case "-ge":
		return order >= 0
	}
	return order == 0
}

func (t *tester) unary(op, operand string) bool {
	switch op {
	case "-n", "-z":
		return (operand == "") == (op == "-z")
	case "-t":
		return t.fds.get(t.integer(operand)).Terminal()
	case "-v":
		return t.get(operand).Set
	}
	name := t.p.Path(operand)
	info, err := t.stat(name, op != "-h" && op != "-L")
	if err != nil || operand == "" {
		return false
	}
	switch op {
	case "-a", "-e":
		return true
	case "-f":
		if info.Mode().IsRegular() {
			return true
		}
	case "-s":
		return info.Size() > 0
	case "-r", "-w", "-x":
		return t.p.Box.Files.Access(name, map[string]fs.FileMode{"-r": permissionRead, "-w": permissionWrite, "-x": permissionExecute}[op]) == nil
	}
	bit, known := map[string]fs.FileMode{
		"-c": fs.ModeCharDevice, "-d": fs.ModeDir, "-g": fs.ModeSetgid, "-h": fs.ModeSymlink, "-k": fs.ModeSticky,
		"-p": fs.ModeNamedPipe, "-u": fs.ModeSetuid, "-L": fs.ModeSymlink, "-S": fs.ModeSocket,
	}[op]
	if !known && op != "-f" {
		t.lack("test %s", op)
	}
	if bit != fs.ModeDir && t.p.Strict() && t.p.Lacks(name) {
		t.lack("the file %s", name) // an empty folder stands in for it
	}
	return info.Mode()&bit != 0
}

// testClause is [[ … ]].
func (s *shell) testClause(clause *syntax.TestClause) (status int) {
	if s.dialect == dash {
		return s.notFound("[[")
	}
	t := &tester{shell: s}
	return t.outcome(t.expression(clause.X))
}

func (t *tester) expression(expression syntax.TestExpr) bool {
	switch e := expression.(type) {
	case *syntax.ParenTest:
		return t.expression(e.X)
	case *syntax.UnaryTest:
		if e.Op == syntax.TsNot {
			return !t.expression(e.X)
		}
		return t.unary(e.Op.String(), t.literal(e.X.(*syntax.Word)))
	case *syntax.BinaryTest:
		switch e.Op {
		case syntax.AndTest:
			return t.expression(e.X) && t.expression(e.Y)
		case syntax.OrTest:
			return t.expression(e.X) || t.expression(e.Y)
		}
		x, y := t.literal(e.X.(*syntax.Word)), e.Y.(*syntax.Word)
		switch e.Op {
		case syntax.TsMatch, syntax.TsMatchShort, syntax.TsNoMatch:
			return t.matches(x, y) != (e.Op == syntax.TsNoMatch)
		case syntax.TsReMatch:
			return t.matchesExpression(x, y)
		}
		return t.binary(x, e.Op.String(), t.literal(y), t.calculate)
	}
	return t.literal(expression.(*syntax.Word)) != ""
}

func (t *tester) matchesExpression(subject string, word *syntax.Word) bool {
	var source string
	for _, part := range word.Parts {
		piece := t.literal(&syntax.Word{Parts: []syntax.WordPart{part}})
		switch part.(type) {
		case *syntax.SglQuoted, *syntax.DblQuoted:
			if t.dialect == bash {
				piece = regexp.QuoteMeta(piece)
			}
		}
		source += piece
	}
	t.checkMatch(len(subject), len(source))
	compiled, err := regexp.Compile(source)
	if err != nil {
		t.lack("the regular expression %s", source)
		return false
	}
	groups := compiled.FindStringSubmatch(subject)
	t.store("BASH_REMATCH", variable{Set: true, Kind: expand.Indexed, List: groups})
	return groups != nil
}
