package programs

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

// accounts are the rows of /etc/passwd or /etc/group: a name, a password, an ID and more.
type accounts [][]string

func (c *command) accounts(file string) (rows accounts) {
	in, err := c.open(file)
	if err != nil {
		return nil // then there are only numbers
	}
	defer in.Close()
	for line := range c.lines(in) {
		if strings.Count(line, ":") >= 3 {
			c.Hold(len(line) + 4*itemBytes)
			rows = append(rows, strings.SplitN(line, ":", 7))
		}
	}
	return rows
}

func (c *command) users() accounts      { return c.accounts("/etc/passwd") }
func (c *command) userGroups() accounts { return c.accounts("/etc/group") }

func (a accounts) row(column int, value string) []string {
	if at := slices.IndexFunc(a, func(row []string) bool { return row[column] == value }); at >= 0 {
		return a[at]
	}
	return nil
}

// name returns the name of an ID, or "".
func (a accounts) name(id int) string {
	if row := a.row(2, strconv.Itoa(id)); row != nil {
		return row[0]
	}
	return ""
}

// label returns the name of an ID, or else its number.
func (a accounts) label(id int) string { return cmp.Or(a.name(id), strconv.Itoa(id)) }

// both returns an ID as id prints it.
func (a accounts) both(id int) string {
	if name := a.name(id); name != "" {
		return strconv.Itoa(id) + "(" + name + ")"
	}
	return strconv.Itoa(id)
}

// idOf reads a name or a number. The real image has more names than ours, so another is a Lack.
func (c *command) idOf(name string, known func() accounts) int {
	if !isDigits(name) {
		row := known().row(0, name)
		if row == nil {
			c.lack("the user or group %s", name)
			return -1
		}
		name = row[2]
	}
	id, err := strconv.ParseUint(name, 10, 32)
	if err != nil {
		c.fatalf("invalid ID '%s'", name)
	}
	return int(id)
}

func (c *command) ownGroups() []int {
	others := slices.DeleteFunc(slices.Clone(c.Box.Groups), func(gid int) bool { return gid == c.Box.GID })
	return append([]int{c.Box.GID}, others...)
}

func id(c *command) {
	users, groups := c.users(), c.userGroups()
	uid, gids := c.Box.UID, c.ownGroups()
	if c.needs(0, 1) && len(c.operands) == 1 {
		row := users.row(0, c.operands[0])
		if row == nil {
			row = users.row(2, c.operands[0])
		}
		if row == nil {
			c.fatalf(pick(c, "unknown user %s", "'%s': no such user"), c.operands[0])
			return
		}
		uid, gids = c.idOf(row[2], c.users), []int{c.idOf(row[3], c.userGroups)}
	}
	show := func(ids []int, as func(int) string, between string) string {
		var words []string
		for _, id := range ids {
			words = append(words, as(id))
		}
		return strings.Join(words, between)
	}
	user, group := strconv.Itoa, strconv.Itoa
	if c.has("n") {
		user, group = users.label, groups.label
	}
	switch c.last("u", "g", "G") {
	case "u":
		c.println(user(uid))
	case "g":
		c.println(group(gids[0]))
	case "G":
		c.println(show(gids, group, " "))
	default:
		c.printf("uid=%s gid=%s groups=%s\n", users.both(uid), groups.both(gids[0]), show(gids, groups.both, ","))
	}
}

func groups(c *command) {
	c.options = []option{{name: "G"}, {name: "n"}}
	id(c)
}

func whoami(c *command) {
	if name := c.users().name(c.Box.UID); name != "" {
		c.println(name)
	} else {
		c.failf(pick(c, "unknown uid %d", "cannot find name for user ID %d"), c.Box.UID)
	}
}

func hostname(c *command) {
	short, _, _ := strings.Cut(c.Box.Hostname, ".")
	switch option := c.last("f", "s", "d", "i", "I"); {
	case len(c.operands) > 0:
		c.lack("setting the host name")
	case option == "s":
		c.println(short)
	case option == "d":
		c.println(c.Box.Domain)
	case option == "f" && c.Box.Domain != "":
		c.println(short + "." + c.Box.Domain)
	case option == "i" || option == "I":
		for line := range c.allLines([]string{"/etc/hosts"}) {
			if words := strings.Fields(line); len(words) > 1 && slices.Contains(words[1:], c.Box.Hostname) {
				c.println(words[0])
				return
			}
		}
		c.failf("%s: Host not found", c.Box.Hostname)
	default:
		c.println(c.Box.Hostname)
	}
}

const machine = "x86_64"

func arch(c *command) { c.println(machine) }

func uname(c *command) {
	var words []string
	for _, fact := range []option{{"s", "Linux"}, {"n", c.Box.Hostname}, {"r", "6.8.0-miniplane"}, {"v", "#1 SMP"}, {"m", machine}, {"o", "GNU/Linux"}} {
		if c.has(fact.name, "a") || fact.name == "s" && len(c.options) == 0 {
			words = append(words, fact.value)
		}
	}
	c.println(strings.Join(words, " "))
}

func tty(c *command) {
	name := "/dev/pts/0"
	if !kernel.IsTerminal(c.Stdin) {
		name = "not a tty"
		c.exit(1)
	}
	if !c.has("s") {
		c.println(name)
	}
}
