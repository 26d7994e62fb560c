package programs

import (
	"strconv"
	"strings"
)

// A sedAddress selects lines.
type sedAddress struct {
	// kind is 0 for none, 'n' for a number, '$', '/' or '+'.
	kind       byte
	line, step int
	// re is nil for the one that was used last.
	re *pattern
}

// A sedCommand is a step of a script.
type sedCommand struct {
	from, to sedAddress
	negated  bool
	letter   byte
	// text is that of a, i and c, a label, a file, the replacement of s, or the second list of y.
	text, sources string
	re            *pattern
	// number is an exit status, or the match that s starts with.
	number           int
	global, printing bool
	// jump is where a branch goes, or a block that is not selected.
	jump int

	// began is the line at which its range began, or 0 outside one. ended says that it has had one.
	began int
	ended bool
}

type sedParser struct {
	*command
	rest    string
	dialect dialect
}

func (c *command) parseSed(script string) (commands []*sedCommand) {
	p := &sedParser{command: c, rest: script}
	if c.has("E") {
		p.dialect = extended
	}
	var blocks []*sedCommand
	labels := map[string]int{}
	for p.skip(" \t\n;"); p.rest != "" && !c.stopped; p.skip(" \t\n;") {
		c.Hold(4 * itemBytes)
		c.Work(1)
		command := p.next()
		switch command.letter {
		case '{':
			blocks = append(blocks, command)
		case '}':
			if len(blocks) == 0 {
				c.fatalf("unexpected '}'")
				break
			}
			blocks[len(blocks)-1].jump, blocks = len(commands), blocks[:len(blocks)-1]
		case ':':
			labels[command.text] = len(commands)
		}
		commands = append(commands, command)
	}
	if len(blocks) > 0 {
		c.fatalf("unterminated {")
	}
	labels[""] = len(commands)
	for _, command := range commands {
		if strings.IndexByte("btT", command.letter) < 0 {
			continue
		}
		var known bool
		command.jump, known = labels[command.text]
		if !known {
			c.fatalf("can't find label for jump to '%s'", command.text)
		}
	}
	return commands
}

func (p *sedParser) skip(chars string) { p.rest = strings.TrimLeft(p.rest, chars) }

func (p *sedParser) take(prefix string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, prefix)
	return found
}

func (p *sedParser) byte() (char byte) {
	if p.rest != "" {
		char, p.rest = p.rest[0], p.rest[1:]
	}
	return char
}

func (p *sedParser) until(ends string) string {
	p.skip(" \t")
	end := strings.IndexAny(p.rest, ends)
	if end < 0 {
		end = len(p.rest)
	}
	text := p.rest[:end]
	p.rest = p.rest[end:]
	return text
}

func (p *sedParser) digits() (n int, ok bool) {
	before := p.rest
	p.skip("0123456789")
	n, _ = strconv.Atoi(before[:len(before)-len(p.rest)]) // what is too large is the largest
	return n, len(before) > len(p.rest)
}

// delimited reads up to a delimiter, which a backslash escapes, as do brackets in a regular expression.
func (p *sedParser) delimited(delimiter byte, regular bool) string {
	var out []byte
	for p.rest != "" {
		switch char := p.byte(); {
		case char == delimiter:
			return string(out)
		case char == '[' && regular:
			_, length := translateBracket(p.rest)
			out, p.rest = append(append(out, char), p.rest[:length]...), p.rest[length:]
		case char != '\\':
			out = append(out, char)
		case delimiter != '&' && p.take(string([]byte{delimiter})):
			out = append(out, delimiter)
		default:
			out = append(out, char, p.byte())
		}
	}
	p.fatalf("unmatched '%c'", delimiter)
	return ""
}

func (p *sedParser) pattern(source string, d dialect) *pattern {
	if source == "" {
		return nil
	}
	return p.compile(source, p.dialect|d)
}

