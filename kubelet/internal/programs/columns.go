package programs

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
)

// This file has the programs that work on the characters and fields of lines.

// ranges reads a list such as 1,3-5,7-.
func (c *command) ranges(list string) (has func(n int) bool) {
	var ranges [][2]int
	c.Hold(32 * strings.Count(list, ","))
	for item := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, err := strconv.Atoi(cmp.Or(from, "1"))
		last, lastErr := strconv.Atoi(cmp.Or(to, strconv.Itoa(math.MaxInt)))
		if err != nil || lastErr != nil || first < 1 || last < first || from+to == "" {
			c.fatalf("invalid range '%s'", item)
		}
		ranges = append(ranges, [2]int{first, last})
	}
	inverse := c.has("complement")
	return func(n int) bool {
		if n%16 == 0 {
			c.Work(1 + len(ranges)/16)
		}
		return slices.ContainsFunc(ranges, func(r [2]int) bool { return r[0] <= n && n <= r[1] }) != inverse
	}
}

func cut(c *command) {
	unit, separator := c.last("b", "c", "f"), cmp.Or(c.value("d", "\t"), "\x00")
	if unit == "" {
		c.fatalf("expected a list of bytes, characters, or fields")
	} else if len(separator) > 1 && c.gnu {
		c.fatalf("the delimiter must be a single character")
	}
	wanted, separator := c.ranges(c.value(unit, "")), separator[:1]
	between := c.value("output-delimiter", separator)
	for line := range c.allLines(c.operands) {
		out := text{c: c}
		switch {
		case unit != "f":
			for i := range len(line) {
				if wanted(i + 1) {
					out.add(line[i : i+1])
				}
			}
		case strings.Contains(line, separator):
			number, before := 0, ""
			for field := range strings.SplitSeq(line, separator) {
				number++
				if wanted(number) {
					out.add(before, field)
					before = between
				}
			}
		case c.has("s"):
			continue
		default:
			out.add(line)
		}
		c.println(out.done())
	}
}

func paste(c *command) {
	separators := cmp.Or(unescape(c.value("d", "\t")), "\x00")
	separator := func(i int) string { return strings.Trim(separators[i%len(separators):][:1], "\x00") }
	if c.has("s") {
		for _, in := range c.opened(inputs(c.operands)) {
			count, before := 0, ""
			for line := range c.lines(in) {
				c.print(before + line)
				count, before = count+1, separator(count)
			}
			c.print("\n")
		}
		return
	}
	var readers []*lineReader
	standard := c.lineReader(c.Stdin, '\n')
	for _, name := range inputs(c.operands) {
		if name == "-" {
			readers = append(readers, standard)
			continue
		}
		in, err := c.open(name)
		if c.failOn(name, err) {
			return
		}
		defer in.Close()
		c.Hold(4096)
		readers = append(readers, c.lineReader(in, '\n'))
	}
	for !c.stopped {
		out, more := text{c: c}, false
		for i, reader := range readers {
			if i > 0 {
				out.add(separator(i - 1))
			}
			line, _, ok := reader.next()
			out.add(line)
			more = more || ok
		}
		if !more {
			return
		}
		c.println(out.done())
	}
}

// characterClass returns a class as tr writes it, without its brackets.
func characterClass(name string) string {
	switch name {
	case "alnum":
		return "0-9A-Za-z"
	case "alpha":
		return "A-Za-z"
	case "blank":
		return "\t "
	case "cntrl":
		return "\x00-\x1f\x7f"
	case "digit":
		return "0-9"
	case "graph":
		return "!-~"
	case "lower":
		return "a-z"
	case "print":
		return " -~"
	case "punct":
		return "!-/:-@[-`{-~"
	case "space":
		return "\t-\r "
	case "upper":
		return "A-Z"
	case "xdigit":
		return "0-9A-Fa-f"
	}
	return ""
}

// characters returns what one of tr's sets stands for.
func (c *command) characters(set string) (chars []byte) {
	if len(set) > 4096 {
		c.lack("a set of over 4096 characters")
		return nil
	}
	for set != "" {
		if name, rest, ok := strings.Cut(set, ":]"); ok && strings.HasPrefix(name, "[:") && characterClass(name[2:]) != "" {
			chars, set = append(chars, c.characters(characterClass(name[2:]))...), rest
			continue
		}
		if len(set) > 3 && set[0] == '[' && (set[1] == '=' || set[2] == '*') && strings.Contains(set, "]") {
			c.lack("%s in a set of tr", set)
		}
		first, length := trCharacter(set)
		last := first
		set = set[length:]
		if len(set) > 1 && set[0] == '-' {
			last, length = trCharacter(set[1:])
			set = set[1+length:]
		}
		if last < first && c.gnu {
			c.fatalf("range-endpoints of '%c-%c' are in reverse collating sequence order", first, last)
		}
		for char := int(first); char <= int(last); char++ {
			chars = append(chars, byte(char))
		}
	}
	c.Work(len(chars) / 16)
	return chars
}

func trCharacter(set string) (char byte, length int) {
	char, length = escapeAt(set)
	if char == '\\' && length == 1 && len(set) > 1 {
		return set[1], 2
	}
	return char, length
}

func tr(c *command) {
	if !c.needs(1, 2) || !c.has("d", "s") && !c.needs(2, 2) {
		return
	}
	from, to := c.characters(c.operands[0]), c.characters(strings.Join(c.operands[1:], ""))
	if c.has("c") {
		var others []byte
		for char := range 256 {
			if bytes.IndexByte(from, byte(char)) < 0 {
				others = append(others, byte(char))
			}
		}
		from = others
	}
	var becomes [256]byte
	var deleted, squeezed [256]bool
	for char := range becomes {
		becomes[char] = byte(char)
	}
	deletes, squeezes := c.has("d"), c.has("s")
	if len(to) == 0 && len(c.operands) == 2 && !deletes {
		c.fatalf("STRING2 cannot be empty")
	}
	for i, char := range from {
		deleted[char], squeezed[char] = deletes, squeezes && len(c.operands) == 1
		if len(to) > 0 && !deletes {
			becomes[char] = to[min(i, len(to)-1)]
		}
	}
	for _, char := range to {
		squeezed[char] = squeezes
	}
	previous := -1
	for chunk := range c.chunks(c.Stdin) {
		out := chunk[:0]
		for _, char := range chunk {
			if result := becomes[char]; !deleted[char] && (!squeezed[result] || int(result) != previous) {
				out, previous = append(out, result), int(result)
			}
		}
		c.print(string(out))
	}
}
