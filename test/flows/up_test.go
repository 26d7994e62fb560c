package flows

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

var childLine = regexp.MustCompile(`(\w+) +is process (\d+)`)

func children(p *testkit.Process) map[string]int {
	pids := map[string]int{}
	for _, match := range childLine.FindAllStringSubmatch(p.Printed(), -1) {
		pids[match[1]], _ = strconv.Atoi(match[2])
	}
	return pids
}

func deployWeb(api *testkit.API) {
	api.Minictl("create", "deployment", "web", "--image=nginx", "--replicas=3")
	api.Minictl("rollout", "status", "deployment/web")
}

// census describes every pod and node closely enough to tell one that was made anew.
func census(api *testkit.API) (all string) {
	for _, pod := range testkit.List(api, kube.Pods, "", "") {
		all += fmt.Sprintln(pod.Name, pod.UID, pod.Spec.NodeName, pod.Status.PodIP, pod.Status.ContainerStatuses[0].ContainerID, pod.Status.ContainerStatuses[0].Ready)
	}
	for _, node := range testkit.List(api, kube.Nodes, "", "") {
		all += fmt.Sprintln(node.Name, node.UID)
	}
	return all
}

func TestCtrlCLeavesNoChildAndARestartFindsEverything(t *testing.T) {
	inBothModes(t, func(t *testing.T, flags []string) {
		dir := t.TempDir()
		up, api := testkit.Up(t, dir, append([]string{"--nodes=2"}, flags...)...)
		deployWeb(api)
		before, oldToken := census(api), api.Config.BearerToken
		if code := up.End(syscall.SIGINT); code != 0 || len(children(up)) != 4*len(flags) {
			t.Errorf("exit code %d, with the children %v", code, children(up))
		}
		for part, pid := range children(up) {
			if !errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
				t.Errorf("the %s is still there", part)
			}
		}
		for range 2 { // after a clean stop, and after a crash
			up, api = testkit.Up(t, dir, flags...)
			if after := census(api); after != before {
				t.Errorf("before:\n%safter:\n%s", before, after)
			}
			api.Minictl("get", "pods", "--token", oldToken)
			wantIn(t, api.Minictl("logs", "deployment/web"), "started container nginx")
			up.End(syscall.SIGKILL) // which returns once the children, who share its output, have gone too
		}
	})
}

func TestAnEphemeralClusterLeavesNothingBehind(t *testing.T) {
	inBothModes(t, func(t *testing.T, flags []string) {
		dir := t.TempDir()
		up, api := testkit.Up(t, dir, append([]string{"--ephemeral"}, flags...)...)
		deployWeb(api)
		up.End(syscall.SIGTERM)
		temporary := strings.TrimPrefix(up.Env[len(up.Env)-1], "TMPDIR=")
		for _, pattern := range []string{filepath.Join(temporary, "*"), filepath.Join(dir, "etcd"), filepath.Join(dir, "kubeconfig")} {
			if left, _ := filepath.Glob(pattern); len(left) > 0 {
				t.Errorf("left behind: %v", left)
			}
		}
	})
}

func TestAPartThatIsSwitchedOffCanBeRunByItself(t *testing.T) {
	t.Parallel()
	_, api := testkit.Up(t, t.TempDir(), "--controllers=*,-scheduler,-deployment")
	api.Minictl("create", "deployment", "web", "--image=nginx")
	api.Minictl("run", "single", "--image=nginx")
	api.Minictl("time", "skip", "1m")
	if pods := testkit.List(api, kube.Pods, "", ""); len(pods) != 1 || pods[0].Spec.NodeName != "" {
		t.Fatalf("there are %d pods, or one is bound", len(pods))
	}
	api.RunPart("scheduler")
	api.Minictl("wait", "pod/single", "--for=condition=Ready", "--timeout=2m")
	output, _ := api.TryMinictl("", "time", "skip", "1m")
	wantIn(t, output, "single process")
}