func (p *sedParser) address() (a sedAddress) {
	if line, ok := p.digits(); ok {
		a.kind, a.line = 'n', line
		if p.take("~") {
			a.step, _ = p.digits()
		}
		return a
	}
	delimiter := byte('/')
	switch {
	case p.take("$"):
		return sedAddress{kind: '$'}
	case p.take("+"):
		a.line, _ = p.digits()
		a.kind = '+'
		return a
	case p.take(`\`):
		delimiter = p.byte()
	case !p.take("/"):
		return a
	}
	source, d := p.delimited(delimiter, true), basic
	if p.take("I") {
		d = anyCase
	}
	return sedAddress{kind: '/', re: p.pattern(source, d)}
}

func (p *sedParser) next() *sedCommand {
	command := &sedCommand{from: p.address()}
	if p.take(",") {
		p.skip(" ")
		command.to = p.address()
	}
	p.skip(" \t")
	command.negated = p.take("!")
	p.skip(" \t")
	command.letter = p.byte()
	switch command.letter {
	case '{':
		return command
	case '}', '=', 'd', 'D', 'g', 'G', 'h', 'H', 'n', 'N', 'p', 'P', 'x', 'z':
	case '#', 'r':
		command.text = p.until("\n")
	case ':', 'b', 't', 'T':
		command.text = strings.TrimSpace(p.until("\n;}"))
	case 'q', 'Q':
		p.skip(" ")
		command.number, _ = p.digits()
	case 'a', 'i', 'c':
		command.text = p.text()
		return command
	case 's':
		p.substitution(command)
	case 'y':
		delimiter := p.byte()
		command.sources, command.text = unescape(p.delimited(delimiter, false)), unescape(p.delimited(delimiter, false))
		if len([]rune(command.sources)) != len([]rune(command.text)) {
			p.fatalf("strings for 'y' command are different lengths")
		}
	case 'e', 'F', 'l', 'R', 'v', 'w', 'W', '~':
		p.lack("the command %c of sed", command.letter)
	case 0:
		p.fatalf("missing command")
	default:
		p.fatalf(pick(p.command, "unsupported command %c", "unknown command: '%c'"), command.letter)
	}
	p.skip(" \t")
	if p.rest != "" && strings.IndexByte("\n;}#", p.rest[0]) < 0 {
		p.fatalf("extra characters after command")
	}
	return command
}

// text reads what a, i and c add, in either of its styles.
func (p *sedParser) text() string {
	p.skip(" \t")
	if p.take(`\`) {
		p.take("\n")
	}
	var out []byte
	for p.rest != "" {
		char := p.byte()
		if char == '\n' {
			break
		}
		if char == '\\' {
			char = sedEscape(p.byte())
		}
		out = append(out, char)
	}
	return string(out) + "\n"
}

func sedEscape(char byte) byte {
	if at := strings.IndexByte("ntr", char); at >= 0 {
		return "\n\t\r"[at]
	}
	return char
}

func (p *sedParser) substitution(command *sedCommand) {
	delimiter := p.byte()
	source, d := p.delimited(delimiter, true), basic
	command.text, command.number = p.delimited(delimiter, false), 1
	for p.rest != "" && strings.IndexByte(" \t\n;}#", p.rest[0]) < 0 && !p.stopped {
		if n, ok := p.digits(); ok {
			command.number = n
			continue
		}
		switch flag := p.byte(); flag {
		case 'g':
			command.global = true
		case 'p':
			command.printing = true
		case 'i', 'I':
			d = anyCase
		case 'e', 'm', 'M', 'w':
			p.lack("the flag %c of sed's s", flag)
		default:
			p.fatalf("%s", pick(p.command, "bad option in substitution expression", "unknown option to 's'"))
		}
	}
	command.re = p.pattern(source, d)
	for i := 0; i+1 < len(command.text); i++ {
		if command.text[i] != '\\' {
			continue
		}
		i++
		switch char := command.text[i]; {
		case strings.IndexByte("LUluExodc", char) >= 0 && p.gnu:
			p.lack(`\%c in a replacement`, char)
		case '1' <= char && char <= '9' && command.re != nil && int(char-'0') > command.re.re.NumSubexp():
			p.fatalf(`invalid reference \%c in a replacement`, char)
		}
	}
}
