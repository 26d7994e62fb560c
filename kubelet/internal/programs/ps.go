package programs

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

// A process is a row of ps.
type process struct {
	proc       *kernel.Proc
	pid, ppid  int
	uid        int
	name, args string
}

func (c *command) processes() (all []process) {
	if c.Strict() && c.Box.SeesUnknown != nil && c.Box.SeesUnknown() {
		c.Lack("the processes of other containers and of the node")
	}
	for _, p := range c.Processes() {
		row := process{proc: p, pid: p.PID(), ppid: p.PPID(), uid: p.Box.UID, name: "sh"}
		if len(p.Args) > 0 {
			row.name = strings.TrimSuffix(path.Base(p.Args[0]), ":")
		}
		for _, arg := range p.Args {
			if len(row.args) < 4096 {
				row.args += " " + strings.ReplaceAll(arg[:min(len(arg), 4096)], "\n", " ")
			}
		}
		c.Work(len(row.args) / 16)
		row.args = strings.TrimSpace(row.args)
		all = append(all, row)
	}
	return all
}

// A column of ps has a negative width if it is aligned left.
type column struct {
	title string
	width int
	value func(process) string
}

func (c *command) columns() map[string]column {
	users := c.users()
	fixed := func(text string) func(process) string { return func(process) string { return text } }
	return map[string]column{
		"pid":   {"PID", pick(c, -5, 7), func(p process) string { return strconv.Itoa(p.pid) }},
		"ppid":  {"PPID", pick(c, -5, 7), func(p process) string { return strconv.Itoa(p.ppid) }},
		"user":  {"USER", -8, func(p process) string { return users.label(p.uid) }},
		"comm":  {"COMMAND", -16, func(p process) string { return p.name }},
		"args":  {"COMMAND", -1, func(p process) string { return p.args }},
		"cmd":   {"CMD", -1, func(p process) string { return p.args }},
		"time":  {"TIME", pick(c, -5, 8), fixed(pick(c, " 0:00", "00:00:00"))},
		"tty":   {"TTY", -8, fixed("?")},
		"stat":  {"STAT", -4, func(p process) string { return map[bool]string{true: "R", false: "S"}[p.proc == c.Proc] }},
		"pcpu":  {"%CPU", 4, fixed("0.0")},
		"pmem":  {"%MEM", 4, fixed("0.0")},
		"vsz":   {"VSZ", 6, fixed("32")},
		"rss":   {"RSS", 5, fixed("32")},
		"c":     {"C", 2, fixed("0")},
		"start": {"START", -5, fixed("-")},
	}
}

func ps(c *command) {
	layout, style := "pid,user,time,args", strings.Join(c.operands, "")
	switch {
	case strings.Trim(style, "auxwf") != "":
		c.lack("ps %s", strings.Join(c.operands, " "))
	case c.has("o"):
		layout = strings.Join(c.values("o"), ",")
	case !c.gnu:
	case c.has("u") || strings.Contains(style, "u"):
		layout = "user,pid,pcpu,pmem,vsz,rss,tty,stat,start,time,args"
	case c.has("f"):
		layout = "user=UID,pid,ppid,c,start=STIME,tty,time,cmd"
	case style != "":
		layout = "pid,tty,stat,time,args"
	default:
		layout = "pid,tty,time,comm=CMD"
	}
	known := c.columns()
	var columns []column
	for word := range strings.SplitSeq(layout, ",") {
		name, title, renamed := strings.Cut(word, "=")
		column, ok := known[name]
		if !ok || len(columns) > len(known) {
			c.lack("the column %s of ps", name)
			return
		}
		if renamed {
			column.title = title
		}
		columns = append(columns, column)
	}
	row := func(cell func(column) (text string, width int)) string {
		line := ""
		for _, column := range columns {
			text, width := cell(column)
			line += fmt.Sprintf("%*s ", width, text)
		}
		return strings.TrimRight(line, " ")
	}
	if header := row(func(col column) (string, int) { return col.title, col.width }); header != "" {
		c.println(header)
	}
	for _, p := range c.processes() {
		c.println(row(func(col column) (string, int) {
			if value := col.value(p); col.width == -5 && isDigits(value) {
				return value, 5 // busybox's numbers stand to the right of their titles
			}
			return col.value(p), col.width
		}))
	}
}

// others returns the other processes that match.
func (c *command) others(match func(process) bool) []process {
	return slices.DeleteFunc(c.processes(), func(p process) bool { return p.proc == c.Proc || !match(p) })
}

func (c *command) matching() []process {
	c.failure = 2
	if !c.needs(1, 1) {
		return nil
	}
	pattern := c.operands[0]
	if c.has("x") {
		pattern = "^(" + pattern + ")$"
	}
	re := c.compile(pattern, extended)
	if re == nil {
		return nil
	}
	found := c.others(func(p process) bool {
		if c.has("f") {
			return re.matches(p.args) != c.has("v")
		}
		return re.matches(p.name) != c.has("v")
	})
	switch {
	case len(found) == 0:
		c.exit(1)
	case c.has("n"):
		return found[len(found)-1:]
	case c.has("o"):
		return found[:1]
	}
	return found
}

func pgrep(c *command) {
	found := c.matching()
	if c.has("c") {
		c.printf("%d\n", len(found))
		return
	}
	for _, p := range found {
		c.println(strconv.Itoa(p.pid) + map[string]string{"l": " " + p.name, "a": " " + p.args}[c.last("l", "a")])
	}
}

func pidof(c *command) {
	var pids []string
	for _, p := range slices.Backward(c.others(func(p process) bool { return slices.Contains(c.operands, p.name) })) {
		if len(pids) == 0 || !c.has("s") {
			pids = append(pids, strconv.Itoa(p.pid))
		}
	}
	if len(pids) == 0 {
		c.exit(1)
		return
	}
	c.println(strings.Join(pids, " "))
}

// parseWithSignal parses arguments of which the first may be such as -HUP.
func (c *command) parseWithSignal(s syntax) kernel.Signal {
	args, signal := c.operands, kernel.SIGTERM
	if len(args) > 0 && strings.HasPrefix(args[0], "-") {
		if named, ok := kernel.ParseSignal(args[0][1:]); ok {
			args, signal = args[1:], named
		}
	}
	c.operands = nil
	c.parse(args, s)
	return signal
}

func (c *command) kill(p process, signal kernel.Signal) {
	if c.Box.UID != 0 && c.Box.UID != p.uid {
		c.failf("can't kill pid %d: Operation not permitted", p.pid)
	} else if !c.stopped {
		p.proc.Signal(signal)
	}
}

func pkill(c *command) {
	signal := c.parseWithSignal("f x n o")
	for _, p := range c.matching() {
		c.kill(p, signal)
	}
}

func killall(c *command) {
	signal := c.parseWithSignal("q")
	c.needs(1, -1)
	for _, name := range c.operands {
		found := c.others(func(p process) bool { return p.name == name })
		if len(found) == 0 && c.has("q") {
			c.exit(1)
		} else if len(found) == 0 {
			c.failf("%s: no process killed", name)
		}
		for _, p := range found {
			c.kill(p, signal)
		}
	}
}
