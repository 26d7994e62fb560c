package programs

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	shwords "mvdan.cc/sh/v3/shell"

	"github.com/miniplane/miniplane/kubelet/internal/kernel"
	"github.com/miniplane/miniplane/kubelet/internal/kernel/kerneltest"
	"github.com/miniplane/miniplane/kubelet/internal/toolbox/toolboxtest"
	"github.com/miniplane/miniplane/kubelet/internal/vfs"
)

var withReal = flag.Bool("real", false, "run testdata/real with this machine's busybox and GNU programs; with -rewrite, record them")

const workDir = "/tmp/work"

// A container runs programs without a shell.
type container struct {
	*kerneltest.Machine
	t   *testing.T
	box *kernel.Box
}

func newContainer(t *testing.T, image string, uid int) *container {
	c := &container{Machine: kerneltest.New(t), t: t}
	c.box = toolboxtest.Box(t, image, vfs.User{UID: uid, GID: uid}, c.Clock.Now)
	c.box.Launch = func(p *kernel.Proc) int {
		name := path.Base(p.Args[0])
		if name == "echo" {
			fmt.Fprintln(p.Stdout, strings.Join(p.Args[1:], " "))
			return 0
		}
		if program := Named(name); program != nil {
			return program(p)
		}
		return 127
	}
	if err := c.box.Files.Mkdir(workDir, 0o755); err != nil {
		t.Fatal(err)
	}
	return c
}

func (c *container) job(args []string, input string) *kernel.Job {
	env := []string{"PATH=/usr/bin:/bin", "NAME=value"}
	return &kernel.Job{Box: c.box, Args: args, Env: env, Dir: workDir, Stdin: strings.NewReader(input)}
}

func (c *container) words(line string) []string {
	args, err := shwords.Fields(line, func(string) string { return "" })
	if err != nil {
		panic(line + ": " + err.Error())
	}
	return args
}

func (c *container) begin(line string) *kerneltest.Result { return c.Begin(c.job(c.words(line), "")) }

// A runner runs one command.
type runner func(args []string, input string) (out, errors string, status int)

func (c *container) run(args []string, input string) (out, errors string, status int) {
	r := c.Run(c.job(args, input), time.Hour)
	if !r.Exited || r.Lack != "" {
		c.t.Errorf("%q: exited is %v, and it lacks %q", args, r.Exited, r.Lack)
	}
	return r.Stdout.String(), r.Stderr.String(), r.Status
}

// transcript runs a line whose commands " | " joins, and that "<<< TEXT" may feed.
func (c *container) transcript(run runner, line string) (shown string) {
	line, input, _ := strings.Cut(line, " <<< ")
	input = unescape(input)
	var errors string
	var status int
	for stage := range strings.SplitSeq(line, " | ") {
		input, errors, status = run(c.words(stage), input)
		for message := range strings.Lines(errors) {
			shown += "! " + message
		}
	}
	for line := range strings.Lines(input) {
		if !strings.HasSuffix(line, "\n") {
			line += "⏎\n"
		}
		shown += strings.TrimRight("  "+strings.ReplaceAll(line, "\x00", "␀"), "\n") + "\n"
	}
	if status != 0 {
		shown += fmt.Sprintf("? %d\n", status)
	}
	return strings.ReplaceAll(shown, " \n", " ·\n")
}

func (c *container) want(line, want string) {
	c.t.Helper()
	if got := c.transcript(c.run, line); got != want {
		c.t.Errorf("%s: got\n%s\nwant\n%s", line, got, want)
	}
}

// realRunner runs the machine's own programs in an empty folder.
func realRunner(t *testing.T, prefix ...string) runner {
	dir, _ := filepath.EvalSymlinks(t.TempDir())
	return func(args []string, input string) (string, string, int) {
		args = slices.Concat(prefix, args)
		var out, errors bytes.Buffer
		command := exec.CommandContext(t.Context(), args[0], args[1:]...)
		command.Dir, command.Env = dir, []string{"PATH=/usr/bin:/bin", "NAME=value"}
		command.Stdin, command.Stdout, command.Stderr = strings.NewReader(input), &out, &errors
		if err := command.Run(); command.ProcessState == nil {
			t.Fatal(err)
		}
		messages, _, _ := strings.Cut(errors.String(), "Try '")
		return strings.ReplaceAll(out.String(), dir, workDir), messages, command.ProcessState.ExitCode()
	}
}

// play runs each line of a scenario in both families, and shows both results where they differ.
func play(t *testing.T, file string, real bool) {
	box, gnu := newContainer(t, "busybox", 0), newContainer(t, "ubuntu", 0)
	runBox, runGNU := runner(box.run), runner(gnu.run)
	if real {
		runBox, runGNU = realRunner(t, "busybox"), realRunner(t)
	}
	datadriven.RunTest(t, file, func(_ *testing.T, step *datadriven.TestData) (shown string) {
		for line := range strings.SplitSeq(step.Input, "\n") {
			var inBox, inGNU string
			if step.Cmd != "gnu" {
				inBox = box.transcript(runBox, line)
			}
			if step.Cmd != "busybox" {
				inGNU = gnu.transcript(runGNU, line)
			}
			switch {
			case step.Cmd != "both":
				inBox += inGNU
			case inBox != inGNU:
				inBox = "busybox:\n" + inBox + "GNU:\n" + inGNU
			}
			if inBox != "" {
				shown += "$ " + line + "\n" + inBox
			}
		}
		return shown
	})
}

// The scenarios in testdata/real hold what the real programs print.
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, file string) {
		play(t, file, *withReal && filepath.Base(filepath.Dir(file)) == "real")
	})
}

func (c *container) write(name, text string, flag int) {
	c.t.Helper()
	file, err := c.box.Files.OpenFile(path.Join(workDir, name), os.O_WRONLY|os.O_CREATE|flag, 0o644)
	if err == nil {
		_, err = io.WriteString(file, text)
		file.Close()
	}
	if err != nil {
		c.t.Fatal(err)
	}
}
