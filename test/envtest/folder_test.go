package envtest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/miniplane/miniplane/test/internal/testkit"
)

// installAlone puts miniplane, without minictl, into a folder of its own.
func installAlone(t *testing.T) string {
	dir := testkit.Must(os.MkdirTemp(testkit.Bin(t), "alone"))(t)
	t.Cleanup(func() { testkit.Check(t, os.RemoveAll(dir)) })
	testkit.Check(t, os.Link(filepath.Join(testkit.Bin(t), "miniplane"), filepath.Join(dir, "miniplane")))
	return filepath.Join(dir, "miniplane")
}

func TestTheFolderCanBeMadeAgainAndOutlivesTheProgram(t *testing.T) {
	t.Parallel()
	miniplane, dir := installAlone(t), filepath.Join(t.TempDir(), "a folder")
	testkit.Check(t, os.Mkdir(dir, 0o755))
	testkit.Check(t, os.WriteFile(filepath.Join(dir, "miniplane-envtest"), []byte("an earlier build"), 0o755))
	var runs errgroup.Group
	for range 4 {
		runs.Go(func() error {
			printed, err := makeFolder(miniplane, dir)
			if err == nil && printed != dir {
				err = fmt.Errorf("it prints %q", printed)
			}
			return err
		})
	}
	testkit.Check(t, runs.Wait())
	if entries := testkit.Must(os.ReadDir(dir))(t); len(entries) != 4 {
		t.Errorf("the folder has %v", entries)
	}
	testkit.Check(t, os.Remove(miniplane))
	if out := testkit.Must(exec.Command(filepath.Join(dir, "kube-apiserver"), "--version").Output())(t); !strings.HasPrefix(string(out), "Kubernetes v1.34.") {
		t.Errorf("its version is %q", out)
	}

	kubectl := func(path string) (string, error) {
		command := exec.Command(filepath.Join(dir, "kubectl"), "config", "--help")
		command.Env = []string{"PATH=" + dir + ":" + path}
		out, err := command.CombinedOutput()
		return string(out), err
	}
	if out, err := kubectl(""); err == nil || !strings.Contains(out, "needs minictl or kubectl on the PATH") {
		t.Errorf("without either, kubectl ends with %v, and prints %q", err, out)
	}
	if out, err := kubectl(testkit.Bin(t)); err != nil || !strings.Contains(out, "kubectl config") {
		t.Errorf("with minictl on the PATH, kubectl ends with %v, and prints %q", err, out)
	}
}

func TestTheDefaultFolderIsInTheCache(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	command := exec.Command(installAlone(t), "envtest")
	command.Env = []string{"HOME=" + home}
	dir := strings.TrimSuffix(string(testkit.Must(command.CombinedOutput())(t)), "\n")
	if _, err := os.Stat(filepath.Join(dir, "etcd")); err != nil || !strings.HasPrefix(dir, home) {
		t.Errorf("it prints %q: %v", dir, err)
	}
}

func TestRealProgramsAreNotOverwritten(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	program := filepath.Join(dir, "kubectl")
	testkit.Check(t, os.WriteFile(program, []byte("real"), 0o755))
	_, err := makeFolder(filepath.Join(testkit.Bin(t), "miniplane"), dir)
	if err == nil || !strings.Contains(err.Error(), program+" is there already") {
		t.Errorf("it ends with %v", err)
	}
	if entries := testkit.Must(os.ReadDir(dir))(t); len(entries) != 1 || string(testkit.Must(os.ReadFile(program))(t)) != "real" {
		t.Errorf("the folder now has %v", entries)
	}
}

// An import too many in package launch would make each of envtest's three extra launches a whole one.
func TestHelpIsGivenBeforeKubernetesIsInitialised(t *testing.T) {
	t.Parallel()
	for name, listed := range map[string]string{"etcd": "unsafe-no-fsync", "kube-apiserver": ""} {
		command := exec.Command(filepath.Join(ours(t), name), "--help")
		command.Env = []string{"GODEBUG=inittrace=1"}
		out := string(testkit.Must(command.CombinedOutput())(t))
		if !strings.Contains(out, "init os ") || regexp.MustCompile(`init (net |k8s\.io/api/|google\.golang\.org/protobuf/types/)`).MatchString(out) {
			t.Errorf("%s initialises too much:\n%s", name, out)
		}
		if !strings.Contains(out, "\n  --"+listed) && listed != "" || strings.Contains(out, "--insecure-port") {
			t.Errorf("envtest would misread the help of %s:\n%s", name, out)
		}
	}
}
