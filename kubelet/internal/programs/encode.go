package programs

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"strconv"
	"strings"
)

// This file has the programs that write bytes in another form.

func base64Program(c *command) {
	width := int(c.count("w", 76))
	c.needs(0, 1)
	for _, in := range c.opened(inputs(c.operands)) {
		if c.has("d") {
			c.decodeBase64(in)
			continue
		}
		lines := &wrapper{c: c, width: width}
		encoder := base64.NewEncoder(base64.StdEncoding, lines)
		_ = c.copy(encoder, in) // the wrapper reports its own failure
		encoder.Close()
		if lines.column > 0 && width > 0 {
			c.print("\n")
		}
	}
}

// A wrapper prints lines of a width, or one line if that is 0.
type wrapper struct {
	c             *command
	width, column int
}

func (w *wrapper) Write(data []byte) (int, error) {
	var out []byte
	for _, char := range data {
		out = append(out, char)
		w.column++
		if w.column == w.width {
			out, w.column = append(out, '\n'), 0
		}
	}
	w.c.print(string(out))
	return len(data), nil
}

func (c *command) decodeBase64(in io.Reader) {
	lenient := !c.gnu || c.has("i")
	var group []byte
	for chunk := range c.chunks(in) {
		c.Work(len(chunk) / 64)
		var out []byte
		var err error
		for _, char := range chunk {
			valid := char != '_' && isNameByte(char) || char == '+' || char == '/' || char == '='
			if char == '\n' || !valid && lenient {
				continue
			}
			if !valid {
				c.print(string(out))
				c.endBase64(append(group, '='))
				return
			}
			group = append(group, char)
			if len(group) == 4 {
				out, err = base64.StdEncoding.AppendDecode(out, group)
				group = group[:0]
			}
			if err != nil {
				break
			}
		}
		c.print(string(out))
		if err != nil {
			c.fatalf("invalid input")
		}
	}
	c.endBase64(group)
}

// endBase64 reports a last group that is not whole.
func (c *command) endBase64(group []byte) {
	if len(group) > 0 {
		out, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(string(group), "=")) // it is invalid either way
		c.print(pick(c, "", string(out)))
		c.fatalf("%s", pick(c, "truncated input", "invalid input"))
	}
}

func checksum(newHash func() hash.Hash) func(*command) {
	return func(c *command) {
		sum := func(in io.Reader) string {
			h := newHash()
			_ = c.copy(h, in) // a hash takes all
			return hex.EncodeToString(h.Sum(nil))
		}
		if c.has("c") {
			c.checkSums(sum)
			return
		}
		mark := " "
		if c.gnu && c.last("b", "t") == "b" {
			mark = "*"
		}
		for name, in := range c.opened(inputs(c.operands)) {
			c.println(sum(in) + " " + mark + name)
		}
	}
}

func (c *command) checkSums(sum func(io.Reader) string) {
	checked, failed := 0, 0
	for line := range c.allLines(c.operands) {
		want, name, ok := strings.Cut(line, " ")
		if !ok {
			continue
		}
		if len(name) > 1 && (name[0] == ' ' || name[0] == '*') {
			name = name[1:]
		}
		verdict := "FAILED"
		for _, in := range c.opened([]string{name}) {
			if strings.EqualFold(sum(in), want) {
				verdict = "OK"
			}
		}
		checked++
		if verdict != "OK" {
			failed++
		}
		if !c.has("s") && (verdict != "OK" || !c.has("quiet")) {
			c.println(name + ": " + verdict)
		}
	}
	switch {
	case checked == 0:
		c.failf("no checksum lines found")
	case failed == 0:
	case c.has("s"):
		c.exit(1)
	case !c.gnu:
		c.failf("WARNING: %d of %d computed checksums did NOT match", failed, checked)
	default:
		c.failf("WARNING: %d computed checksum%s did NOT match", failed, "s"[:min(failed-1, 1)])
	}
}

func od(c *command) {
	kind := c.value("t", map[string]string{"": "o2", "c": "c", "x": "x2"}[c.last("c", "x")])
	size, cell := odCell(kind)
	address, known := map[string]string{"o": "%07o", "d": "%07d", "x": "%06x", "n": ""}[c.value("A", "o")]
	if cell == nil || !known || len(c.operands) > 1 || len(c.values("t")) > 1 {
		c.lack("this form of od")
	}
	for _, in := range c.opened(inputs(c.operands)) {
		in = io.LimitReader(in, c.count("N", 1<<62))
		offset, previous, starred := 0, "", false
		for !c.stopped {
			var row [16]byte
			n, _ := io.ReadFull(in, row[:]) // a short row is the last
			c.Work(4)
			line := ""
			for at := 0; at < n; at += size {
				var word [8]byte
				copy(word[:], row[at:at+size])
				line += cell(binary.LittleEndian.Uint64(word[:]))
			}
			switch {
			case n > 0 && line == previous && !c.has("v"):
				if !starred {
					c.println("*")
				}
				starred = true
			case address != "":
				c.println(fmt.Sprintf(address, offset) + line)
				starred = false
			case n > 0:
				c.println(line)
				starred = false
			}
			if n == 0 {
				break
			}
			offset, previous = offset+n, line
		}
	}
}

// odCell returns how many bytes a type takes, and how it shows them.
func odCell(kind string) (size int, cell func(uint64) string) {
	if kind == "c" {
		return 1, func(char uint64) string {
			if at := strings.IndexByte("\x00\a\b\f\n\r\t\v", byte(char)); at >= 0 {
				return `  \` + "0abfnrtv"[at:at+1]
			}
			if char < ' ' || char > '~' {
				return fmt.Sprintf(" %03o", char)
			}
			return fmt.Sprintf("%4c", char)
		}
	}
	if len(kind) == 1 {
		kind += "4"
	}
	if len(kind) != 2 || !strings.Contains("1248", kind[1:]) {
		return 0, nil
	}
	size = int(kind[1] - '0')
	largest := uint64(1)<<(8*size) - 1
	switch kind[0] {
	case 'x':
		return size, func(n uint64) string { return fmt.Sprintf(" %0*x", 2*size, n) }
	case 'o':
		return size, func(n uint64) string { return fmt.Sprintf(" %0*o", len(strconv.FormatUint(largest, 8)), n) }
	case 'u':
		return size, func(n uint64) string { return fmt.Sprintf(" %*d", len(strconv.FormatUint(largest, 10)), n) }
	case 'd':
		return size, func(n uint64) string {
			return fmt.Sprintf(" %*d", 1+len(strconv.FormatUint(largest/2, 10)), int64(n<<(64-8*size))>>(64-8*size))
		}
	}
	return 0, nil
}
