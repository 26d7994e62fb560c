package programs

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
)

// This file has the programs that order lines, or rely on their order.

// A sortKey is a part of a line, between fields and characters that count from 1. An end of 0 is open.
type sortKey struct {
	field, char, endField, endChar int
	flags                          string
}

const sortFlags = "nghVrfb"

func (c *command) sortKeys() (keys []sortKey) {
	usual := ""
	for _, flag := range strings.Split(sortFlags, "") {
		if c.has(flag) {
			usual += flag
		}
	}
	for _, text := range c.values("k") {
		var key sortKey
		position := func(text string) (field, char int) {
			numbers := strings.TrimRight(text, sortFlags)
			key.flags += text[len(numbers):]
			first, second, _ := strings.Cut(numbers, ".")
			field, err := strconv.Atoi(first)
			char, charErr := strconv.Atoi(cmp.Or(second, "0"))
			if err != nil || charErr != nil || field < 1 || char < 0 || char > math.MaxInt32 {
				c.lack("the key %s of sort", text)
			}
			return field, char
		}
		start, end, bounded := strings.Cut(text, ",")
		key.field, key.char = position(start)
		if bounded {
			key.endField, key.endChar = position(end)
		}
		key.flags = cmp.Or(key.flags, usual)
		keys = append(keys, key)
	}
	if keys == nil {
		keys = []sortKey{{field: 1, flags: usual}}
	}
	return keys
}

// fieldBounds returns where a field starts and ends. Without a separator it has the blanks before it.
func fieldBounds(line, separator string, field int) (start, end int) {
	for ; ; field-- {
		from, ends := start, separator
		if separator == "" {
			from, ends = len(line)-len(strings.TrimLeft(line[start:], " \t")), " \t"
		}
		end = len(line)
		if at := strings.IndexAny(line[from:], ends); at >= 0 {
			end = from + at
		}
		if field == 1 {
			return start, end
		}
		if end == len(line) {
			return end, end
		}
		start = end + min(len(separator), 1)
	}
}

func (k sortKey) of(line, separator string) string {
	start, _ := fieldBounds(line, separator, k.field)
	if strings.Contains(k.flags, "b") {
		start = len(line) - len(strings.TrimLeft(line[start:], " \t"))
	}
	start, end := min(start+max(k.char-1, 0), len(line)), len(line)
	if k.endField > 0 {
		var from int
		from, end = fieldBounds(line, separator, k.endField)
		if k.endChar > 0 {
			end = min(from+k.endChar, len(line))
		}
	}
	return line[start:max(start, end)]
}

func (k sortKey) compare(a, b string) (order int) {
	switch {
	case strings.ContainsAny(k.flags, "ngh"):
		order = cmp.Compare(k.number(a), k.number(b))
	case strings.Contains(k.flags, "V"):
		order = compareVersions(a, b)
	case strings.Contains(k.flags, "f"):
		order = cmp.Compare(strings.ToUpper(a), strings.ToUpper(b))
	default:
		order = cmp.Compare(a, b)
	}
	if strings.Contains(k.flags, "r") {
		return -order
	}
	return order
}

func (k sortKey) number(text string) float64 {
	n, rest := leadingNumber(text)
	if strings.Contains(k.flags, "h") && rest != "" {
		n *= math.Pow(1024, float64(strings.Index("KMGTPE", strings.ToUpper(rest[:1]))+1))
	}
	return n
}

// leadingNumber reads the decimal number that a text starts with, which is 0 if there is none.
func leadingNumber(text string) (n float64, rest string) {
	text = strings.TrimLeft(text, " \t\n")
	end := 0
	skip := func(chars string, most int) (count int) {
		for ; count < most && end < len(text) && strings.IndexByte(chars, text[end]) >= 0; count++ {
			end++
		}
		return count
	}
	skip("+-", 1)
	digits := skip("0123456789", len(text))
	skip(".", 1)
	if digits+skip("0123456789", len(text)) == 0 {
		return 0, text
	}
	mantissa := end
	if skip("eE", 1) == 1 {
		skip("+-", 1)
		if skip("0123456789", len(text)) == 0 {
			end = mantissa
		}
	}
	n, _ = strconv.ParseFloat(text[:end], 64) // what is too large is infinite
	return n, text[end:]
}

