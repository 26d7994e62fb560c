package programs

import (
	"io"
	"path"
	"strconv"
	"strings"

	"github.com/miniplane/miniplane/kubelet/internal/vfs"
)

type grepper struct {
	*command
	re                  *pattern
	named, found, done  bool
	before, after, most int64
	// printed says that a group of lines has been printed, from which the next is set apart.
	printed bool
}

func grep(c *command) {
	c.failure = 2
	g := &grepper{command: c, most: c.count("m", -1)}
	g.before, g.after = c.count("B", c.count("C", 0)), c.count("A", c.count("C", 0))
	g.re = g.pattern()
	if c.stopped {
		return
	}
	names, recursive := inputs(c.operands), c.has("r", "R")
	if recursive && len(c.operands) == 0 {
		names = []string{"."}
	}
	g.named = len(names) > 1 || recursive && c.isFolder(names[0])
	if naming := c.last("h", "H"); naming != "" {
		g.named = naming == "H"
	}
	included, excluded, excludedFolder := c.globs(c.values("include")), c.globs(c.values("exclude")), c.globs(c.values("exclude-dir"))
	below := walk{follow: c.has("R"), enter: func(name string, info *vfs.Info, depth int) bool {
		base := path.Base(name)
		if len(c.operands) == 0 {
			name = strings.TrimPrefix(name, "./")
		}
		if info.Mode().IsRegular() && !excluded(base) && (included(base) || !c.has("include")) {
			g.searchFile(name)
		}
		return !g.done && (depth == 0 || !excludedFolder(base))
	}}
	for _, name := range names {
		if recursive && name != "-" {
			if info, err := c.peek(name, true); err == nil {
				c.walk(below, name, info)
				continue
			}
		}
		g.searchFile(name)
	}
	if g.done {
		c.exit(0)
	} else if !g.found && c.status == 0 {
		c.exit(1)
	}
}

func (g *grepper) pattern() *pattern {
	sources := g.values("e")
	if !g.has("e", "f") && g.needs(1, -1) {
		sources, g.operands = g.operands[:1], g.operands[1:]
	}
	if g.has("f") {
		sources = append(sources, g.collect(g.values("f")...)...)
	}
	d := basic
	switch kind := g.last("E", "F", "G"); {
	case kind == "E" || g.name == "egrep":
		d = extended
	case kind == "F" || g.name == "fgrep":
		d = literal
	}
	if g.has("i") {
		d |= anyCase
	}
	choices := []string{`[^\x00-\x{10FFFF}]`} // without a pattern nothing matches
	all := strings.Join(sources, "\n")
	if len(all) > maxPatternBytes {
		g.lack("patterns of over %d bytes", maxPatternBytes)
	} else if len(sources) > 0 {
		choices = nil
		for source := range strings.SplitSeq(all, "\n") {
			choices = append(choices, g.translate(source, d))
		}
	}
	joined := strings.Join(choices, "|")
	if g.has("x") && g.compileGo(joined, all, d) != nil {
		joined = "^(?:" + joined + ")$"
	}
	return g.compileGo(joined, all, d)
}

// matchesIn returns the first match in a line, or with -o all of them.
func (g *grepper) matchesIn(line string) (found []string) {
	words, only := g.has("w"), g.has("o")
	for bounds := range g.re.all(line) {
		start, end := bounds[0], bounds[1]
		if words && (start > 0 && isNameByte(line[start-1]) || end < len(line) && isNameByte(line[end])) {
			continue
		}
		g.Hold(itemBytes)
		found = append(found, line[start:end])
		if !only {
			break
		}
	}
	g.Hold(-itemBytes * len(found))
	return found
}

func (g *grepper) searchFile(name string) {
	if g.done || g.stopped {
		return
	}
	in, err := g.open(name)
	if err != nil && g.has("s") {
		g.exit(2)
	}
	if err != nil && g.has("s") || g.failOn(name, err) {
		return
	}
	defer in.Close()
	if name == "-" {
		name = "(standard input)"
	}
	count := g.search(name, in)
	g.found = g.found || count > 0
	g.done = count > 0 && g.has("q")
	switch {
	case g.has("q"):
	case g.has("l", "L"):
		if count > 0 == (g.last("l", "L") == "l") {
			g.println(name)
		}
	case g.has("c") && g.named:
		g.printf("%s:%d\n", name, count)
	case g.has("c"):
		g.printf("%d\n", count)
	}
}

func (g *grepper) search(name string, in io.Reader) (count int64) {
	var waiting []string
	var number, lastShown, owed int64
	show := func(at int64, mark, line string) {
		if g.before+g.after > 0 && g.printed && (lastShown == 0 || at > lastShown+1) {
			g.println("--")
		}
		if g.has("n") {
			line = strconv.FormatInt(at, 10) + mark + line
		}
		if g.named {
			line = name + mark + line
		}
		g.println(line)
		g.printed, lastShown = true, at
	}
	drop := func() {
		g.Hold(-len(waiting[0]) - itemBytes)
		waiting = waiting[1:]
	}
	if g.most == 0 {
		return 0
	}
	for line := range g.lines(in) {
		number++
		found := g.matchesIn(line)
		selected := found != nil != g.has("v") && count != g.most
		if selected {
			count++
		}
		switch {
		case selected && g.has("q", "l", "L"):
			return count
		case g.has("c"):
		case selected && g.has("o"):
			for _, match := range found {
				if match != "" {
					show(number, ":", match)
				}
			}
		case selected:
			for len(waiting) > 0 {
				show(number-int64(len(waiting)), "-", waiting[0])
				drop()
			}
			show(number, ":", line)
			owed = g.after
		case owed > 0:
			show(number, "-", line)
			owed--
		case g.before > 0:
			g.Hold(len(line) + itemBytes)
			waiting = append(waiting, line)
			if int64(len(waiting)) > g.before {
				drop()
			}
		}
		if count == g.most && owed == 0 {
			break
		}
	}
	return count
}
