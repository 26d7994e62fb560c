package multinode

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/miniplane/miniplane/test/internal/fleet"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// own holds the user's files, each with a text that a careless reader could take for miniplane's.
type own map[string]string

func ownFiles(names ...string) own {
	files := own{}
	for _, name := range names {
		files[name] = "the user's " + name
	}
	for name, text := range map[string]string{"format": "1\n", "node.json": `{"name": "mine"}`, "kubeconfig": "\ncurrent-context: miniplane\n"} {
		if files[name] != "" {
			files[name] = text
		}
	}
	return files
}

func (o own) put(t *testing.T, dir string) string {
	t.Helper()
	for name, text := range o {
		testkit.Check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		testkit.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return dir
}

func (o own) check(t *testing.T, dir, after string) {
	t.Helper()
	for name, text := range o {
		if got, err := os.ReadFile(filepath.Join(dir, name)); string(got) != text {
			t.Errorf("after %s, the user's %s holds %.40q: %v", after, name, got, err)
		}
	}
}

// strangers returns the files in a folder that are neither the user's nor locks nor the ledger.
func (o own) strangers(t *testing.T, dir string) (names []string) {
	t.Helper()
	testkit.Check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && o[name] == "" && !strings.HasSuffix(name, "lock") && !strings.HasPrefix(name, "made-by-miniplane/") {
			names = append(names, name)
		}
		return err
	}))
	return names
}

var freePorts = []string{"--listen=127.0.0.1:0", "--dns-listen=127.0.0.1:0"}

func TestACommandRefusesToWriteWhereTheUsersFilesAre(t *testing.T) {
	t.Parallel()
	first, saved := fleet.Up(t, t.TempDir(), "--nodes=0"), filepath.Join(t.TempDir(), "snapshot")
	first.API.Minictl("snapshot", "save", saved)
	const control = "format node.json kubeconfig pki/ca.crt pki/ca.key pki/peer.key etcd/member/snap/db volumes/pods/mine/file"
	for _, c := range []struct {
		command []string
		names   string
	}{
		{append([]string{"up"}, freePorts...), control},
		{append([]string{"up", "--processes"}, freePorts...), "kubeconfig admin.kubeconfig kubelet.kubeconfig"},
		{append([]string{"up", "--ephemeral"}, freePorts...), "kubeconfig"},
		{append([]string{"up", "--ephemeral", "--processes"}, freePorts...), "kubeconfig"},
		{append([]string{"up", "--from-snapshot", saved}, freePorts...), "node.json restoring/file hosts/file"},
		{[]string{"apiserver", "--listen=127.0.0.1:0"}, "scheduler.kubeconfig"},
		{[]string{"kubelet", "--hostname-override=other", "--kubeconfig", first.API.Kubeconfig()}, "volumes/pods/mine/file"},
		{first.Invitation(), "format node.json kubelet.kubeconfig pki/ca.crt volumes/pods/mine/file"},
		{append(first.Invitation("--control-plane"), freePorts...), control},
		{[]string{"leave"}, "node.json"},
	} {
		for name := range strings.FieldsSeq(c.names) {
			files := ownFiles(name)
			dir, what := files.put(t, t.TempDir()), fmt.Sprint(c.command[:min(2, len(c.command))], " beside ", name)
			p := testkit.Spawn(t, slices.Concat(c.command, []string{"--data-dir", dir})...)
			p.Await("--data-dir")
			if code := p.Exit(); code != 1 || strings.Count(p.Printed(), "\n") != 1 {
				t.Errorf("%s: exit code %d after:\n%s", what, code, p.Printed())
			}
			files.check(t, dir, what)
		}
	}
}

func TestANodeComesAndGoesAmongTheUsersFiles(t *testing.T) {
	t.Parallel()
	first := fleet.Up(t, t.TempDir(), "--nodes=0")
	beside := []string{"pki/mine.key", "etcd/notes", "format.new", "node.json.new", "restoring/file"}
	for _, c := range []struct {
		flags []string
		files own
	}{
		{nil, ownFiles(slices.Concat(beside, []string{"kubeconfig", "scheduler.kubeconfig", "pki/ca.key", "etcd/member/file"})...)},
		{[]string{"--control-plane"}, ownFiles(append(beside, "kubelet.kubeconfig")...)},
	} {
		dir := c.files.put(t, t.TempDir())
		late := fleet.Join(t, first.Invitation(append(c.flags, "--ttl=1ns")...), "late", dir)
		late.Exit()
		contains(t, late.Printed(), "expired")
		c.files.check(t, dir, "a failed join")

		for _, name := range []string{"first", "again"} {
			n := fleet.Join(t, first.Invitation(c.flags...), fmt.Sprint(name, len(c.flags)), dir).Await()
			printed, _ := n.Leave()
			contains(t, printed, "has left")
			n.Exit()
			c.files.check(t, dir, "leave")
			if left := c.files.strangers(t, dir); len(left) > 0 {
				t.Errorf("leave has left %v", left)
			}
		}
	}
}

