package testkit

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Root returns the project's folder.
func Root(t testing.TB) string {
	t.Helper()
	for dir := Must(os.Getwd())(t); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if module, err := os.ReadFile(filepath.Join(dir, "go.mod")); err == nil && bytes.HasPrefix(module, []byte("module github.com/miniplane/miniplane\n")) {
			return dir
		}
	}
	t.Fatal("the test does not run inside the project")
	return ""
}

var built struct {
	sync.Once
	err error
}

// Bin returns the folder with miniplane and minictl, which it brings up to date once.
func Bin(t testing.TB) string {
	t.Helper()
	root := Root(t)
	built.Do(func() { built.err = build(root) })
	Check(t, built.err)
	return filepath.Join(root, "bin")
}

// UserEnv returns the environment of a user who has installed the programs, with some more variables.
// It lacks the GOGC that `make test` sets, which would turn off the pacing that users get.
func UserEnv(t testing.TB, more ...string) []string {
	t.Helper()
	return slices.Concat(os.Environ(), []string{"GOGC=", "PATH=" + Bin(t) + string(os.PathListSeparator) + os.Getenv("PATH")}, more)
}

func build(root string) error {
	// Several packages' tests may get here at once.
	lock, err := os.Open(root)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	command := exec.Command("go", "build", "-o", "bin/", "./cmd/...")
	command.Dir, command.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("building the programs: %w\n%s", err, output)
	}
	return nil
}

// TryMinictl runs minictl with some input, and returns all that it prints.
func (a *API) TryMinictl(input string, args ...string) (string, error) {
	a.T.Helper()
	return a.try(input, filepath.Join(Bin(a.T), "minictl"), append([]string{"--kubeconfig", a.Kubeconfig()}, args...)...)
}

// Minictl is TryMinictl without input, for a command that must succeed.
func (a *API) Minictl(args ...string) string {
	a.T.Helper()
	return Must(a.TryMinictl("", args...))(a.T)
}

// RunPart runs our scheduler, controllers or kubelet against the cluster, and waits until it is ready.
func (a *API) RunPart(part string, args ...string) *Process {
	a.T.Helper()
	if part == "controllers" {
		args = append([]string{"--dns-listen=127.0.0.1:0"}, args...)
	}
	p := Spawn(a.T, append([]string{part, "--kubeconfig", a.Kubeconfig()}, args...)...)
	p.Await("is running")
	return p
}

// Process is a running miniplane or minictl. It is killed when the test ends.
type Process struct {
	*exec.Cmd
	t      testing.TB
	exited chan struct{}

	mu     sync.Mutex
	output bytes.Buffer
	grown  chan struct{}
}

// Spawn starts miniplane.
func Spawn(t testing.TB, args ...string) *Process {
	t.Helper()
	return spawn(t, "miniplane", args)
}

// SpawnMinictl starts a minictl command that goes on running.
func (a *API) SpawnMinictl(args ...string) *Process {
	a.T.Helper()
	return spawn(a.T, "minictl", append([]string{"--kubeconfig", a.Kubeconfig()}, args...))
}

func spawn(t testing.TB, program string, args []string) *Process {
	t.Helper()
	p := &Process{Cmd: exec.Command(filepath.Join(Bin(t), program), args...), t: t, exited: make(chan struct{}), grown: make(chan struct{}, 1)}
	p.Stdout, p.Stderr, p.Env = p, p, UserEnv(t, "HOME="+t.TempDir(), "MINIPLANE_DIR=", "TMPDIR="+t.TempDir())
	Check(t, p.Start())
	go func() {
		_ = p.Wait() // ProcessState has the outcome
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.End(syscall.SIGKILL)
		if t.Failed() {
			t.Logf("%s %.200s printed:\n%s", program, strings.Join(args, " "), p.Printed())
		}
	})
	return p
}

// Up runs `miniplane up` on a folder and free ports, and returns once the cluster is ready.
func Up(t testing.TB, dir string, args ...string) (*Process, *API) {
	t.Helper()
	p := Spawn(t, append([]string{"up", "--data-dir", dir, "--listen=127.0.0.1:0", "--dns-listen=127.0.0.1:0"}, args...)...)
	p.Await("The cluster is ready")
	return p, Connect(t, filepath.Join(dir, "kubeconfig"))
}

func (p *Process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case p.grown <- struct{}{}:
	default:
	}
	return p.output.Write(data)
}

// Printed returns the output so far.
func (p *Process) Printed() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// Await waits until the process has printed a text.
func (p *Process) Await(text string) {
	p.t.Helper()
	for timeout := time.After(patience); !strings.Contains(p.Printed(), text); {
		select {
		case <-p.grown:
		case <-timeout:
			p.t.Fatalf("%s never printed %q", p.Path, text)
		case <-p.exited:
			if !strings.Contains(p.Printed(), text) {
				p.t.Fatalf("%s ended before it printed %q", p.Path, text)
			}
		}
	}
}

// Exit waits for the process, and any children that share its output, to end. It returns the code.
func (p *Process) Exit() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("%s does not end", p.Path)
	}
	return p.ProcessState.ExitCode()
}

// End is Exit after a signal.
func (p *Process) End(signal syscall.Signal) int {
	p.t.Helper()
	_ = p.Process.Signal(signal) // it may have ended already
	return p.Exit()
}
