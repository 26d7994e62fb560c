package programs

import (
	"bufio"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

func cmpProgram(c *command) {
	c.failure = 2
	if len(c.operands) == 1 {
		c.operands = append(c.operands, "-")
	}
	if !c.needs(2, 2) {
		return
	}
	var files [2]*bufio.Reader
	for i, name := range c.operands {
		in, err := c.open(name)
		if err != nil && c.has("s") || c.failOn(name, err) {
			c.exit(2)
			return
		}
		defer in.Close()
		files[i] = bufio.NewReader(meteredReader{c, in})
	}
	for at, line := 1, 1; ; at++ {
		a, errA := files[0].ReadByte()
		b, errB := files[1].ReadByte()
		switch {
		case errA != nil && errB != nil:
			return
		case errA == nil && errB == nil && a == b:
			if a == '\n' {
				line++
			}
			continue
		case c.has("s"):
		case errA != nil:
			c.warnf("EOF on %s", c.operands[0])
		case errB != nil:
			c.warnf("EOF on %s", c.operands[1])
		default:
			c.printf("%s %s differ: char %d, line %d\n", c.operands[0], c.operands[1], at, line)
		}
		c.exit(1)
		return
	}
}

// A change replaces the lines a[fromA:toA] with b[fromB:toB].
type change struct{ fromA, toA, fromB, toB int }

// maxDiffCells bounds the product of the numbers of lines between the first difference and the last.
const maxDiffCells = 4 << 20

func diff(c *command) {
	c.failure = 2
	if !c.needs(2, 2) {
		return
	}
	var texts [2]string
	for i, name := range c.operands {
		_, err := c.peek(name, true)
		switch {
		case c.isFolder(name):
			c.lack("diff of folders")
		case missing(err) && c.has("N"):
		case err != nil && name != "-" && !c.gnu:
			c.cannot("stat", name, c.checkLack(name, err))
		default:
			texts[i], _ = c.readFile(name)
		}
	}
	first, second := c.operands[0], c.operands[1]
	switch {
	case c.status != 0:
		return
	case texts[0] == texts[1]:
		if c.has("s") {
			c.printf("Files %s and %s are identical\n", first, second)
		}
		return
	case c.has("q"):
		c.printf("Files %s and %s differ\n", first, second)
	case !c.has("a") && (strings.Contains(texts[0], "\x00") || strings.Contains(texts[1], "\x00")):
		c.printf("%s %s and %s differ\n", pick(c, "Files", "Binary files"), first, second)
	default:
		c.Hold(itemBytes * (strings.Count(texts[0], "\n") + strings.Count(texts[1], "\n")))
		a, b := slices.Collect(strings.Lines(texts[0])), slices.Collect(strings.Lines(texts[1]))
		if changes := c.changes(a, b); c.gnu && !c.has("u", "U") {
			c.showChanges(a, b, changes)
		} else {
			c.printf("--- %s\n+++ %s\n", first, second)
			c.showUnified(a, b, changes, int(min(c.count("U", 3), 1<<30)))
		}
	}
	c.exit(1)
}

// changes finds what lies around the longest common subsequence.
func (c *command) changes(a, b []string) (changes []change) {
	start := 0
	for start < min(len(a), len(b)) && a[start] == b[start] {
		start++
	}
	for start < min(len(a), len(b)) && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	a, b = a[start:], b[start:]
	width := len(b) + 1
	if (len(a)+1)*width > maxDiffCells {
		c.lack("diff of so many lines")
		return nil
	}
	c.Hold(2 * (len(a) + 1) * width)
	common := make([]uint16, (len(a)+1)*width)
	for i := len(a) - 1; i >= 0; i-- {
		c.Work(1 + width*(16+len(a[i]))/4096)
		for j := len(b) - 1; j >= 0; j-- {
			common[i*width+j] = max(common[(i+1)*width+j], common[i*width+j+1])
			if a[i] == b[j] {
				common[i*width+j] = common[(i+1)*width+j+1] + 1
			}
		}
	}
	same := func(i, j int) bool { return i < len(a) && j < len(b) && a[i] == b[j] }
	for i, j := 0, 0; i < len(a) || j < len(b); {
		if same(i, j) {
			i, j = i+1, j+1
			continue
		}
		next := change{fromA: start + i, fromB: start + j}
		for (i < len(a) || j < len(b)) && !same(i, j) {
			if j == len(b) || i < len(a) && common[(i+1)*width+j] >= common[i*width+j+1] {
				i++
			} else {
				j++
			}
		}
		next.toA, next.toB = start+i, start+j
		changes = append(changes, next)
	}
	return changes
}

func (c *command) showMarked(mark string, lines []string) {
	for _, line := range lines {
		if !strings.HasSuffix(line, "\n") {
			line += "\n\\ No newline at end of file\n"
		}
		c.print(mark + line)
	}
}

func (c *command) showChanges(a, b []string, changes []change) {
	span := func(from, to int) string {
		if to-from < 2 {
			return strconv.Itoa(to)
		}
		return fmt.Sprint(from+1, ",", to)
	}
	for _, ch := range changes {
		letter := "c"
		if ch.fromA == ch.toA {
			letter = "a"
		} else if ch.fromB == ch.toB {
			letter = "d"
		}
		c.println(span(ch.fromA, ch.toA) + letter + span(ch.fromB, ch.toB))
		c.showMarked("< ", a[ch.fromA:ch.toA])
		if letter == "c" {
			c.println("---")
		}
		c.showMarked("> ", b[ch.fromB:ch.toB])
	}
}

func (c *command) showUnified(a, b []string, changes []change, context int) {
	span := func(from, to int) string {
		if to-from == 1 {
			return strconv.Itoa(to)
		}
		return fmt.Sprint(min(from+1, to), ",", to-from)
	}
	for len(changes) > 0 {
		count := 1
		for count < len(changes) && changes[count].fromA-changes[count-1].toA <= 2*context {
			count++
		}
		first, last := changes[0], changes[count-1]
		before, after := min(context, first.fromA), min(context, len(a)-last.toA)
		c.printf("@@ -%s +%s @@\n", span(first.fromA-before, last.toA+after), span(first.fromB-before, last.toB+after))
		at := first.fromA - before
		for _, ch := range changes[:count] {
			c.showMarked(" ", a[at:ch.fromA])
			c.showMarked("-", a[ch.fromA:ch.toA])
			c.showMarked("+", b[ch.fromB:ch.toB])
			at = ch.toA
		}
		c.showMarked(" ", a[at:at+after])
		changes = changes[count:]
	}
}
