package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/protocol/kubeconfig"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// side is a way to run a cluster.
type side string

const (
	ours      side = "miniplane"
	processes side = "processes"
	upstream  side = "upstream"
	// released is the last release, in one process.
	released side = "before"
)

var sideNames = []string{string(ours), string(processes), string(upstream), string(released)}

// bench is one run of one trial on one side.
type bench struct {
	settings
	side    side
	results results
}

// command returns a run of the side's miniplane.
func (b *bench) command(ctx context.Context, args ...string) *exec.Cmd {
	if b.side == released {
		return exec.CommandContext(ctx, filepath.Join(b.before, "miniplane"), args...)
	}
	return exec.CommandContext(ctx, b.miniplane, args...)
}

// target is a running cluster.
type target struct {
	*bench
	dir      string
	client   *kube.Client
	launched time.Time
	// program is `miniplane up` or, beside upstream, our kubelet.
	program *exec.Cmd
	output  bytes.Buffer
}

// ownNodes, as a number of nodes, stands for those of a dump.
const ownNodes = -1

// with runs f on a new cluster, which has just been given a kubeconfig.
func (b *bench) with(ctx context.Context, nodes int, f func(*target) error, flags ...string) (err error) {
	t := &target{bench: b}
	if t.dir, err = os.MkdirTemp("", "bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(t.dir)
	defer t.stop()
	syscall.Sync() // so that this run does not pay for the writes of the one before
	if err = t.start(ctx, nodes, flags...); err == nil {
		err = f(t)
	}
	if err != nil {
		t.stop()
		return fmt.Errorf("%w\n%s", err, t.output.String())
	}
	return nil
}

func (t *target) start(ctx context.Context, nodes int, flags ...string) error {
	file := filepath.Join(t.dir, kubeconfig.File)
	_ = os.Remove(file) // there is one only on a restart
	t.launched = time.Now()
	args := append([]string{"up", "--data-dir", t.dir, "--listen=127.0.0.1:0", "--dns-listen=127.0.0.1:0", "--pprof"}, flags...)
	if nodes != ownNodes {
		args = append(args, "--nodes", strconv.Itoa(nodes))
	}
	switch t.side {
	case processes:
		args = append(args, "--processes")
	case upstream:
		start := exec.CommandContext(ctx, t.upstream, "start", t.dir, "controller-manager", "scheduler")
		// On few cores its nodes would otherwise miss their leases under load.
		start.Env = append(os.Environ(), "UPSTREAM_CONTROLLER_FLAGS=--node-monitor-grace-period=1h")
		if output, err := start.CombinedOutput(); err != nil {
			return fmt.Errorf("starting upstream: %w\n%s", err, output)
		}
		names := make([]string, nodes)
		for i := range names {
			names[i] = fmt.Sprint("node-", i+1)
		}
		args = []string{"kubelet", "--kubeconfig", file, "--register-nodes", strings.Join(names, ",")}
	}
	t.program = t.command(context.WithoutCancel(ctx), args...) // stop ends it gently
	t.program.Stdout, t.program.Stderr = &t.output, &t.output
	if err := t.program.Start(); err != nil {
		return err
	}
	return poll(ctx, time.Millisecond, func() (bool, error) {
		if _, err := os.Stat(file); err != nil {
			return false, nil // not ready yet
		}
		config, _, err := kubeconfig.Load(file)
		if err == nil {
			config.UserAgent = "bench"
			t.client, err = kube.NewClient(config)
		}
		return true, err
	})
}

func (t *target) stop() {
	// Neither can fail in a way that changes a figure.
	if t.program != nil && t.program.Process != nil {
		_, _ = t.program.Process.Signal(syscall.SIGTERM), t.program.Wait()
	}
	if t.side == upstream {
		_ = exec.Command(t.upstream, "stop", t.dir).Run()
	}
}

const longestWait = 30 * time.Minute

func poll(ctx context.Context, interval time.Duration, done func() (bool, error)) error {
	return wait.PollUntilContextTimeout(ctx, interval, longestWait, true, func(context.Context) (bool, error) { return done() })
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// prepare waits until so many nodes take pods, and a new namespace does too.
func (t *target) prepare(ctx context.Context, nodes int) error {
	if _, err := kube.For(t.client, kube.Namespaces).Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}); err != nil {
		return err
	}
	return poll(ctx, 250*time.Millisecond, func() (bool, error) {
		list, err := kube.For(t.client, kube.Nodes).List(ctx, "", metav1.ListOptions{})
		open := 0
		for _, node := range list {
			if machine.Ready(node) && len(node.Spec.Taints) == 0 {
				open++
			}
		}
		_, noAccount := kube.For(t.client, kube.ServiceAccounts).Get(ctx, kube.Key{Namespace: namespace, Name: "default"})
		_, noCA := kube.For(t.client, kube.ConfigMaps).Get(ctx, kube.Key{Namespace: namespace, Name: "kube-root-ca.crt"})
		return open == nodes && noAccount == nil && noCA == nil, err
	})
}

// pids returns the cluster's processes. Beside upstream our kubelet is left out, which favours upstream.
func (t *target) pids() []string {
	if t.side == upstream {
		list, _ := os.ReadFile(filepath.Join(t.dir, "pids")) // status then reports that there are none
		return strings.Fields(string(list))
	}
	pid := strconv.Itoa(t.program.Process.Pid)
	return append(childrenOf(pid), pid)
}

func childrenOf(pid string) (pids []string) {
	lists, _ := filepath.Glob("/proc/" + pid + "/task/*/children")
	for _, name := range lists {
		list, _ := os.ReadFile(name) // a thread may have ended
		pids = append(pids, strings.Fields(string(list))...)
	}
	return pids
}

func (t *target) memory(line string) (float64, error) { return memoryOf(t.pids(), line) }

// memoryOf sums a line of some processes' status, such as VmRSS or VmHWM, in MiB.
func memoryOf(pids []string, line string) (mib float64, err error) {
	for _, pid := range pids {
		status, err := os.ReadFile("/proc/" + pid + "/status")
		if err != nil {
			return 0, err
		}
		var kib float64
		_, value, _ := strings.Cut(string(status), line+":")
		if _, err := fmt.Sscan(value, &kib); err != nil {
			return 0, fmt.Errorf("reading %s of process %s: %w", line, pid, err)
		}
		mib += kib / 1024
	}
	if mib == 0 {
		return 0, errors.New("no process was found to measure")
	}
	return mib, nil
}

// cpu returns the time that the processes' threads have run for.
func (t *target) cpu() (total time.Duration) {
	for _, pid := range t.pids() {
		threads, _ := filepath.Glob("/proc/" + pid + "/task/*/schedstat")
		for _, name := range threads {
			var ran time.Duration
			if line, err := os.ReadFile(name); err == nil {
				_, _ = fmt.Sscan(string(line), &ran) // its first field, in nanoseconds
			}
			total += ran
		}
	}
	return total
}

// profile saves one of our profiles, if they were asked for.
func (t *target) profile(ctx context.Context, name, kind string, seconds int) {
	if t.profiles == "" || t.side == upstream {
		return
	}
	request := kube.Request{Path: "/debug/pprof/" + kind}
	if seconds > 0 {
		request.Query = url.Values{"seconds": {strconv.Itoa(seconds)}}
	}
	data, err := t.client.Bytes(ctx, request)
	if err == nil {
		err = os.WriteFile(filepath.Join(t.profiles, fmt.Sprint(name, "-", t.side, "-", kind, ".pprof")), data, 0o644)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "no profile:", err)
	}
}
