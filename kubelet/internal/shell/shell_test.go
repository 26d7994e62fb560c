package shell_test

import (
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/miniplane/miniplane/kubelet/internal/kernel"
	"github.com/miniplane/miniplane/kubelet/internal/kernel/kerneltest"
	"github.com/miniplane/miniplane/kubelet/internal/programs"
	"github.com/miniplane/miniplane/kubelet/internal/shell"
	"github.com/miniplane/miniplane/kubelet/internal/toolbox/toolboxtest"
	"github.com/miniplane/miniplane/kubelet/internal/vfs"
)

const day = 24 * time.Hour

func newJob(t testing.TB, m *kerneltest.Machine, dialect, script string) *kernel.Job {
	image, program := map[string]string{"ash": "busybox", "dash": "debian", "bash": "debian"}[dialect], "sh"
	if dialect == "bash" {
		program = "bash"
	}
	box := toolboxtest.Box(t, image, vfs.User{}, m.Clock.Now)
	box.Launch = shell.NewLauncher(programs.Named).Launch
	return &kernel.Job{Box: box, Args: []string{program, "-c", script}, Env: []string{"PATH=/usr/bin:/bin", "HOME=/root"}, Dir: "/root", Strict: true}
}

func run(t testing.TB, dialect, script string) *kerneltest.Result {
	m := kerneltest.New(t)
	return m.Run(newJob(t, m, dialect, script), day)
}

type example struct{ name, script, outcomes string }

func examples(t testing.TB) (all []example) {
	text, err := os.ReadFile("testdata/scripts.txt")
	if err != nil {
		t.Fatal(err)
	}
	for _, part := range strings.Split(string(text), "\n=== ")[1:] {
		name, rest, _ := strings.Cut(part, "\n")
		script, outcomes, _ := strings.Cut(rest, "\n--- ")
		all = append(all, example{name, script + "\n", outcomes})
	}
	return all
}

func TestScriptsDoWhatTheRealShellsDo(t *testing.T) {
	for _, e := range examples(t) {
		for outcome := range strings.SplitSeq(e.outcomes, "\n--- ") {
			head, want, _ := strings.Cut(outcome, "\n")
			fields := strings.Fields(head)
			for _, dialect := range fields[1:] {
				r := run(t, dialect, e.script)
				if got := r.Stdout.String(); strings.TrimSpace(got) != strings.TrimSpace(want) || strconv.Itoa(r.Status) != fields[0] || !r.Exited || r.Lack != "" {
					t.Errorf("%s, in %s: %+v with\n%s%s\nwant status %s with\n%s", e.name, dialect, r.Exit, got, r.Stderr.String(), fields[0], want)
				}
			}
		}
	}
}

func TestSleepIsATimer(t *testing.T) {
	m := kerneltest.New(t)
	r := m.Run(newJob(t, m, "ash", "sleep 3600 & sleep 60; date +%T; wait; date +%T"), day)
	if got := r.Stdout.String(); got != "03:05:05\n04:04:05\n" || r.Took != time.Hour || m.Turns != 2 {
		t.Errorf("it printed %q, and took %s in %d turns", got, r.Took, m.Turns)
	}
}

func TestSIGTERM(t *testing.T) {
	for script, want := range map[string]struct {
		status int
		after  time.Duration
	}{
		"sleep 100":                                              {0, 100 * time.Second}, // the first process ignores what it does not catch
		"trap 'exit 3' TERM; sleep 100 & wait":                   {3, 10 * time.Second},
		"trap 'exit 3' TERM; sleep 100; exit 4":                  {3, 100 * time.Second},
		"trap 'exit 3' TERM; while :; do :; done":                {3, 10 * time.Second},
		"trap 'exit 3' TERM; while :; do i=$((i+1)); done":       {3, 10 * time.Second},
		"trap 'sleep 5; exit 3' TERM; while :; do sleep 4; done": {3, 17 * time.Second},
	} {
		m := kerneltest.New(t)
		job := newJob(t, m, "ash", script)
		r := m.Begin(job)
		m.Skip(10 * time.Second)
		m.Do(func() { job.Signal(kernel.SIGTERM) })
		m.Skip(time.Hour)
		if !r.Exited || r.Status != want.status || r.Took != want.after {
			t.Errorf("%s: %+v after %s, want %+v", script, r.Exit, r.Took, want)
		}
	}
}

