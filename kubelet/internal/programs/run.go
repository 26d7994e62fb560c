package programs

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

// This file has the programs that wait, or run others.

// duration reads a time as sleep takes it.
func (c *command) duration(text string) time.Duration {
	number, unit := text, time.Second
	if end := len(text) - 1; end > 0 {
		if at := strings.IndexByte("smhd", text[end]); at >= 0 {
			number, unit = text[:end], [...]time.Duration{time.Second, time.Minute, time.Hour, 24 * time.Hour}[at]
		}
	}
	count, err := strconv.ParseFloat(number, 64)
	if err != nil || count < 0 || count != count {
		c.fatalf(pick(c, "invalid number '%s'", "invalid time interval '%s'"), text)
		return 0
	}
	if count*float64(unit) >= float64(kernel.Forever/2) {
		return kernel.Forever
	}
	return time.Duration(count * float64(unit))
}

func sleep(c *command) {
	c.needs(1, -1)
	var total time.Duration
	for _, text := range c.operands {
		total += min(c.duration(text), kernel.Forever-total)
	}
	if !c.stopped {
		c.Sleep(total)
	}
}

func usleep(c *command) {
	if c.needs(1, 1) {
		c.Sleep(time.Duration(min(c.number(c.operands[0]), 1<<40)) * time.Microsecond)
	}
}

func runOperands(c *command) {
	if c.needs(1, -1) {
		c.exit(c.Exec(c.operands...))
	}
}

func nohup(c *command) {
	c.Handle(kernel.SIGHUP, kernel.Ignore)
	runOperands(c)
}

// busybox runs the applet that its own name or its first argument names.
func busybox(c *command) {
	args := slices.Clone(c.Args)
	if strings.HasPrefix(path.Base(args[0]), "busybox") {
		args = args[1:]
	}
	if len(args) == 0 || strings.HasPrefix(args[0], "-") {
		c.lack("busybox without an applet")
		return
	}
	applet := path.Base(args[0])
	for _, folder := range []string{"/bin/", "/usr/bin/", "/sbin/", "/usr/sbin/"} {
		if program, _ := c.files().Program(folder + applet); program == applet {
			args[0] = folder + applet
			c.exit(c.Exec(args...))
			return
		}
	}
	fmt.Fprintf(c.Stderr, "%s: applet not found\n", applet)
	c.exit(127)
}

func timeout(c *command) {
	c.failure = pick(c, 1, 125)
	if !c.needs(2, -1) {
		return
	}
	limit, grace := c.duration(c.operands[0]), c.duration(c.value("k", "0"))
	signal, ok := kernel.ParseSignal(c.value("s", "TERM"))
	if !ok {
		c.fatalf("unknown signal '%s'", c.value("s", ""))
	}
	if c.stopped {
		return
	}
	child := c.child(c.operands[1:], nil)
	child.Start()
	defer func() {
		if !child.Done() {
			c.Kernel().Post(func() { child.Signal(kernel.SIGTERM) }) // it has been killed, and passes that on
		}
	}()
	if limit == 0 {
		limit = kernel.Forever
	}
	late := !c.Await(child, limit)
	if late {
		child.Signal(signal)
		if grace > 0 && !c.Await(child, grace) {
			child.Signal(kernel.SIGKILL)
		}
		c.Await(child, kernel.Forever)
	}
	c.exit(child.Status())
	if late && c.gnu && !c.has("preserve-status") && child.Status() != 128+int(kernel.SIGKILL) {
		c.exit(124)
	}
}

func timeProgram(c *command) {
	if !c.needs(1, -1) {
		return
	}
	start := c.Now()
	c.exit(c.child(c.operands, nil).Run())
	took := c.Now().Sub(start)
	if c.has("p") {
		fmt.Fprintf(c.Stderr, "real %.2f\nuser 0.00\nsys 0.00\n", took.Seconds())
	} else {
		fmt.Fprintf(c.Stderr, "real\t%dm %.2fs\nuser\t0m 0.00s\nsys\t0m 0.00s\n", took/time.Minute, (took % time.Minute).Seconds())
	}
}

