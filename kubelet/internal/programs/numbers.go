package programs

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

func seq(c *command) {
	args := c.operands
	// A negative number looks like an option.
	if at := slices.IndexFunc(args, func(arg string) bool { return isDigits(strings.ReplaceAll(strings.TrimPrefix(arg, "-"), ".", "")) }); at >= 0 && args[at][0] == '-' && !slices.Contains(args, "--") {
		args = slices.Concat(args[:at], []string{"--"}, args[at:])
	}
	c.operands = nil
	c.parse(args, "+ w s: equal-width=w separator=s")
	if !c.needs(1, 3) {
		return
	}
	texts := [][]string{{"1", "1", c.operands[0]}, {c.operands[0], "1", c.operands[len(c.operands)-1]}, c.operands}[len(c.operands)-1]
	var numbers [3]float64
	decimals := 0
	for i, text := range texts {
		var err error
		numbers[i], err = strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(numbers[i]) || i == 1 && numbers[i] == 0 {
			c.fatalf(pick(c, "invalid number '%s'", "invalid floating point argument: '%s'"), text)
		}
		if _, fraction, _ := strings.Cut(text, "."); i < 2 {
			decimals = min(max(decimals, len(fraction)), 20)
		}
	}
	first, step, last, width := numbers[0], numbers[1], numbers[2], 0
	if c.has("w") {
		width = max(len(fmt.Sprintf("%.*f", decimals, first)), len(fmt.Sprintf("%.*f", decimals, last)), len(texts[0]))
	}
	separator, count := c.value("s", "\n"), math.Floor((last-first)/step+1e-9)
	var out []byte
	for i := 0.0; i <= count && !c.stopped; i++ {
		c.Work(1)
		out = fmt.Appendf(out, "%0*.*f", width, decimals, first+i*step)
		if i == count {
			separator = "\n"
		}
		out = append(out, separator...)
		if len(out) > 4096 || i == count {
			c.print(string(out))
			out = out[:0]
		}
	}
}

// An expression is what is left of expr's arguments.
type expression struct {
	*command
	args    []string
	nesting int
}

func expr(c *command) {
	c.failure = 2
	e := &expression{command: c, args: c.operands}
	value := e.binary(0)
	if len(e.args) > 0 {
		c.fatalf("syntax error")
	}
	c.println(value)
	if isNull(value) {
		c.exit(1)
	}
}

func isNull(value string) bool {
	return strings.Trim(strings.TrimPrefix(value, "-"), "0") == "" && value != "-"
}

func (e *expression) next() string {
	if len(e.args) == 0 {
		e.fatalf("syntax error")
		return ""
	}
	arg := e.args[0]
	e.args = e.args[1:]
	return arg
}

func (e *expression) binary(level int) string {
	levels := [...]string{"|", "&", "< <= = == != >= >", "+ -", "* / %", ":"}
	if level == len(levels) {
		return e.operand()
	}
	left := e.binary(level + 1)
	for len(e.args) > 0 && slices.Contains(strings.Fields(levels[level]), e.args[0]) && !e.stopped {
		left = e.apply(left, e.next(), e.binary(level+1))
	}
	return left
}

func (e *expression) operand() string {
	e.nesting++
	defer func() { e.nesting-- }()
	if e.nesting > maxNesting {
		e.lack("an expression that is nested so deep")
	}
	if e.stopped {
		return ""
	}
	e.Work(1)
	switch word := e.next(); word {
	case "(":
		value := e.binary(0)
		if e.next() != ")" {
			e.fatalf("syntax error")
		}
		return value
	case "length":
		return strconv.Itoa(utf8.RuneCountInString(e.operand()))
	case "match":
		return e.apply(e.operand(), ":", e.operand())
	case "index":
		return strconv.Itoa(strings.IndexAny(e.operand(), e.operand()) + 1)
	case "substr":
		text := e.operand()
		start, _ := strconv.Atoi(e.operand()) // what is no number gives nothing
		length, _ := strconv.Atoi(e.operand())
		if start < 1 || start > len(text) || length < 1 {
			return ""
		}
		return text[start-1:][:min(length, len(text)-start+1)]
	default:
		return word
	}
}

// holds reports whether an order, as cmp.Compare gives it, meets a comparison.
func holds(operator string, order int) bool {
	if operator == "!=" {
		return order != 0
	}
	return strings.IndexByte(operator, "<=>"[order+1]) >= 0
}

func (e *expression) apply(left, operator, right string) string {
	a, errA := strconv.ParseInt(left, 10, 64)
	b, errB := strconv.ParseInt(right, 10, 64)
	numeric := errA == nil && errB == nil
	switch operator {
	case "|", "&":
		if !isNull(left) && (operator == "|" || !isNull(right)) {
			return left
		}
		if operator == "|" && !isNull(right) {
			return right
		}
		return "0"
	case ":":
		return e.match(left, right)
	case "+", "-", "*", "/", "%":
		if !numeric {
			e.fatalf("%s", pick(e.command, "non-numeric argument", "non-integer argument"))
		} else if b == 0 && (operator == "/" || operator == "%") {
			e.fatalf("division by zero")
		}
		divisor := cmp.Or(b, 1)
		return strconv.FormatInt([...]int64{a + b, a - b, a * b, a / divisor, a % divisor}[strings.Index("+-*/%", operator)], 10)
	}
	order := cmp.Compare(left, right)
	if numeric {
		order = cmp.Compare(a, b)
	}
	if holds(operator, order) {
		return "1"
	}
	return "0"
}

func (e *expression) match(text, source string) string {
	re := e.compile(source, basic)
	if re == nil {
		return ""
	}
	bounds := re.find(text, 0)
	matched := bounds != nil && bounds[0] == 0
	switch {
	case re.re.NumSubexp() > 0 && matched && bounds[2] >= 0:
		return text[bounds[2]:bounds[3]]
	case re.re.NumSubexp() > 0:
		return ""
	case matched:
		return strconv.Itoa(bounds[1])
	}
	return "0"
}