func compareVersions(a, b string) int {
	for a != "" && b != "" {
		restA, restB := strings.TrimLeft(a, "0123456789"), strings.TrimLeft(b, "0123456789")
		order := cmp.Compare(a[0], b[0])
		if restA == a || restB == b {
			restA, restB = a[1:], b[1:]
		} else {
			x, y := strings.TrimLeft(a[:len(a)-len(restA)], "0"), strings.TrimLeft(b[:len(b)-len(restB)], "0")
			order = cmp.Or(cmp.Compare(len(x), len(y)), cmp.Compare(x, y))
		}
		if order != 0 {
			return order
		}
		a, b = restA, restB
	}
	return cmp.Compare(a, b)
}

func sortProgram(c *command) {
	c.failure = 2
	keys, separator := c.sortKeys(), c.value("t", "")
	unique, settles, reverse := c.has("u"), !c.has("s", "u"), c.has("r")
	owed := 0
	compare := func(a, b string) int {
		owed += (32 + len(a) + len(b)) * len(keys)
		if owed > 4096 {
			c.Work(owed / 256)
			owed = 0
		}
		for _, key := range keys {
			if order := key.compare(key.of(a, separator), key.of(b, separator)); order != 0 {
				return order
			}
		}
		switch {
		case !settles:
			return 0
		case reverse:
			return cmp.Compare(b, a)
		}
		return cmp.Compare(a, b)
	}
	lines := c.collect(c.operands...)
	if c.status != 0 {
		return
	}
	if c.has("c") {
		if !slices.IsSortedFunc(lines, compare) {
			c.warnf("disorder")
			c.exit(1)
		}
		return
	}
	slices.SortStableFunc(lines, compare)
	if unique {
		lines = slices.CompactFunc(lines, func(a, b string) bool { return compare(a, b) == 0 })
	}
	c.printLines(c.value("o", "-"), lines)
}

// printLines writes to a file, or to the standard output for "-".
func (c *command) printLines(name string, lines []string) {
	var out io.Writer = c
	if name != "-" {
		file, err := c.create(name)
		if c.cannot("open", name, err) {
			return
		}
		defer file.Close()
		out = file
	}
	for _, line := range lines {
		if _, err := io.WriteString(out, line+"\n"); c.failOn(name, err) {
			return
		}
	}
}

func uniq(c *command) {
	if len(c.operands) > 1 {
		c.lack("uniq with a file for its output")
	}
	previous, count := "", 0
	flush := func() {
		switch {
		case count == 0 || count == 1 && c.has("d") || count > 1 && c.has("u"):
		case c.has("c"):
			c.printf("%7d %s\n", count, previous)
		default:
			c.println(previous)
		}
	}
	// Without these options a line need not wait for the next.
	prompt := !c.has("c", "d", "u")
	for line := range c.allLines(c.operands) {
		if count > 0 && (line == previous || c.has("i") && strings.EqualFold(line, previous)) {
			count++
			continue
		}
		if prompt {
			c.println(line)
		} else {
			flush()
		}
		previous, count = line, 1
	}
	if !prompt {
		flush()
	}
}

func comm(c *command) {
	if !c.needs(2, 2) {
		return
	}
	a, b := c.collect(c.operands[0]), c.collect(c.operands[1])
	show := func(column int, line string) {
		indent := ""
		for before := 1; before < column; before++ {
			if !c.has(strconv.Itoa(before)) {
				indent += "\t"
			}
		}
		if !c.has(strconv.Itoa(column)) {
			c.println(indent + line)
		}
	}
	for len(a)+len(b) > 0 && c.status == 0 {
		switch {
		case len(b) == 0 || len(a) > 0 && a[0] < b[0]:
			show(1, a[0])
			a = a[1:]
		case len(a) == 0 || b[0] < a[0]:
			show(2, b[0])
			b = b[1:]
		default:
			show(3, a[0])
			a, b = a[1:], b[1:]
		}
	}
}

func shuf(c *command) {
	var lines []string
	var first, size int64
	switch {
	case c.has("i"):
		from, to, _ := strings.Cut(c.value("i", ""), "-")
		first = c.number(from)
		size = c.number(to) - first + 1
	case c.has("e"):
		lines = c.operands
	default:
		lines = c.collect(c.operands...)
	}
	size += int64(len(lines))
	// Only the places that have been swapped are kept, so that a few of a wide range cost little.
	swapped := map[int64]int64{}
	at := func(i int64) int64 {
		if value, ok := swapped[i]; ok {
			return value
		}
		return i
	}
	for i, count := int64(0), min(size, c.count("n", size)); i < count && !c.stopped; i++ {
		c.Hold(itemBytes)
		other := i + c.Rand().Int64N(size-i)
		chosen := at(other)
		swapped[other] = at(i)
		if lines != nil {
			c.println(lines[chosen])
		} else {
			c.println(fmt.Sprint(first + chosen))
		}
	}
}
