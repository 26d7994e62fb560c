package programs

import (
	"errors"
	"iter"
	"regexp"
	resyntax "regexp/syntax"
	"strings"
	"unicode/utf8"
)

// A dialect says how a regular expression is read.
type dialect uint8

const (
	basic    dialect = 0
	extended dialect = 1 << iota
	literal
	anyCase
)

const (
	maxPatternBytes = 64 << 10
	// quickWork is the product of a text's and a pattern's size up to which a search runs without a pause.
	quickWork = 1 << 18
)

// A pattern is a POSIX regular expression whose searches count as work.
type pattern struct {
	c  *command
	re *regexp.Regexp
	// later takes a character first, so that a search from the middle of a text knows what is before it.
	later *regexp.Regexp
	size  int
}

// compile returns nil, and stops the command, if it can't.
func (c *command) compile(source string, d dialect) *pattern {
	return c.compileGo(c.translate(source, d), source, d)
}

func (c *command) compileGo(translated, source string, d dialect) *pattern {
	if len(translated) > maxPatternBytes {
		c.lack("a regular expression of over %d bytes", maxPatternBytes)
	}
	if c.stopped {
		return nil
	}
	flags := "(?s)"
	if d&anyCase != 0 {
		flags = "(?si)"
	}
	parsed, err := resyntax.Parse(flags+translated, resyntax.Perl)
	if failure, ok := errors.AsType[*resyntax.Error](err); ok {
		switch failure.Code {
		case resyntax.ErrMissingBracket, resyntax.ErrMissingParen, resyntax.ErrUnexpectedParen, resyntax.ErrTrailingBackslash, resyntax.ErrInvalidCharRange:
			c.fatalf("bad regex '%s': %s", source, failure.Code)
		}
	}
	if err != nil {
		c.lack("the regular expression %q", source)
		return nil
	}
	p := &pattern{c: c, size: expandedSize(parsed)}
	c.Hold(p.bytes())
	c.Work(10 + 2*p.size)
	p.re, err = regexp.Compile(flags + translated)
	if err != nil {
		c.lack("the regular expression %q", source)
		return nil
	}
	p.re.Longest()
	return p
}

func (p *pattern) bytes() int { return 1024 + 256*p.size }

func expandedSize(re *resyntax.Regexp) int {
	size := 1 + len(re.Rune)
	for _, sub := range re.Sub {
		size += expandedSize(sub)
	}
	if re.Op == resyntax.OpRepeat {
		size *= max(re.Min, re.Max, 1)
	}
	return size
}

// translate returns Go's form of an expression.
func (c *command) translate(source string, d dialect) string {
	if d&literal != 0 || len(source) > maxPatternBytes { // which is then refused
		return regexp.QuoteMeta(source)
	}
	var out strings.Builder
	// starts says that nothing which could be repeated comes before.
	starts := true
	for i := 0; i < len(source); i++ {
		char, escaped := source[i], false
		if char == '\\' && i+1 < len(source) {
			i++
			char, escaped = source[i], true
		}
		rest, piece, wasStart := source[i+1:], string([]byte{char}), starts
		starts = false
		switch special := escaped == (d&extended == 0); {
		case strings.IndexByte("(|", char) >= 0 && special:
			starts = true
		case strings.IndexByte(")}", char) >= 0 && special:
		case strings.IndexByte("+?{", char) >= 0 && special && !wasStart:
			if char == '{' && strings.HasPrefix(rest, ",") {
				piece = "{0"
			}
		case escaped:
			piece = c.translateEscape(char)
		case char == '[':
			var length int
			piece, length = translateBracket(rest)
			i += length
		case char == '^' && (wasStart || d&extended != 0):
			starts = true
		case char == '$' && (d&extended != 0 || rest == "" || strings.HasPrefix(rest, `\)`) || strings.HasPrefix(rest, `\|`)):
		case char == '.' || char == '\\' || char == '*' && !wasStart:
		default:
			piece = regexp.QuoteMeta(piece)
		}
		out.WriteString(piece)
	}
	return out.String()
}

func (c *command) translateEscape(char byte) string {
	switch {
	case strings.IndexByte("wWsSbBntrfx", char) >= 0:
		return `\` + string(char)
	case char == '<' || char == '>':
		return `\b`
	case char == '`':
		return `\A`
	case char == '\'':
		return `\z`
	case '1' <= char && char <= '9':
		c.lack("a back-reference in a regular expression")
	}
	return regexp.QuoteMeta(string([]byte{char}))
}

