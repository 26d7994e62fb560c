package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/interp"
)

// A command stands in for a program.
type command struct {
	// flags are the letters that it takes.
	flags string
	run   func(*invocation) error
}

func commands() map[string]command {
	return map[string]command{
		"bash": {"ceilux", sh}, "cat": {"", cat}, "env": {"", env}, "hostname": {"fs", hostname}, "ls": {"1aAdhl", ls},
		"mkdir": {"p", mkdir}, "nslookup": {"", nslookup}, "printenv": {"", env}, "pwd": {"LP", pwd}, "rm": {"frR", rm},
		"sh": {"ceilux", sh}, "touch": {"", touch},
	}
}

// An invocation is a command that is running.
type invocation struct {
	*session
	interp.HandlerContext
	ctx   context.Context
	name  string
	flags string
	args  []string
}

// commandName strips the folder from the usual places of a program.
func commandName(name string) string {
	return strings.TrimPrefix(strings.TrimPrefix(name, "/bin/"), "/usr/bin/")
}

// exec runs whatever is no builtin.
func (s *session) exec(ctx context.Context, args []string) error {
	c := &invocation{session: s, HandlerContext: interp.HandlerCtx(ctx), ctx: ctx, name: commandName(args[0])}
	if args[0] == checkpoint && len(args) == 2 {
		code, _ := strconv.ParseUint(args[1], 10, 8)
		return status(uint8(code))
	}
	known, ok := commands()[c.name]
	if !ok {
		if slices.Contains([]string{"echo", "printf", "test", "true", "false"}, c.name) {
			return c.script(`"$@"`, nil, append([]string{c.name}, args[1:]...))
		}
		all := slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Keys(commands())), builtins[2:])))
		fmt.Fprintf(c.Stderr, "sh: %s: not found: a simulated container has only %s\n", c.name, strings.Join(all, ", "))
		return status(127)
	}
	if err := c.parseFlags(args[1:], known.flags); err != nil {
		return c.fail(err)
	}
	return known.run(c)
}

func status(code uint8) error {
	if code == 0 {
		return nil
	}
	return interp.ExitStatus(code)
}

func (c *invocation) parseFlags(args []string, known string) error {
	for i, arg := range args {
		switch {
		case arg == "--":
			c.args = append(c.args, args[i+1:]...)
			return nil
		case len(c.args) > 0 && isShell(c.name), len(arg) < 2 || arg[0] != '-', c.name == "nslookup":
			c.args = append(c.args, arg)
		case strings.Trim(arg[1:], known) != "":
			return fmt.Errorf("unknown option %s", arg)
		default:
			c.flags += arg[1:]
		}
	}
	return nil
}

func (c *invocation) has(flags string) bool { return strings.ContainsAny(c.flags, flags) }

// fail reports an error as a program does, unless the script has been stopped.
func (c *invocation) fail(err error) error {
	if c.ctx.Err() != nil {
		return context.Cause(c.ctx)
	}
	if failure := (*fs.PathError)(nil); errors.As(err, &failure) {
		cause := failure.Err.Error()
		err = fmt.Errorf("%s: %s", failure.Path, strings.ToUpper(cause[:1])+cause[1:])
	}
	fmt.Fprintf(c.Stderr, "%s: %v\n", c.name, err)
	return status(1)
}

// each does something to every operand, and fails if it failed for any.
func (c *invocation) each(do func(name string) error) (result error) {
	if len(c.args) == 0 {
		return c.fail(errors.New("missing operand"))
	}
	for _, arg := range c.args {
		if err := do(arg); err != nil {
			result = c.fail(err)
		}
		if c.ctx.Err() != nil {
			break
		}
	}
	return result
}

// stdin returns the command's input. In an interactive shell that is what the user types next.
func (c *invocation) stdin() io.Reader {
	file, ok := c.Stdin.(*os.File)
	if !ok || file == nil {
		return c.input
	}
	if deadline, ok := c.ctx.Deadline(); ok {
		_ = file.SetReadDeadline(deadline.Add(time.Millisecond)) // a plain file never blocks
	}
	return file
}

func cat(c *invocation) error {
	if len(c.args) == 0 {
		c.args = []string{"-"}
	}
	return c.each(func(name string) error {
		from := c.stdin()
		if name != "-" {
			file, err := c.open(c.ctx, name, os.O_RDONLY)
			if err != nil {
				return err
			}
			defer file.Close()
			from = file
		}
		_, err := io.Copy(c.counted(c.Stdout, &c.moved), struct{ io.Reader }{from})
		return pathError("read", name, err)
	})
}