func TestAStartThatCannotWorkSaysWhyInOneLine(t *testing.T) {
	inBothModes(t, func(t *testing.T, flags []string) {
		inUse, newer, plainFile := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "file")
		testkit.Up(t, inUse)
		testkit.Check(t, errors.Join(os.WriteFile(filepath.Join(newer, "format"), []byte("99\n"), 0o600), os.WriteFile(plainFile, nil, 0o600)))
		taken := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
		defer taken.Close()
		for args, want := range map[string][]string{
			"--data-dir=" + inUse:                   {"is in use by another miniplane", "--data-dir"},
			"--data-dir=" + newer:                   {"has format 99, newer", "upgrade"},
			"--data-dir=" + plainFile + "/data":     {"is not writable", "--data-dir"},
			"--listen=" + taken.Addr().String():     {"already in use", "--listen"},
			"--dns-listen=" + taken.Addr().String(): {"in use", "--dns-listen"},
			"--listen=6443":                         {"HOST:PORT"},
			"--nodes=5001":                          {"limit is 0 to 5000"},
			"--controllers=*,-hap":                  {`no controller named "hap"`, "hpa"},
		} {
			up := testkit.Spawn(t, append([]string{"up", "--listen=127.0.0.1:0", "--dns-listen=127.0.0.1:0", args}, flags...)...)
			if code := up.Exit(); code != 1 || strings.Count(up.Printed(), "\n") != 1 {
				t.Errorf("%s: exit code %d after:\n%s", args, code, up.Printed())
			}
			wantIn(t, up.Printed(), want...)
		}
	})
}

func TestTheClockNeverGoesBackAcrossARestartOrAnInterruptedSkip(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	up, api := testkit.Up(t, dir)
	now := func() time.Time {
		return testkit.Must(kube.JSON[controlapi.Clock](t.Context(), api.Client, kube.Request{Path: controlapi.PathClock}))(t).Now
	}
	api.Minictl("create", "cronjob", "busy", "--image=a", "--schedule=* * * * *") // or the skip would be over at once
	began := now()
	skip := api.Command(filepath.Join(testkit.Bin(t), "minictl"), "--kubeconfig", api.Kubeconfig(), "time", "skip", "1000d")
	progress := testkit.Must(skip.StderrPipe())(t)
	testkit.Check(t, skip.Start())
	lines := bufio.NewScanner(progress)
	lines.Scan()
	wantIn(t, lines.Text(), "skipped ", " of 24000h0m0s (")
	testkit.Check(t, skip.Process.Signal(syscall.SIGINT))
	rest := ""
	for lines.Scan() {
		rest += lines.Text()
	}
	wantIn(t, rest, "interrupted after")
	if skip.Wait() == nil {
		t.Error("an interrupted skip succeeds")
	}
	api.Minictl("time", "skip", "2m") // which waits for the other to end
	before := now()
	if skipped := before.Sub(began); skipped < 2*time.Minute || skipped > 100*24*time.Hour {
		t.Errorf("the clock went on by %s", skipped)
	}
	up.End(syscall.SIGKILL)
	_, api = testkit.Up(t, dir)
	if after := now(); after.Before(before) || after.Sub(before) > time.Hour {
		t.Errorf("it was %v, and is %v", before, after)
	}
}

func TestFourProcessesCannotSkipAndAKilledKubeletSilencesItsNodes(t *testing.T) {
	t.Parallel()
	up, api := testkit.Up(t, t.TempDir(), "--processes", "--node-monitor-grace-period=12s")
	output, err := api.TryMinictl("", "time", "skip", "10m")
	wantIn(t, output, "single process")
	if err == nil {
		t.Error("the skip succeeds")
	}
	testkit.Check(t, syscall.Kill(children(up)["kubelet"], syscall.SIGKILL))
	up.Await("The kubelet process has ended")
	api.Minictl("wait", "node", "--all", "--for=condition=Ready=Unknown", "--timeout=2m")
	_, again, _ := strings.Cut(up.Printed(), "To start it again:\n  miniplane ")
	testkit.Spawn(t, strings.Fields(again)...)
	api.Minictl("wait", "node", "--all", "--for=condition=Ready", "--timeout=2m")
}
