package programs

import (
	"bytes"
	"io"
	"strings"

	"github.com/miniplane/miniplane/kubelet/internal/kernel"
	"github.com/miniplane/miniplane/kubelet/internal/vfs"
)

// An extent is so many lines or bytes, with the sign that it was given.
type extent struct {
	count int64
	bytes bool
	sign  string
}

func (c *command) extent() (e extent) {
	e.bytes = c.last("n", "c") == "c"
	text := c.value(c.last("n", "c"), "10")
	number := strings.TrimLeft(text, "+-")
	e.sign, e.count = text[:len(text)-len(number)], c.number(number)
	return e
}

// take counts off the start of a chunk, and returns its length.
func (e *extent) take(chunk []byte) (length int) {
	if e.bytes {
		length = int(min(e.count, int64(len(chunk))))
		e.count -= int64(length)
		return length
	}
	for ; e.count > 0; e.count-- {
		end := bytes.IndexByte(chunk[length:], '\n')
		if end < 0 {
			return len(chunk)
		}
		length += end + 1
	}
	return length
}

// lastStart returns where the extent starts if it is counted from a text's end.
func (e extent) lastStart(text []byte) int {
	if e.bytes {
		return int(max(int64(len(text))-e.count, 0))
	}
	start := len(text)
	for n := e.count; n > 0 && start > 0; n-- {
		start = bytes.LastIndexByte(text[:start-1], '\n') + 1
	}
	return start
}

// splitEnd gives all of a stream but its end to early, and returns the end.
func (c *command) splitEnd(in io.Reader, e extent, early func([]byte)) []byte {
	var kept []byte
	trim := func() {
		start := e.lastStart(kept)
		early(kept[:start])
		c.Hold(-2 * start)
		kept = append(kept[:0], kept[start:]...)
	}
	next := chunkBytes
	for chunk := range c.chunks(in) {
		c.Hold(2 * len(chunk))
		kept = append(kept, chunk...)
		if len(kept) > next {
			trim()
			next = 2*len(kept) + chunkBytes
		}
	}
	trim()
	c.Hold(-2 * len(kept))
	return kept
}

// headings prints a file's name when the output turns to it, if there are several.
type headings struct {
	c *command
	// shown is the file that was named last, by its place among the operands, from 1.
	shown int
}

func (h *headings) turnTo(place int, name string) {
	c := h.c
	if wanted := c.last("q", "v"); wanted == "q" || wanted == "" && len(c.operands) < 2 || h.shown == place {
		return
	}
	if h.shown != 0 {
		c.print("\n")
	}
	h.shown = place
	if name == "-" {
		name = "standard input"
	}
	c.printf("==> %s <==\n", name)
}

func head(c *command) {
	wanted, h := c.extent(), headings{c: c}
	for name, in := range c.opened(inputs(c.operands)) {
		h.turnTo(h.shown+1, name)
		e := wanted
		switch {
		case e.sign == "-":
			c.splitEnd(in, e, func(early []byte) { c.print(string(early)) })
			continue
		case e.count == 0:
			continue
		case e.bytes:
			in = io.LimitReader(in, e.count)
		}
		for chunk := range c.chunks(in) {
			c.print(string(chunk[:e.take(chunk)]))
			if e.count == 0 {
				break
			}
		}
	}
}

// A followed file is open while it exists.
type followed struct {
	place int
	name  string
	in    io.ReadCloser
	info  *vfs.Info
}

func tail(c *command) {
	if len(c.operands) > 0 && len(c.operands[0]) > 1 && c.operands[0][0] == '+' && isDigits(c.operands[0][1:]) {
		c.options, c.operands = append(c.options, option{"n", c.operands[0]}), c.operands[1:]
	}
	wanted, h := c.extent(), headings{c: c}
	byName := c.has("F", "retry") || c.value("follow", "") == "name"
	follows := c.has("f", "F", "follow")
	var files []*followed
	defer func() {
		for _, f := range files {
			if f.in != nil {
				f.in.Close()
			}
		}
	}()
	endless := false
	for i, name := range inputs(c.operands) {
		in, err := c.open(name)
		if err != nil {
			c.failToOpen(name, err)
			if byName {
				files = append(files, &followed{place: i + 1, name: name})
			}
			continue
		}
		f := &followed{place: i + 1, name: name, in: in}
		files = append(files, f)
		if byName {
			f.info, _ = c.peek(name, true) // it is open, and if it has gone it differs from any
		}
		h.turnTo(f.place, name)
		c.showEnd(in, wanted)
		if _, isFile := in.(io.Seeker); !isFile || !follows {
			endless = endless || name != "-"
			files = files[:len(files)-1]
			in.Close()
		}
	}
	switch {
	case !c.gnu && h.shown == 0 && len(c.operands) == 1 && c.status != 0 && !byName:
		c.failf("no files")
	case !follows || c.stopped:
	case len(files) > 0:
		c.follow(files, byName, &h)
	case endless:
		c.Sleep(kernel.Forever) // a device, as a rule /dev/null
	case c.status != 0:
		c.failf("%s", pick(c, "no files", "no files remaining"))
	}
}

func (c *command) showEnd(in io.Reader, e extent) {
	if e.sign != "+" {
		c.print(string(c.splitEnd(in, e, func([]byte) {})))
		return
	}
	e.count = max(e.count-1, 0)
	for chunk := range c.chunks(in) {
		c.print(string(chunk[e.take(chunk):]))
	}
}

// follow waits for changes, so that a quiet file costs no timer.
func (c *command) follow(files []*followed, byName bool, h *headings) {
	var woken kernel.Cond
	cancel, changed := func() {}, true
	defer func() { cancel() }()
	for !c.stopped {
		if !changed {
			c.Wait(&woken, kernel.Forever)
			continue
		}
		changed = false
		cancel = c.files().Watch(func() {
			c.Kernel().Post(func() {
				changed = true
				woken.Wake()
			})
		})
		for _, f := range files {
			c.showNew(f, h)
			if byName && c.reopen(f) {
				c.showNew(f, h)
			}
		}
	}
}

func (c *command) showNew(f *followed, h *headings) {
	file, ok := f.in.(io.Seeker)
	if !ok {
		return
	}
	at, _ := file.Seek(0, io.SeekCurrent) // on a file that is open it can't fail
	if size, _ := file.Seek(0, io.SeekEnd); size < at {
		at = 0
		if c.gnu {
			c.warnf("%s: file truncated", f.name)
		}
	}
	_, _ = file.Seek(at, io.SeekStart)
	for chunk := range c.chunks(f.in) {
		h.turnTo(f.place, f.name)
		c.print(string(chunk))
	}
}

// reopen reports whether the name has come to mean another file.
func (c *command) reopen(f *followed) bool {
	info, err := c.peek(f.name, true)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	if f.in != nil && info.Same(f.info) {
		return false
	}
	in, err := c.open(f.name)
	if err != nil {
		return false
	}
	event := "appeared"
	if f.in != nil {
		event = "been replaced"
		f.in.Close()
	}
	f.in, f.info = in, info
	c.warnf(pick(c, "%s has %s; following end of new file", "'%s' has %s;  following new file"), f.name, event)
	return true
}