func (c *invocation) exported() []string {
	values := map[string]string{}
	c.HandlerContext.Env.Each(func(name string, v expand.Variable) bool {
		delete(values, name)
		if v.Exported && v.IsSet() {
			values[name] = name + "=" + v.String()
		}
		return true
	})
	return slices.Sorted(maps.Values(values))
}

func env(c *invocation) error {
	if len(c.args) == 0 {
		return c.print(c.exported()...)
	}
	if c.name == "env" {
		return c.fail(errors.New("it only lists the variables: write NAME=VALUE before a command to set one"))
	}
	return c.each(func(name string) error {
		if v := c.HandlerContext.Env.Get(name); v.Exported && v.IsSet() {
			return c.print(v.String())
		}
		return errors.New(name + " is not set")
	})
}

// print writes lines.
func (c *invocation) print(lines ...string) error {
	for _, line := range lines {
		if err := c.spend(&c.moved, len(line)); err != nil {
			return err
		}
		fmt.Fprintln(c.Stdout, line)
	}
	return nil
}

func hostname(c *invocation) error {
	if c.has("f") && c.Domain != "" {
		return c.print(c.Hostname + "." + c.Domain)
	}
	return c.print(c.Hostname)
}

func pwd(c *invocation) error { return c.print(c.HandlerContext.Dir) }

func ls(c *invocation) error {
	if len(c.args) == 0 {
		c.args = []string{"."}
	}
	line := func(name string, info fs.FileInfo) string {
		if !c.has("l") {
			return name
		}
		return fmt.Sprintf("%s 1 root root %8d %s %s", info.Mode(), info.Size(), info.ModTime().UTC().Format("Jan _2 15:04"), name)
	}
	return c.each(func(name string) error {
		folder := absolute(c.ctx, name)
		info, err := c.Files.stat(folder)
		if err != nil {
			return err
		} else if !info.IsDir() || c.has("d") {
			return c.print(line(name, info))
		}
		var lines []string
		if len(c.args) > 1 {
			lines = append(lines, name+":")
		}
		entries, err := c.Files.readDir(folder)
		for _, entry := range entries {
			if info, err := c.Files.stat(path.Join(folder, entry.Name())); err == nil && (entry.Name()[0] != '.' || c.has("aA")) {
				lines = append(lines, line(entry.Name(), info))
			}
		}
		return errors.Join(err, c.print(lines...))
	})
}

func mkdir(c *invocation) error {
	return c.each(func(name string) error {
		if err := c.spend(&c.written, entryCost*(1+strings.Count(name, "/"))); err != nil {
			return err
		}
		return c.Files.mkdir(absolute(c.ctx, name), c.has("p"))
	})
}

func touch(c *invocation) error {
	return c.each(func(name string) error {
		file, err := c.open(c.ctx, name, os.O_WRONLY|os.O_CREATE)
		if err != nil {
			return err
		}
		return file.Close()
	})
}

func rm(c *invocation) error {
	return c.each(func(name string) error {
		if base := path.Base(name); base == "." || base == ".." {
			return fmt.Errorf("refusing to remove %q", name)
		}
		err := c.Files.remove(absolute(c.ctx, name), c.has("rR"))
		if c.has("f") && errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

// sh runs a script from -c, a file or its input, in a shell of its own under the same limits.
func sh(c *invocation) error {
	var options []string
	for _, option := range []string{"e", "u"} {
		if c.has(option) {
			options = append(options, "-"+option)
		}
	}
	if c.has("c") {
		if len(c.args) == 0 {
			return c.fail(errors.New("-c requires an argument"))
		}
		return c.script(c.args[0], options, c.args[min(2, len(c.args)):])
	}
	from := c.stdin()
	if len(c.args) > 0 {
		file, err := c.open(c.ctx, c.args[0], os.O_RDONLY)
		if err != nil {
			return c.fail(err)
		}
		defer file.Close()
		from = file
	}
	text, err := io.ReadAll(io.LimitReader(from, maxScript+1))
	if err != nil {
		return c.fail(pathError("read", "script", err))
	}
	return c.script(string(text), options, c.args[min(1, len(c.args)):])
}

func (c *invocation) script(text string, options, params []string) error {
	if c.depth >= maxShells {
		return c.exceed("nested shells is %d", maxShells)
	}
	c.depth++
	defer func() { c.depth-- }()
	script, err := parse(text)
	if err != nil {
		return status(exitCode(err, c.Stderr))
	}
	var in io.Reader
	if file, ok := c.stdin().(*os.File); ok {
		in = file
	}
	runner, err := c.newRunner(c.exported(), c.HandlerContext.Dir, slices.Concat(options, []string{"--"}, params), in, c.Stdout, c.Stderr)
	if err != nil {
		return err
	}
	return runner.Run(c.ctx, script)
}
