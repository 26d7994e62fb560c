package programs

import (
	"slices"
	"strings"

	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

// variables returns the last entry for each name, in the place of the first.
func (c *command) variables() (entries []string) {
	c.Work(len(c.Env))
	place := map[string]int{}
	for _, entry := range c.Env {
		name, _, _ := strings.Cut(entry, "=")
		if at, seen := place[name]; seen {
			entries[at] = entry
		} else {
			place[name], entries = len(entries), append(entries, entry)
		}
	}
	return entries
}

func env(c *command) {
	args := c.operands
	if len(args) > 0 && args[0] == "-" {
		args, c.Env = args[1:], nil
	} else if c.has("i") {
		c.Env = nil
	}
	c.Env = slices.Clone(c.Env)
	for _, name := range c.values("u") {
		c.Work(len(c.Env) / 16)
		c.Env = slices.DeleteFunc(c.Env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	}
	for ; len(args) > 0 && strings.Contains(args[0], "="); args = args[1:] {
		c.Env = append(c.Env, args[0])
	}
	c.Hold(16 * len(c.Env))
	if len(args) > 0 {
		c.exit(c.Exec(args...))
		return
	}
	end := "\n"
	if c.has("0") {
		end = "\x00"
	}
	for _, entry := range c.variables() {
		c.print(entry + end)
	}
}

func printenv(c *command) {
	if len(c.operands) == 0 {
		env(c)
	}
	for _, name := range c.operands {
		if value, ok := kernel.Lookup(c.Env, name); ok {
			c.println(value)
		} else {
			c.exit(1)
		}
	}
}

func isNameByte(char byte) bool {
	return char == '_' || 'a' <= char|0x20 && char|0x20 <= 'z' || '0' <= char && char <= '9'
}

// nameLength returns the length of the variable's name that starts a text, or 0.
func nameLength(text string) (n int) {
	for n < len(text) && isNameByte(text[n]) && (n > 0 || text[0] > '9') {
		n++
	}
	return n
}

// substitute replaces each $NAME and ${NAME} that lookUp knows.
func (c *command) substitute(line string, lookUp func(name string) (string, bool)) string {
	out := text{c: c}
	for {
		before, after, found := strings.Cut(line, "$")
		out.add(before)
		if !found {
			return out.done()
		}
		c.Work(1 + len(c.Env)/64)
		inner, braced := strings.CutPrefix(after, "{")
		name := inner[:nameLength(inner)]
		rest, closed := inner[len(name):], true
		if braced {
			rest, closed = strings.CutPrefix(rest, "}")
		}
		value, known := "", false
		if name != "" && closed {
			value, known = lookUp(name)
		}
		if !known {
			value, rest = "$", after
		}
		out.add(value)
		line = rest
	}
}

func envsubst(c *command) {
	only := map[string]bool{}
	if !c.needs(0, 1) {
		return
	}
	c.substitute(strings.Join(c.operands, ""), func(name string) (string, bool) {
		only[name] = true
		return "", true
	})
	for line, end := range c.lines(c.Stdin) {
		c.print(c.substitute(line, func(name string) (string, bool) { return c.Getenv(name), only[name] || len(c.operands) == 0 }) + end)
	}
}
