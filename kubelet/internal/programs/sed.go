package programs

import (
	"io"
	"slices"
	"strconv"
	"strings"
)

// An editor runs a sed script.
type editor struct {
	*command
	script []*sedCommand
	in     *lineStream
	out    io.Writer
	// end ends lines. owed says that the last one printed lacked it, as its input did.
	end            string
	ended, owed    bool
	line           int
	space, hold    string
	held           int
	appended       []*sedCommand
	lastPattern    *pattern
	replaced, quit bool
}

// A lineStream is the lines of several files.
type lineStream struct {
	c     *command
	names []string
	end   byte
	file  io.Closer
	lines *lineReader
}

func (s *lineStream) close() {
	if s.file != nil {
		s.file.Close()
		s.file, s.lines = nil, nil
	}
}

// more reports whether a line follows, and opens the file that has it.
func (s *lineStream) more() bool {
	for !s.c.stopped && (s.lines == nil || !s.lines.more()) {
		s.close()
		if len(s.names) == 0 {
			return false
		}
		if in, err := s.c.open(s.names[0]); err != nil {
			s.c.failToOpen(s.names[0], err)
		} else {
			s.file, s.lines = in, s.c.lineReader(in, s.end)
		}
		s.names = s.names[1:]
	}
	return !s.c.stopped
}

func sed(c *command) {
	var sources []string
	for _, o := range c.options {
		switch o.name {
		case "e":
			sources = append(sources, o.value)
		case "f":
			text, ok := c.readFile(o.value)
			sources, c.stopped = append(sources, text), c.stopped || !ok
		}
	}
	if sources == nil && c.needs(1, -1) {
		sources, c.operands = c.operands[:1], c.operands[1:]
	}
	e := &editor{command: c, script: c.parseSed(strings.Join(sources, "\n")), out: c, end: "\n"}
	if c.has("z") {
		e.end = "\x00"
	}
	if !c.has("i", "s") {
		e.edit(inputs(c.operands))
		return
	}
	c.needs(1, -1)
	for _, name := range c.operands {
		switch {
		case e.quit || c.stopped:
		case c.has("i"):
			e.editInPlace(name)
		default:
			e.edit([]string{name})
		}
	}
}

func (e *editor) editInPlace(name string) {
	if _, err := e.stat(name, true); err != nil {
		e.failToOpen(name, err)
		return
	}
	result, earlier := &text{c: e.command}, e.status
	e.out, e.owed, e.status = result, false, 0
	e.edit([]string{name})
	if suffix := e.value("i", ""); suffix != "" && e.status == 0 {
		if info, err := e.stat(name, true); err == nil {
			copier{command: e.command, preserve: true}.copyFile(name, name+suffix, info, false)
		}
	}
	if e.status == 0 || e.quit && !e.stopped {
		if e.cannot("edit", name, e.replace(name, result.String())) {
			e.exit(pick(e.command, 1, 4))
		}
	}
	result.done()
	e.status = max(e.status, earlier)
}

func (e *editor) emit(text string) {
	if e.owed {
		text = e.end + text
	}
	e.owed = false
	_, _ = io.WriteString(e.out, text) // the standard output reports its own failure, and a text has none
}

func (e *editor) emitSpace() {
	if e.ended {
		e.emit(e.space + e.end)
	} else {
		e.emit(e.space)
		e.owed = true
	}
}

// read takes the next line, after what waits to be appended to this one.
func (e *editor) read() (line string, ok bool) {
	e.flush()
	if !e.in.more() {
		return "", false
	}
	line, e.ended, ok = e.in.lines.next()
	e.line++
	return line, ok
}

func (e *editor) flush() {
	for _, command := range e.appended {
		if command.letter == 'a' {
			e.emit(command.text)
		} else if in, err := e.open(command.text); err == nil { // a file that can't be read adds nothing
			e.emitFile(in)
		}
	}
	e.Hold(-itemBytes * len(e.appended))
	e.appended = nil
}

func (e *editor) emitFile(in io.ReadCloser) {
	defer in.Close()
	for chunk := range e.chunks(in) {
		e.emit(string(chunk))
	}
}

func (e *editor) edit(names []string) {
	e.in, e.line = &lineStream{c: e.command, names: names, end: e.end[0]}, 0
	defer e.in.close()
	for !e.quit {
		var ok bool
		e.space, ok = e.read()
		if !ok {
			return
		}
		e.replaced = false
		if e.cycle() && !e.has("n") {
			e.emitSpace()
		}
	}
	e.flush()
}