func watch(c *command) {
	c.needs(1, -1)
	every, script := max(c.duration(c.value("n", "2")), time.Second/10), strings.Join(c.operands, " ")
	for !c.stopped {
		clearScreen(c)
		if !c.has("t") {
			c.printf("%-60s %s\n\n", fmt.Sprintf("Every %.1fs: %s", every.Seconds(), script), c.Now().UTC().Format(time.DateTime))
		}
		c.child([]string{"/bin/sh", "-c", script}, nil).Run()
		c.Sleep(every)
	}
}

func clearScreen(c *command) { c.print("\x1b[H\x1b[J") }

// maxCommandBytes is how long a command line of xargs or find grows.
const maxCommandBytes = 128 << 10

func xargs(c *command) {
	base, most, lines, replace := c.operands, int(c.count("n", 0)), c.count("L", 0), c.value("I", "")
	if len(base) == 0 {
		base = []string{"echo"}
	}
	if c.count("P", 1) != 1 {
		c.lack("xargs in parallel")
	}
	var pending []string
	size, ran := 0, false
	flush := func() {
		args := slices.Concat(base, pending)
		if replace != "" {
			args = slices.Clone(base)
			for i := range args {
				c.Hold(strings.Count(args[i], replace) * len(pending[0]))
				size += strings.Count(args[i], replace) * len(pending[0])
				args[i] = strings.ReplaceAll(args[i], replace, pending[0])
			}
		}
		c.runForXargs(args)
		c.Hold(-size)
		pending, size, ran = nil, 0, true
	}

	end, literal := byte('\n'), c.has("0", "d")
	if literal {
		end = (unescape(c.value("d", "")) + "\x00")[0]
	}
	in := c.lineReader(c.Stdin, end)
	for count := int64(1); ; count++ {
		line, _, ok := in.next()
		if !ok {
			break
		}
		words := []string{line}
		if !literal {
			words = c.quotedWords(line, replace != "")
		}
		for _, word := range words {
			c.Hold(len(word) + itemBytes)
			pending, size = append(pending, word), size+len(word)+itemBytes
			if replace != "" || len(pending) == most || size > 8*maxCommandBytes {
				flush()
			}
		}
		if lines > 0 && count%lines == 0 && len(pending) > 0 {
			flush()
		}
	}
	if len(pending) > 0 || !ran && !c.has("r") && replace == "" {
		flush()
	}
}

func (c *command) runForXargs(args []string) {
	if c.stopped {
		return
	}
	if c.has("t") {
		fmt.Fprintln(c.Stderr, strings.Join(args, " "))
	}
	switch status := c.child(args, strings.NewReader("")).Run(); {
	case status == 255:
		c.fatalf("%s: exited with status 255; aborting", args[0])
		c.status = 124
	case status == 126 || status == 127:
		c.status, c.stopped = status, true
	case status != 0:
		c.exit(123)
	}
}

// quotedWords splits a line as xargs does. If whole, only blanks at its start are dropped.
func (c *command) quotedWords(line string, whole bool) (words []string) {
	c.Hold(len(line) * 8)
	defer c.Hold(-len(line) * 8)
	var word []byte
	var quote byte
	begun := false
	for i := 0; i < len(line); i++ {
		switch char := line[i]; {
		case quote != 0 && char == quote:
			quote = 0
		case quote != 0:
			word = append(word, char)
		case char == '"' || char == '\'':
			quote, begun = char, true
		case char == '\\' && i+1 < len(line):
			i++
			word, begun = append(word, line[i]), true
		case char != ' ' && char != '\t' || whole && begun:
			word, begun = append(word, char), true
		case begun:
			words, word, begun = append(words, string(word)), nil, false
		}
	}
	if quote != 0 {
		c.fatalf("unmatched %s quote", map[byte]string{'"': "double", '\'': "single"}[quote])
	}
	if begun {
		words = append(words, string(word))
	}
	return words
}
