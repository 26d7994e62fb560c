package programs

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"iter"
	"os"
	"strings"
)

const (
	chunkBytes = 32 << 10
	// itemBytes is what a string in a list or a map takes beside its text.
	itemBytes = 64
)

// open opens a file to read, or the standard input for "-".
func (c *command) open(name string) (io.ReadCloser, error) {
	if name == "-" {
		return io.NopCloser(c.Stdin), nil
	}
	return c.Open(name, os.O_RDONLY, 0)
}

// create opens a file to replace its contents.
func (c *command) create(name string) (io.ReadWriteCloser, error) {
	return c.Open(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666)
}

// opened yields each of the files that can be opened, and reports the others.
func (c *command) opened(names []string) iter.Seq2[string, io.Reader] {
	return func(yield func(string, io.Reader) bool) {
		for _, name := range names {
			if c.stopped || !c.withInput(name, func(in io.Reader) bool { return yield(name, in) }) {
				return
			}
		}
	}
}

func (c *command) withInput(name string, use func(io.Reader) bool) (goOn bool) {
	in, err := c.open(name)
	if err != nil {
		c.failToOpen(name, err)
		return true
	}
	defer in.Close()
	return use(in)
}

// failToOpen has each program's own words.
func (c *command) failToOpen(name string, err error) {
	switch program := c.name; {
	case c.gnu && (program == "head" || program == "tail"):
		c.failf("cannot open '%s' for reading: %s", name, reason(err))
	case c.gnu && program == "sed":
		c.failf("can't read %s: %s", name, reason(err))
		c.exit(2)
	case c.gnu && program == "sort":
		c.failf("cannot read: %s: %s", name, reason(err))
	case !c.gnu && (program == "cat" || program == "tail" || strings.HasSuffix(program, "sum")):
		c.cannot("open", name, err)
	default:
		c.failOn(name, err)
	}
}

// chunks yields a stream piece by piece. A piece lasts until the next.
func (c *command) chunks(in io.Reader) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		buffer := make([]byte, 512)
		for !c.stopped {
			n, err := in.Read(buffer)
			c.Work(1)
			if n > 0 && !yield(buffer[:n]) {
				return
			}
			if err != nil {
				c.readFailed(err)
				return
			}
			if n == len(buffer) && n < chunkBytes {
				buffer = make([]byte, 8*n)
			}
		}
	}
}

func (c *command) readFailed(err error) {
	if !errors.Is(err, io.EOF) {
		c.failf("read error: %s", reason(err))
	}
}

// copy returns the writer's error. It reports the reader's itself.
func (c *command) copy(to io.Writer, from io.Reader) error {
	for chunk := range c.chunks(from) {
		if _, err := to.Write(chunk); err != nil {
			return err
		}
	}
	return nil
}

// show copies a stream to the standard output.
func (c *command) show(from io.Reader) { _ = c.copy(c, from) } // Write reports its own failure

// readAll returns all of a stream, and holds the memory.
func (c *command) readAll(in io.Reader) string {
	var all strings.Builder
	for chunk := range c.chunks(in) {
		c.Hold(2 * len(chunk))
		all.Write(chunk)
	}
	return all.String()
}

// readFile is readAll for a file. It reports one that can't be opened.
func (c *command) readFile(name string) (text string, ok bool) {
	for _, in := range c.opened([]string{name}) {
		text, ok = c.readAll(in), true
	}
	return text, ok
}

// A lineReader reads lines of any length, and holds the memory of the longest.
type lineReader struct {
	c    *command
	in   *bufio.Reader
	end  byte
	held int
}

func (c *command) lineReader(in io.Reader, end byte) *lineReader {
	return &lineReader{c: c, in: bufio.NewReader(in), end: end}
}

// next returns a line without its end, and whether it had one.
func (r *lineReader) next() (line string, ended, ok bool) {
	var long []byte
	for !r.c.stopped {
		piece, err := r.in.ReadSlice(r.end)
		r.c.Work(1 + len(piece)/128)
		if errors.Is(err, bufio.ErrBufferFull) || long != nil {
			if size := 3 * (len(long) + len(piece)); size > r.held {
				r.c.Hold(size - r.held)
				r.held = size
			}
			long = append(long, piece...)
			piece = long
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		if err != nil {
			r.c.readFailed(err)
		}
		return string(bytes.TrimSuffix(piece, []byte{r.end})), err == nil, len(piece) > 0
	}
	return "", false, false
}

// more reports whether another line follows. It may block.
func (r *lineReader) more() bool {
	_, err := r.in.Peek(1)
	return err == nil
}

// lines yields each line, and its "\n" unless the last has none.
func (c *command) lines(in io.Reader) iter.Seq2[string, string] {
	return func(yield func(line, end string) bool) {
		r := c.lineReader(in, '\n')
		for {
			line, ended, ok := r.next()
			end := ""
			if ended {
				end = "\n"
			}
			if !ok || !yield(line, end) {
				c.Hold(-r.held)
				return
			}
		}
	}
}

// allLines yields the lines of the files, or of the standard input if there are none.
func (c *command) allLines(names []string) iter.Seq2[string, string] {
	return func(yield func(line, end string) bool) {
		for _, in := range c.opened(inputs(names)) {
			for line, end := range c.lines(in) {
				if !yield(line, end) {
					return
				}
			}
		}
	}
}

// collect is allLines as a list, whose memory it holds.
func (c *command) collect(names ...string) (lines []string) {
	for line := range c.allLines(names) {
		c.Hold(len(line) + itemBytes)
		lines = append(lines, line)
	}
	return lines
}

// A text is a string that grows, and holds its memory as it does.
type text struct {
	strings.Builder
	c    *command
	held int
}

func (t *text) add(pieces ...string) {
	for _, piece := range pieces {
		if size := t.Len() + len(piece); size > t.held+1024 {
			t.c.Hold(2 * (size - t.held))
			t.c.Work((size - t.held) / 256)
			t.held = size
		}
		t.WriteString(piece)
	}
}

// Write is add for a process that writes to the text.
func (t *text) Write(data []byte) (int, error) {
	t.add(string(data))
	return len(data), nil
}

// done returns the string, whose memory is the caller's to hold.
func (t *text) done() string {
	t.c.Hold(-2 * t.held)
	t.held = 0
	return t.String()
}
