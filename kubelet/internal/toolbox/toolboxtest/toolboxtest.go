// Package toolboxtest makes containers for tests, without a cluster.
package toolboxtest

import (
	"os"
	"testing"
	"time"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/kubelet/internal/kernel"
	"github.com/miniplane/miniplane/kubelet/internal/toolbox"
	"github.com/miniplane/miniplane/kubelet/internal/vfs"
)

// Box returns a container of an image, without volumes or a Launch. Its files are dated by now.
func Box(t testing.TB, image string, user vfs.User, now func() time.Time) *kernel.Box {
	t.Helper()
	root, err := os.OpenRoot(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { root.Close() })
	model := toolbox.Of(image)
	generated := map[string]string{"/etc/hostname": "web\n", "/etc/hosts": "127.0.0.1\tlocalhost\n", "/etc/resolv.conf": "nameserver 10.96.0.10\n"}
	return &kernel.Box{
		Pod: kube.Key{Namespace: "default", Name: "web"}, Name: "main", Hostname: "web", Image: model,
		UID: user.UID, GID: user.GID, Groups: user.Groups,
		Files: vfs.New(vfs.Config{
			Disk: vfs.NewDisk(func() *os.Root { return root }, now), User: user, Image: model.Files(), Folder: "own/main", Unit: "own", Fresh: true,
			Size: 1 << 30, Scratch: "/dev/termination-log", Generate: func(name string) string { return generated[name] },
		}),
	}
}