func TestAFolderWithoutALedgerIsKnownByItsFiles(t *testing.T) {
	t.Parallel()
	forget := func(dir string) { testkit.Check(t, os.RemoveAll(filepath.Join(dir, "made-by-miniplane"))) }
	first := fleet.Up(t, t.TempDir(), "--nodes=0")
	worker := fleet.Join(t, first.Invitation(), "worker", t.TempDir()).Await()
	apply(first.API, keeper("far", "worker"))
	writeFile(first.API, "far-0")
	worker.Kill()
	forget(worker.Dir)
	files := ownFiles("kubeconfig", "pki/ca.key")
	files.put(t, worker.Dir)
	worker.Start()
	worker.Await()
	awaitFile(first.API, "far-0", "far-0")
	worker.Leave()
	worker.Exit()
	files.check(t, worker.Dir, "leave")
	forget(worker.Dir) // which now has only volumes
	fleet.Join(t, first.Invitation(), "second", worker.Dir).Await()

	dir := t.TempDir()
	for range 2 {
		up, _ := testkit.Up(t, dir, "--ephemeral", "--nodes=0")
		up.End(syscall.SIGKILL) // which leaves its kubeconfig
		forget(dir)
	}
}

func TestWhatTheUserAddsToTheKubeconfigStays(t *testing.T) {
	t.Parallel()
	addTo := func(path, current string) {
		file := testkit.Must(clientcmd.LoadFromFile(path))(t)
		file.Clusters["prod"] = &clientcmdapi.Cluster{Server: "https://127.0.0.1:1"}
		file.AuthInfos["prod"] = &clientcmdapi.AuthInfo{Token: "precious"}
		file.Contexts["prod"] = &clientcmdapi.Context{Cluster: "prod", AuthInfo: "prod"}
		file.Contexts["miniplane"].Namespace, file.CurrentContext = "kube-system", current
		testkit.Check(t, clientcmd.WriteToFile(*file, path))
	}
	want := func(path, after string, entries int) *clientcmdapi.Config {
		t.Helper()
		file := testkit.Must(clientcmd.LoadFromFile(path))(t)
		if len(file.Clusters) != entries || len(file.AuthInfos) != entries || len(file.Contexts) != entries || file.AuthInfos["prod"].Token != "precious" {
			t.Fatalf("after %s the kubeconfig has %v", after, file.Contexts)
		}
		return file
	}
	first := fleet.Up(t, t.TempDir(), "--nodes=0")
	path := first.API.Kubeconfig()
	addTo(path, "prod")
	first.Kill()
	first.Start()
	first.Await()
	if file := want(path, "a restart", 2); file.CurrentContext != "miniplane" || file.Contexts["miniplane"].Namespace != "kube-system" {
		t.Errorf("the context is %s: %+v", file.CurrentContext, file.Contexts["miniplane"])
	}

	worker := fleet.Join(t, first.Invitation(), "worker", t.TempDir()).Await()
	addTo(filepath.Join(worker.Dir, "kubelet.kubeconfig"), "miniplane")
	worker.Leave()
	worker.Exit()
	want(filepath.Join(worker.Dir, "kubelet.kubeconfig"), "leave", 1)

	for _, flags := range [][]string{{"--ephemeral"}, {"--ephemeral", "--processes"}} {
		dir := t.TempDir()
		for range 2 {
			up, _ := testkit.Up(t, dir, append(flags, "--nodes=0")...)
			addTo(filepath.Join(dir, "kubeconfig"), "prod")
			up.End(syscall.SIGTERM)
			want(filepath.Join(dir, "kubeconfig"), fmt.Sprint(flags), 1)
		}
	}

	first.Kill()
	testkit.Check(t, os.WriteFile(path, []byte("users: [{name: precious"), 0o600))
	first.Start()
	first.Await()
	aside := testkit.Must(filepath.Glob(path + ".unreadable-*"))(t)
	if len(aside) != 1 {
		t.Fatalf("a kubeconfig with a typing error is at %v", aside)
	}
	contains(t, string(testkit.Must(os.ReadFile(aside[0]))(t)), "precious")
}

func TestMinictlReplacesOnlyFilesOfItsOwn(t *testing.T) {
	t.Parallel()
	first := fleet.Up(t, t.TempDir(), "--nodes=0")
	files := ownFiles("kubeconfig.crt", "thesis")
	files.put(t, first.Dir)
	contains(t, first.API.Minictl("env"), "kubeconfig.miniplane.crt")
	printed, _ := first.API.TryMinictl("", "snapshot", "save", filepath.Join(first.Dir, "thesis"))
	contains(t, printed, "is no snapshot")
	files.check(t, first.Dir, "env and snapshot save")

	link := filepath.Join(first.Dir, "latest")
	testkit.Check(t, os.Symlink("saved", link))
	for range 2 {
		first.API.Minictl("snapshot", "save", link)
		contains(t, testkit.Must(os.Readlink(link))(t), "saved")
	}
}
