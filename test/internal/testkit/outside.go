package testkit

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
)

// FromEnv returns a variable, or skips the test.
func FromEnv(t testing.TB, name, meaning string) string {
	t.Helper()
	value := os.Getenv(name)
	if value == "" {
		skip(t, "set "+name+" to "+meaning)
	}
	return value
}

// skip says what is missing. In CI nothing may be.
func skip(t testing.TB, remedy string) {
	t.Helper()
	if os.Getenv("MINIPLANE_NO_SKIPS") != "" {
		t.Fatal("this test may not be skipped here: " + remedy)
	}
	t.Skip("skipped: " + remedy)
}

// UpstreamProgram returns the path of kubectl, helm, k9s, etcd or a kube-* server, or skips the test.
func UpstreamProgram(t testing.TB, name string) string {
	t.Helper()
	return filepath.Join(FromEnv(t, "MINIPLANE_UPSTREAM_BIN", "a folder with Kubernetes 1.34's programs, etcd, helm and k9s"), name)
}

// Program returns the path of an installed program, or skips the test.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		skip(t, "install "+name)
	}
	return path
}

// Manifest returns the path of one of the real-world manifests, or skips the test.
func Manifest(t testing.TB, name string) string {
	t.Helper()
	return filepath.Join(FromEnv(t, "MINIPLANE_MANIFESTS", "the folder of real-world manifests"), name)
}

// StartUpstream runs real Kubernetes until the test ends, or skips the test. The parts beside its
// apiserver are "controller-manager" and "scheduler". env is NAME=VALUE, such as
// UPSTREAM_CONTROLLER_FLAGS=--controllers=statefulset.
func StartUpstream(t testing.TB, env []string, parts ...string) *API {
	t.Helper()
	script := FromEnv(t, "MINIPLANE_UPSTREAM", "a script that starts and stops upstream Kubernetes")
	for attempt := 1; ; attempt++ {
		dir := t.TempDir()
		t.Cleanup(func() { Check(t, exec.Command(script, "stop", dir).Run()) })
		start := exec.Command(script, append([]string{"start", dir}, parts...)...)
		start.Env = append(os.Environ(), env...)
		output, err := start.CombinedOutput()
		if err == nil {
			return Connect(t, filepath.Join(dir, "kubeconfig"))
		}
		// The script picks its ports before its programs bind them, so another test may take one in between.
		logs := endsOfLogs(t, dir)
		if attempt == 3 || !strings.Contains(logs, "address already in use") {
			t.Fatalf("starting upstream: %v\n%s%s", err, output, logs)
		}
	}
}

// endsOfLogs returns the end of each log in a folder, which goes with the test.
func endsOfLogs(t testing.TB, dir string) string {
	t.Helper()
	var ends strings.Builder
	for _, file := range Must(filepath.Glob(filepath.Join(dir, "*.log")))(t) {
		log := Must(os.ReadFile(file))(t)
		fmt.Fprintf(&ends, "--- the end of %s\n%s", filepath.Base(file), log[max(0, len(log)-4096):])
	}
	return ends.String()
}

// Connect returns the access that a kubeconfig gives.
func Connect(t testing.TB, kubeconfig string) *API {
	t.Helper()
	return newAPI(t, Must(clientcmd.BuildConfigFromFlags("", kubeconfig))(t), func() string { return kubeconfig })
}

// Command prepares a program to run against the cluster, with a home folder of its own.
func (a *API) Command(program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(a.T.Context(), program, args...)
	command.Env = append(os.Environ(), "KUBECONFIG="+a.Kubeconfig(), "HOME="+filepath.Dir(a.Kubeconfig()))
	return command
}

// TryKubectl runs upstream's kubectl with some input, and returns all that it prints.
func (a *API) TryKubectl(input string, args ...string) (string, error) {
	a.T.Helper()
	return a.try(input, UpstreamProgram(a.T, "kubectl"), args...)
}

func (a *API) try(input, program string, args ...string) (string, error) {
	command := a.Command(program, args...)
	command.Stdin = strings.NewReader(input)
	output, err := command.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s", filepath.Base(program), strings.Join(args, " "), err, output)
	}
	return string(output), err
}

// Kubectl is TryKubectl without input, for a command that must succeed.
func (a *API) Kubectl(args ...string) string {
	a.T.Helper()
	return Must(a.TryKubectl("", args...))(a.T)
}