func TestWhatIsLackedIsMetBeforeAnythingRuns(t *testing.T) {
	for _, script := range []string{
		"echo a; sleep 100; apt-get update",
		"echo a; f() { exec timeout 5 apt-get update; }",
		"echo a; sh -c 'false && apt-get update'",
	} {
		if r := run(t, "dash", script); !strings.Contains(r.Lack, "apt-get") || r.Stdout.Len() > 0 || r.Took > 0 {
			t.Errorf("%s: %+v after %s, with %q", script, r.Exit, r.Took, r.Stdout.String())
		}
	}
	if r := run(t, "dash", "p=apt-get; sleep 5; $p update || true"); !strings.Contains(r.Lack, "apt-get") || r.Took != 5*time.Second {
		t.Errorf("a name that is computed: %+v after %s", r.Exit, r.Took)
	}
	if r := run(t, "ash", "apt-get update"); r.Status != 127 || r.Stderr.String() != "sh: apt-get: not found\n" || r.Lack != "" {
		t.Errorf("a program that busybox has not: %+v with %q", r.Exit, r.Stderr.String())
	}
}

func TestABusyLoopCostsADayFewTurns(t *testing.T) {
	for _, script := range []string{
		"while true; do :; done", "while :; do echo $RANDOM; done",
		"cat /dev/zero > /dev/null", "while :; do sleep 0; done", "yes | cat | wc -l", "while :; do (:) & done", "read x < /dev/zero",
	} {
		m := kerneltest.New(t)
		job := newJob(t, m, "ash", script)
		r := m.Run(job, day)
		if busy, _ := job.Box.Usage(); r.Exited || !busy || m.Turns > 500 {
			t.Errorf("%s: %+v, busy: %t, after %d turns", script, r.Exit, busy, m.Turns)
		}
	}
}

func TestAScriptThatRestsKeepsItsPace(t *testing.T) {
	for script, want := range map[string]time.Duration{
		"yes >/dev/null & sleep 600; echo finished": 600 * time.Second,
		"timeout 600 yes >/dev/null":                600 * time.Second,
		"while [ ! -f /x ]; do :; done & for i in $(seq 100); do touch /tmp/beat; sleep 6; done": 600 * time.Second,
		"for i in $(seq 300); do n=0; for j in $(seq 1000); do n=$((n+j)); done; sleep 1; done":  300 * time.Second,
	} {
		if r := run(t, "ash", script); r.Took < want || r.Took > want+time.Second {
			t.Errorf("%s: %+v after %s", script, r.Exit, r.Took)
		}
	}
}

func TestWhatGrowsWithoutEndIsKilled(t *testing.T) {
	for _, script := range []string{
		"f() { f | f & }; f; sleep 1000",
		"while :; do sleep 1000 & done",
		"x=a; while :; do x=$x$x; done",
		"x=$(yes)",
		"x='a '; while :; do set -- $x $x; x=$*; done",
		"x=$(seq 3000); echo ${x//?/$x} ${x//?/$x}",
		"printf %999999999s a",
		"echo 'sh s; :' > s; sh s",
		"echo {1..9999}" + strings.Repeat("a", 10000),
	} {
		m := kerneltest.New(t)
		job, killed := newJob(t, m, "bash", script), false
		job.Box.OutOfMemory = func() { killed = true }
		r := m.Run(job, day)
		if _, held := job.Box.Usage(); !killed || r.Status != 137 || held != 0 {
			t.Errorf("%.50s: %+v, out of memory: %t, and %d bytes still held", script, r.Exit, killed, held)
		}
	}
	if r := run(t, "ash", `a=$(seq 700000); b="$a"; echo "${#b}"`); r.Stdout.String() != "4788894\n" {
		t.Errorf("a text of many lines that is not split: %+v with %q", r.Exit, r.Stdout.String())
	}
	if r := run(t, "ash", "f() { f; }; f"); r.Status != 139 {
		t.Errorf("endless recursion: %+v", r.Exit)
	}
}

func TestAScriptSavedOnWindowsIsTheSameScript(t *testing.T) {
	if r := run(t, "ash", "\ufeffif true; then\r\n  echo a\r\nfi\r\n"); r.Stdout.String() != "a\n" || r.Status != 0 {
		t.Errorf("%+v with %q", r.Exit, r.Stdout.String())
	}
}

// FuzzScript holds that any script stays within bounds, gives back what it held, and runs the same twice.
func FuzzScript(f *testing.F) {
	for _, e := range examples(f) {
		f.Add(e.script, true)
	}
	f.Fuzz(func(t *testing.T, script string, bash bool) {
		var outcomes [2]string
		for i := range outcomes {
			m := kerneltest.New(t)
			job := newJob(t, m, map[bool]string{false: "ash", true: "bash"}[bash], script)
			r := m.Run(job, 100*time.Millisecond)
			m.Do(job.Box.Close)
			if busy, held := job.Box.Usage(); busy || held != 0 || !r.Exited {
				t.Fatalf("once it is killed, it has exited: %t, is busy: %t, and holds %d bytes", r.Exited, busy, held)
			}
			outcomes[i] = r.Stdout.String() + strconv.Itoa(r.Status)
		}
		if outcomes[0] != outcomes[1] {
			t.Errorf("one run gave %q, and another %q", outcomes[0], outcomes[1])
		}
	})
}
