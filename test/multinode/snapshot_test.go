package multinode

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/fleet"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func TestSnapshotCarriesObjectsTheClockAndEveryKubeletsFiles(t *testing.T) {
	t.Parallel()
	first, file := fleet.Up(t, t.TempDir(), "--nodes=1"), filepath.Join(t.TempDir(), "snapshot")
	first.API.Minictl("time", "skip", "1h")
	worker := fleet.Join(t, first.Invitation(), "worker", t.TempDir()).Await()
	apply(first.API, keeper("near", "node-1")+keeper("far", "worker"))
	writeFile(first.API, "near-0")
	writeFile(first.API, "far-0")
	first.API.Minictl("exec", "near-0", "--", "sh", "-c", "ln -s /data/file /data/link; chown 7:8 /data/file; chmod 400 /data/file; touch -d 2020-01-01 /data/file")
	uid := testkit.Get(first.API, kube.Pods, "default", "far-0").UID
	first.API.Minictl("snapshot", "save", file)
	whole := testkit.Must(os.ReadFile(file))(t)

	worker.Kill()
	printed, _ := first.API.TryMinictl("", "snapshot", "save", file)
	contains(t, printed, "no snapshot was saved")
	contains(t, printed, "worker")
	first.Kill()

	restored := fleet.Up(t, t.TempDir(), "--from-snapshot", file)
	awaitFile(restored.API, "near-0", "near-0")
	awaitFile(restored.API, "far-0", "far-0")
	contains(t, restored.API.Minictl("exec", "near-0", "--", "stat", "-Lc", "%u:%g %a %y", "/data/link"), "7:8 400 2020-01-01")
	contains(t, string(testkit.Get(restored.API, kube.Pods, "default", "far-0").UID), string(uid))
	clock := testkit.Must(kube.JSON[controlapi.Clock](t.Context(), restored.API.Client, kube.Request{Path: controlapi.PathClock}))(t)
	if clock.Offset.Duration < 55*time.Minute {
		t.Errorf("the restored clock is %s ahead, and was an hour", clock.Offset)
	}

	flipped := bytes.Clone(whole)
	flipped[len(flipped)/2] ^= 1
	fresh := t.TempDir()
	for _, tc := range []struct {
		data       []byte
		dir, words string
	}{
		{whole[:len(whole)-1], fresh, "snapshot"}, {whole[:len(whole)/2], fresh, "snapshot"}, {flipped, fresh, "snapshot"}, {nil, fresh, "snapshot"},
		{whole, first.Dir, "--data-dir"},
	} {
		testkit.Check(t, os.WriteFile(file, tc.data, 0o600))
		p := testkit.Spawn(t, "up", "--data-dir", tc.dir, "--listen=127.0.0.1:0", "--dns-listen=127.0.0.1:0", "--from-snapshot", file)
		contains(t, fmt.Sprint("exit ", p.Exit()), "exit 1")
		contains(t, p.Printed(), tc.words)
	}
	awaitPods(fleet.Up(t, fresh).API, "near", 0, "")
	first.Start()
	awaitFile(first.Await().API, "near-0", "near-0")
}

// Each archive in testdata is the data folder of a release, after `miniplane up`, the walk-through's
// StatefulSet, and a file written in db-0. Each snapshot is of such a cluster.
func TestSnapshotsOfEarlierReleasesOpen(t *testing.T) {
	t.Parallel()
	snapshots := testkit.Must(filepath.Glob("testdata/*.snapshot"))(t)
	if len(snapshots) == 0 {
		t.Fatal("there are no snapshots to open")
	}
	for _, file := range snapshots {
		wantWhole(t, fleet.Up(t, t.TempDir(), "--from-snapshot", file))
	}
}

// wantWhole checks a cluster of an earlier release, and checks it again once it has been migrated.
func wantWhole(t *testing.T, node *fleet.Node) {
	for again := range 2 {
		if again == 1 {
			node.Kill()
			node = fleet.Up(t, node.Dir)
		}
		awaitPods(node.API, "db", 3, "postgres:16")
		awaitFile(node.API, "db-0", "db-0")
		if printed := node.Printed(); strings.Contains(printed, "level=") {
			t.Errorf("the start has logged:\n%s", printed)
		}
	}
	contains(t, string(testkit.Must(os.ReadFile(filepath.Join(node.Dir, "format")))(t)), "2")
}

func TestDataFoldersOfEarlierReleasesOpen(t *testing.T) {
	t.Parallel()
	archives := testkit.Must(filepath.Glob("testdata/*.tar.gz"))(t)
	if len(archives) == 0 {
		t.Fatal("there are no data folders to open")
	}
	for _, archive := range archives {
		dir := t.TempDir()
		testkit.Check(t, exec.Command(testkit.Program(t, "tar"), "-xzf", archive, "-C", dir).Run())
		opened := fleet.Up(t, dir)
		opened.API.Minictl("get", "--namespace=kube-system", "clusterrole/system:node", "role/extension-apiserver-authentication-reader",
			"configmap/extension-apiserver-authentication", "servicecidr/kubernetes", "ipaddress/10.96.0.1")
		wantWhole(t, opened)
	}
}
