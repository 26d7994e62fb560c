package programs

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

// This file has the programs that pass text on, or count it.

func cat(c *command) {
	if !c.has("n", "b", "A", "E", "T", "v", "e", "t") {
		for _, in := range c.opened(inputs(c.operands)) {
			c.show(in)
		}
		return
	}
	number := 0
	for line, end := range c.allLines(c.operands) {
		if c.has("b") && line != "" || c.has("n") && !c.has("b") {
			number++
			c.printf("%6d\t", number)
		}
		if c.has("A", "v", "e", "t") {
			line = visible(line)
		}
		if c.has("A", "T", "t") {
			line = strings.ReplaceAll(line, "\t", "^I")
		}
		if c.has("A", "E", "e") && end != "" {
			end = "$\n"
		}
		c.print(line + end)
	}
}

func visible(line string) string {
	var out []byte
	for _, char := range []byte(line) {
		if char >= 128 {
			out = append(out, "M-"...)
		}
		if low := char & 127; char != '\t' && (low < ' ' || low == 127) {
			out = append(out, '^', low^64)
		} else {
			out = append(out, low)
		}
	}
	return string(out)
}

func nl(c *command) {
	style, number := c.value("b", "t"), 0
	if style != "t" && style != "a" {
		c.lack("the style %s of nl", style)
	}
	for line := range c.allLines(c.operands) {
		if line == "" && style == "t" {
			c.println("       ")
			continue
		}
		number++
		c.printf("%6d\t%s\n", number, line)
	}
}

func tac(c *command) {
	for _, in := range c.opened(inputs(c.operands)) {
		for rest := c.readAll(in); rest != "" && !c.stopped; {
			start := strings.LastIndexByte(rest[:len(rest)-1], '\n') + 1
			c.print(rest[start:])
			rest = rest[:start]
		}
	}
}

func rev(c *command) {
	for line, end := range c.allLines(c.operands) {
		runes := []rune(line)
		slices.Reverse(runes)
		c.print(string(runes) + end)
	}
}

func fold(c *command) {
	width := int(c.count("w", 80))
	if width == 0 {
		c.fatalf("invalid number of columns: '0'")
	}
	for _, in := range c.opened(inputs(c.operands)) {
		column := 0
		for chunk := range c.chunks(in) {
			var out []byte
			for _, char := range chunk {
				step := 1
				if char == '\t' && !c.has("b") {
					step = 8 - column%8
				}
				if char == '\n' {
					column, step = 0, 0
				} else if column+step > width && column > 0 {
					out, column = append(out, '\n'), 0
				}
				out, column = append(out, char), column+step
			}
			c.print(string(out))
		}
	}
}

func dos2unix(c *command) {
	if len(c.operands) == 0 {
		for line, end := range c.lines(c.Stdin) {
			c.print(strings.TrimSuffix(line, "\r") + end)
		}
	}
	for _, name := range c.operands {
		if text, ok := c.readFile(name); ok {
			c.failOn(name, c.replace(name, strings.ReplaceAll(text, "\r\n", "\n")))
		}
	}
}

func tee(c *command) {
	flag := os.O_WRONLY | os.O_CREATE | os.O_TRUNC
	if c.has("a") {
		flag ^= os.O_TRUNC | os.O_APPEND
	}
	if c.has("i") {
		c.Handle(kernel.SIGINT, kernel.Ignore)
	}
	files := make([]io.Writer, len(c.operands))
	for i, name := range c.operands {
		if file, err := c.Open(name, flag, 0o666); !c.failOn(name, err) {
			defer file.Close()
			files[i] = file
		}
	}
	for chunk := range c.chunks(c.Stdin) {
		c.print(string(chunk))
		for i, file := range files {
			if file == nil {
				continue
			}
			if _, err := file.Write(chunk); c.failOn(c.operands[i], err) {
				files[i] = nil
			}
		}
	}
}

func yes(c *command) {
	line := "y\n"
	if len(c.operands) > 0 {
		line = strings.Join(c.operands, " ") + "\n"
	}
	block := strings.Repeat(line, max(4096/len(line), 1))
	for !c.stopped {
		c.Work(1)
		c.print(block)
	}
}

// A tally has wc's counts in the order of wcOptions.
type tally [5]int64

const wcOptions = "lwmcL"

func (c *command) tally(in io.Reader) (t tally) {
	var column int64
	inWord := false
	for chunk := range c.chunks(in) {
		c.Work(len(chunk) / 256)
		t[3] += int64(len(chunk))
		for _, char := range chunk {
			blank := char == ' ' || '\t' <= char && char <= '\r'
			if !blank && !inWord {
				t[1]++
			}
			inWord = !blank
			switch {
			case char == '\n':
				t[0]++
				column = 0
			case char == '\t':
				column += 8 - column%8
			case utf8.RuneStart(char):
				column++
			}
			if utf8.RuneStart(char) {
				t[2]++
			}
			t[4] = max(t[4], column)
		}
	}
	return t
}

func wc(c *command) {
	if len(c.options) == 0 {
		c.options = []option{{name: "l"}, {name: "w"}, {name: "c"}}
	}
	var shown []int
	for i := range len(wcOptions) {
		if c.has(wcOptions[i : i+1]) {
			shown = append(shown, i)
		}
	}
	width := c.wcWidth(len(shown))
	show := func(t tally, name string) {
		var words []string
		for _, i := range shown {
			words = append(words, fmt.Sprintf("%*d", width, t[i]))
		}
		if len(c.operands) > 0 {
			words = append(words, name)
		}
		c.println(strings.Join(words, " "))
	}
	var total tally
	for name, in := range c.opened(inputs(c.operands)) {
		t := c.tally(in)
		show(t, name)
		total = tally{total[0] + t[0], total[1] + t[1], total[2] + t[2], total[3] + t[3], max(total[4], t[4])}
	}
	if len(c.operands) > 1 {
		show(total, "total")
	}
}

func (c *command) wcWidth(counts int) int {
	switch {
	case counts == 1 && len(c.operands) <= 1:
		return 1
	case !c.gnu:
		return 9
	case len(c.operands) == 0:
		return 7
	}
	var bytes int64
	for _, name := range c.operands {
		if info, err := c.peek(name, true); err == nil {
			bytes += info.Size()
		}
	}
	return len(fmt.Sprint(bytes))
}