// translateBracket reads what follows a "[", up to its "]". A backslash stands for itself but before n, t and r.
func translateBracket(source string) (translated string, length int) {
	out := []byte{'['}
	first := 0
	if strings.HasPrefix(source, "^") {
		out, first = append(out, '^'), 1
	}
	for i := first; i < len(source); i++ {
		switch char, rest := source[i], source[i+1:]; {
		case char == ']' && i > first:
			return string(append(out, ']')), i + 1
		case char == '[' && strings.HasPrefix(rest, ":") && strings.Contains(rest[:min(len(rest), 9)], ":]"):
			end := i + 1 + strings.Index(rest, ":]") + 2
			out, i = append(out, source[i:end]...), end-1
		case char == '\\' && rest != "" && strings.IndexByte("ntr", rest[0]) >= 0:
			out = append(out, char)
		case char == '\\' || char == '[' || char == ']':
			out = append(out, '\\', char)
		default:
			out = append(out, char)
		}
	}
	return string(out), len(source)
}

// A meteredText lets the kernel suspend a long search.
type meteredText struct {
	strings.Reader
	p    *pattern
	owed int
}

func (m *meteredText) ReadRune() (rune, int, error) {
	m.owed += m.p.size
	if m.owed > 4096 {
		m.p.c.Work(m.owed / 64)
		m.owed = 0
	}
	return m.Reader.ReadRune()
}

// search counts all of a short text as work, and of a long one what it reads.
func (p *pattern) search(re *regexp.Regexp, text string) []int {
	if work := len(text) * p.size; work <= quickWork && (re == p.re || len(text) < 128) {
		p.c.Work(1 + work/256)
		return re.FindStringSubmatchIndex(text)
	}
	p.c.Work(1)
	return re.FindReaderSubmatchIndex(&meteredText{Reader: *strings.NewReader(text), p: p})
}

func (p *pattern) matches(text string) bool { return p.find(text, 0) != nil }

// find returns the bounds of the first match from an offset on, and of its groups.
func (p *pattern) find(text string, from int) []int {
	if from == 0 {
		return p.search(p.re, text)
	}
	if p.later == nil {
		p.c.Work(10 + 2*p.size)
		p.later = regexp.MustCompile("(?s:.)(" + p.re.String() + ")")
		p.later.Longest()
	}
	_, before := utf8.DecodeLastRuneInString(text[:from])
	bounds := p.search(p.later, text[from-before:])
	if bounds == nil {
		return nil
	}
	for i := range bounds {
		if bounds[i] >= 0 {
			bounds[i] += from - before
		}
	}
	return bounds[2:]
}

// all yields the matches that do not overlap. An empty one just after another does not count.
func (p *pattern) all(text string) iter.Seq[[]int] {
	return func(yield func([]int) bool) {
		for from, lastEnd := 0, -1; from <= len(text) && !p.c.stopped; {
			bounds := p.find(text, from)
			if bounds == nil || bounds[1] != lastEnd && !yield(bounds) {
				return
			}
			from, lastEnd = bounds[1], bounds[1]
			if bounds[0] == bounds[1] {
				_, size := utf8.DecodeRuneInString(text[from:])
				from += max(size, 1)
			}
		}
	}
}

// glob compiles a shell pattern, in which a star also matches a slash.
func (c *command) glob(source string, d dialect) *pattern {
	if len(source) > maxPatternBytes {
		return c.compileGo(source, source, d) // which refuses it
	}
	out := []byte("^")
	for i := 0; i < len(source); i++ {
		switch char, rest := source[i], source[i+1:]; {
		case char == '*':
			out = append(out, ".*"...)
		case char == '?':
			out = append(out, '.')
		case char == '[' && len(rest) > 1 && strings.Contains(rest[1:], "]"):
			if rest[0] == '!' {
				rest = "^" + rest[1:]
			}
			class, length := translateBracket(rest)
			out, i = append(out, class...), i+length
		case char == '\\' && rest != "":
			i++
			fallthrough
		default:
			out = append(out, regexp.QuoteMeta(source[i:i+1])...)
		}
	}
	return c.compileGo(string(out)+"$", source, d)
}

// globs compiles several, and returns whether any matches.
func (c *command) globs(sources []string) func(name string) bool {
	var patterns []*pattern
	for _, source := range sources {
		patterns = append(patterns, c.glob(source, basic))
	}
	return func(name string) bool {
		for _, p := range patterns {
			if p != nil && p.matches(name) {
				return true
			}
		}
		return false
	}
}

// unescape replaces C's escapes. A backslash before anything else stays.
func unescape(text string) string {
	var out []byte
	for i := 0; i < len(text); i++ {
		char, length := escapeAt(text[i:])
		out, i = append(out, char), i+length-1
	}
	return string(out)
}

// escapeAt returns the byte that a text starts with, escaped or not.
func escapeAt(text string) (char byte, length int) {
	if text[0] != '\\' || len(text) == 1 {
		return text[0], 1
	}
	if at := strings.IndexByte(`abfnrtv\`, text[1]); at >= 0 {
		return "\a\b\f\n\r\t\v\\"[at], 2
	}
	for length = 1; length < min(len(text), 4) && '0' <= text[length] && text[length] <= '7'; length++ {
		char = char*8 + text[length] - '0'
	}
	if length == 1 {
		return '\\', 1
	}
	return char, length
}
