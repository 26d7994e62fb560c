package stored

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/fleet"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func writeBulk(api *testkit.API, size int) error {
	_, err := kube.For(api.Client, kube.ConfigMaps).Create(api.T.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", GenerateName: "bulk-", Labels: map[string]string{"bulky": "yes"}},
		Data:       map[string]string{"bulk": strings.Repeat("x", size)},
	})
	return err
}

// fillUp writes until it is refused, and returns how many writes were acknowledged.
func fillUp(api *testkit.API, words string) int {
	for stored := range 1000 {
		if err := writeBulk(api, 500<<10); err != nil {
			if !strings.Contains(err.Error(), words) {
				api.T.Fatalf("want %q in: %v", words, err)
			}
			return stored
		}
	}
	api.T.Fatal("no write is refused")
	return 0
}

func wantAfterACrash(t *testing.T, node *fleet.Node, stored int) {
	t.Helper()
	node.Kill()
	node.Start()
	if kept := len(testkit.List(node.Await().API, kube.ConfigMaps, "default", "bulky")); kept != stored || kept == 0 {
		t.Fatalf("%d objects were acknowledged, and %d are there", stored, kept)
	}
}

// emptyAndRefill checks that deleting makes room for half as much again, at the least.
func emptyAndRefill(api *testkit.API, stored int) {
	testkit.Check(api.T, kube.For(api.Client, kube.ConfigMaps).DeleteCollection(api.T.Context(), "default", metav1.ListOptions{LabelSelector: "bulky"}, metav1.DeleteOptions{}))
	for range stored/2 + 1 {
		testkit.Eventually(api.T, func() error { return writeBulk(api, 500<<10) })
	}
}

func TestFullQuotaRefusesWritesUntilRoomIsMade(t *testing.T) {
	t.Parallel()
	node := fleet.Up(t, t.TempDir(), "--quota-backend-bytes=8000000")
	stored := fillUp(node.API, "--quota-backend-bytes")
	wantAfterACrash(t, node, stored)
	emptyAndRefill(node.API, stored)
}

func smallDisk(t *testing.T, size string) string {
	dir := t.TempDir()
	if output, err := exec.Command("mount", "-t", "tmpfs", "-o", "size="+size, "tmpfs", dir).CombinedOutput(); err != nil {
		t.Skipf("skipped: a small disk needs the right to mount one: %s", output)
	}
	t.Cleanup(func() { testkit.Check(t, exec.Command("umount", dir).Run()) })
	return dir
}

func TestFullDiskLosesNothingAndTakesWritesOnceObjectsAreDeleted(t *testing.T) {
	for name, crash := range map[string]bool{"while running": false, "after a crash": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node := fleet.Up(t, smallDisk(t, "300m"))
			stored := fillUp(node.API, "free some space")
			if crash {
				wantAfterACrash(t, node, stored)
			}
			emptyAndRefill(node.API, stored)
		})
	}
}

// hogAll takes the rest of a disk for a file, and returns its path.
func hogAll(t *testing.T, disk string) string {
	hog := testkit.Must(os.Create(filepath.Join(disk, "hog")))(t)
	var err error
	for block := make([]byte, 1<<20); err == nil; {
		_, err = hog.Write(block)
	}
	testkit.Check(t, hog.Close())
	if !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
	return hog.Name()
}

func TestADiskThatAnotherProgramFillsEndsNothing(t *testing.T) {
	t.Parallel()
	disk := smallDisk(t, "400m")
	node := fleet.Up(t, filepath.Join(disk, "data"))
	stored := 0
	for ; stored < 20; stored++ {
		testkit.Check(t, writeBulk(node.API, 500<<10))
	}
	hog := hogAll(t, disk)
	stored += fillUp(node.API, "free some space")
	for range 200 { // what is let through while there is any way to
		if writeBulk(node.API, 1) == nil {
			stored++
		}
		_, _ = node.API.Client.Bytes(t.Context(), kube.Request{Method: "DELETE", Path: "/api/v1/namespaces/default/serviceaccounts/default"})
	}
	if kept := len(testkit.List(node.API, kube.ConfigMaps, "default", "bulky")); kept != stored {
		t.Fatalf("%d objects were acknowledged, and %d are read", stored, kept)
	}

	testkit.Check(t, os.Remove(hog))
	testkit.Eventually(t, func() error { return writeBulk(node.API, 500<<10) })
	apply(node.API, stage.App{Name: "web"}.As("Deployment"))
	awaitReady(node.API, 1)
	wantAfterACrash(t, node, stored+1)
}

// threeControlNodes keeps the first two on one disk, and the third on another or the same.
func threeControlNodes(t *testing.T, disk, thirdsDisk string) (first, third *fleet.Node) {
	first = fleet.Up(t, filepath.Join(disk, "first"), "--nodes=0")
	fleet.Join(t, first.Invitation("--control-plane"), "second", filepath.Join(disk, "second")).Await()
	return first, fleet.Join(t, first.Invitation("--control-plane"), "third", filepath.Join(thirdsDisk, "third")).Await()
}

func TestControlNodesThatFillOneDiskLeaveRoomForEachOthersLogs(t *testing.T) {
	t.Parallel()
	disk := smallDisk(t, "860m")
	first, _ := threeControlNodes(t, disk, disk)
	stored := fillUp(first.API, "free some space")
	testkit.Eventually(t, func() error { // the refusal may have begun a defragmentation, whose copy takes room for a moment
		var space syscall.Statfs_t
		testkit.Check(t, syscall.Statfs(disk, &space))
		if free := space.Bavail * uint64(space.Bsize); free < 3*64e6 {
			return fmt.Errorf("%d MiB are left for three log files", free>>20)
		}
		return nil
	})
	emptyAndRefill(first.API, stored)
}

func TestAControlNodeWithAFullDiskSitsOutItsPeersWritesAndCatchesUp(t *testing.T) {
	t.Parallel()
	disk := smallDisk(t, "700m")
	first, third := threeControlNodes(t, t.TempDir(), disk)
	hog := hogAll(t, disk)
	const writers, each = 12, 5
	var writes sync.WaitGroup
	for range writers {
		writes.Go(func() {
			for range each {
				if err := writeBulk(first.API, 900<<10); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writes.Wait()
	third.Process.Await("the disk is full")
	if strings.Contains(third.Printed(), "room again") {
		t.Errorf("it listens to its peers on a full disk:\n%s", third.Printed())
	}

	testkit.Check(t, os.Remove(hog))
	testkit.Eventually(t, func() error { return writeBulk(third.API, 1) })
	if kept := len(testkit.List(third.API, kube.ConfigMaps, "default", "bulky")); kept <= writers*each {
		t.Errorf("it has only %d objects", kept)
	}
}

func TestAStartOnAFullDiskSaysSoAndWorksOnceThereIsRoom(t *testing.T) {
	t.Parallel()
	for _, size := range []string{"20m", "100m"} { // too small for etcd's log, and for its reserve
		options := cluster.Options{DataDir: smallDisk(t, size)}
		if _, err := cluster.Start(t.Context(), options); !strings.Contains(fmt.Sprint(err), "free some space") {
			t.Fatalf("on %s the start gave %v", size, err)
		}
		testkit.Check(t, exec.Command("mount", "-o", "remount,size=400m", options.DataDir).Run())
		s := stage.Start(t, options)
		s.Want("nodes", stage.Names(testkit.List(s, kube.Nodes, "", "")), "[control-1 node-1 node-2 node-3]")
		s.Cluster.Cluster.Stop()
	}
}