// cycle runs the script on the pattern space, and reports whether that is to be printed.
func (e *editor) cycle() (prints bool) {
	for at := 0; at < len(e.script) && !e.stopped; at++ {
		size := len(e.space) + len(e.hold)
		e.Work(1 + size/1024)
		if size > e.held {
			e.Hold(3 * (size - e.held))
			e.held = size
		}
		command := e.script[at]
		if e.selects(command) == command.negated {
			if command.letter == '{' {
				at = command.jump
			}
			continue
		}
		switch command.letter {
		case 'b', 't', 'T':
			if command.letter == 'b' || e.replaced == (command.letter == 't') {
				at = command.jump - 1
			}
			e.replaced = e.replaced && command.letter == 'b'
		case 'c':
			if command.began == 0 || command.negated {
				e.emit(command.text)
			}
			return false
		case 'd':
			return false
		case 'D':
			_, rest, found := strings.Cut(e.space, "\n")
			if !found {
				return false
			}
			e.flush()
			e.space, at = rest, -1
		case 'n', 'N':
			if !e.in.more() {
				return true
			}
			e.readOn(command.letter == 'N')
		case 'q', 'Q':
			e.quit = true
			e.exit(max(command.number, e.status))
			return command.letter == 'q'
		default:
			e.apply(command)
		}
	}
	return true
}

func (e *editor) readOn(joins bool) {
	before := e.space + "\n"
	if !joins {
		before = ""
		if !e.has("n") {
			e.emitSpace()
		}
	}
	line, _ := e.read()
	e.space = before + line
}

// apply runs a command after which the script goes on.
func (e *editor) apply(command *sedCommand) {
	switch command.letter {
	case '=':
		e.emit(strconv.Itoa(e.line) + "\n")
	case 'a', 'r':
		e.Hold(itemBytes)
		e.appended = append(e.appended, command)
	case 'i':
		e.emit(command.text)
	case 'g':
		e.space = e.hold
	case 'G':
		e.space += "\n" + e.hold
	case 'h':
		e.hold = e.space
	case 'H':
		e.hold += "\n" + e.space
	case 'p':
		e.emitSpace()
	case 'P':
		first, _, _ := strings.Cut(e.space, "\n")
		e.emit(first + "\n")
	case 's':
		if e.substitute(command) && command.printing {
			e.emitSpace()
		}
	case 'x':
		e.space, e.hold = e.hold, e.space
	case 'y':
		from, to := []rune(command.sources), []rune(command.text)
		e.Work(len(e.space) * len(from) / 1024)
		e.space = strings.Map(func(char rune) rune {
			if at := slices.Index(from, char); at >= 0 {
				return to[at]
			}
			return char
		}, e.space)
	case 'z':
		e.space = ""
	}
}

// use returns a pattern, or for nil the one that was used last.
func (e *editor) use(re *pattern) *pattern {
	if re != nil {
		e.lastPattern = re
	} else if e.lastPattern == nil {
		e.fatalf("no previous regular expression")
	}
	return e.lastPattern
}

func (e *editor) matches(a sedAddress) bool {
	switch {
	case a.kind == '$':
		return !e.in.more()
	case a.kind == '/':
		return e.use(a.re) != nil && e.lastPattern.matches(e.space)
	case a.step > 0:
		return e.line >= a.line && (e.line-a.line)%a.step == 0
	}
	return a.kind == 0 || e.line == a.line
}

func (e *editor) selects(command *sedCommand) bool {
	from, to := command.from, command.to
	if to.kind == 0 {
		return e.matches(from)
	}
	if e.line == 1 && from.kind == 'n' && from.line == 0 && from.step == 0 && !command.ended {
		command.began = -1 // so that its end may be the first line
	}
	first := command.began == 0
	if first {
		if !e.matches(from) {
			return false
		}
		command.began = e.line
	}
	var ends bool
	switch to.kind {
	case 'n':
		ends = e.line >= to.line
	case '+':
		ends = e.line-command.began >= to.line
	default:
		ends = (!first || to.kind == '$') && e.matches(to)
	}
	if ends {
		command.began, command.ended = 0, !e.has("i", "s")
	}
	return true
}

func (e *editor) substitute(command *sedCommand) (replaced bool) {
	re := e.use(command.re)
	if re == nil {
		return false
	}
	out, count, copied := text{c: e.command}, 0, 0
	for bounds := range re.all(e.space) {
		count++
		if count < command.number {
			continue
		}
		out.add(e.space[copied:bounds[0]])
		e.Work(len(command.text) / 64)
		for i := 0; i < len(command.text); i++ {
			piece, group := command.text[i:i+1], -1
			if piece == "&" {
				group = 0
			} else if piece == `\` && i+1 < len(command.text) {
				i++
				piece, group = string([]byte{sedEscape(command.text[i])}), strings.IndexByte("0123456789", command.text[i])
			}
			if group < 0 {
				out.add(piece)
			} else if 2*group < len(bounds) && bounds[2*group] >= 0 {
				out.add(e.space[bounds[2*group]:bounds[2*group+1]])
			}
		}
		copied, replaced = bounds[1], true
		if !command.global {
			break
		}
	}
	if replaced {
		out.add(e.space[copied:])
		e.space, e.replaced = out.done(), true
	}
	return replaced
}
