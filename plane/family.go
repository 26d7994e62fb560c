package plane

import (
	"context"
	"os"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/protocol/kubeconfig"
	"github.com/miniplane/miniplane/internal/runtime/idle"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// childKubeconfig is where the child apiserver puts the administrator's kubeconfig, which must not
// appear under its own name until the other children are ready too.
const childKubeconfig = "admin." + kubeconfig.File

// Family is what the parent of a cluster in four processes knows: its folders, and how to launch
// each child.
type Family struct {
	config      Config
	selection   Selection
	home, state *Folder
}

// Launch is a part, and the flags that it needs beside the user's.
type Launch struct {
	Part string
	Args []string
}

// OpenFamily takes the folders.
func OpenFamily(config Config) (f *Family, err error) {
	if err := config.Check(); err != nil {
		return nil, err
	}
	f = &Family{config: config}
	if f.selection, err = ParseSelection(config.Enabled); err != nil {
		return nil, err
	}
	// The main lock is the child apiserver's, unless that works somewhere else.
	lock, files := "parent."+lockFile, config.files()
	if config.Ephemeral {
		lock = lockFile
	} else {
		files = slices.Concat(files, partKubeconfigs(), []string{childKubeconfig})
	}
	if f.home, err = lockFolder(config.DataDir, lock, files...); err != nil {
		return nil, err
	}
	f.state = f.home
	if config.Ephemeral {
		f.state = &Folder{}
		if f.state.dir, err = os.MkdirTemp("", "miniplane-"); err != nil {
			f.home.Close()
			return nil, err
		}
	}
	return f, nil
}

// Close gives the folders up, once the children have ended.
func (f *Family) Close() {
	if f.config.Ephemeral {
		_, _ = os.RemoveAll(f.state.dir), f.home.removeKubeconfig(kubeconfig.File) // nothing depends on them
	}
	f.home.Close()
}

// APIServer returns the first launch.
func (f *Family) APIServer() Launch {
	launch := Launch{Part: "apiserver", Args: []string{"--data-dir=" + f.state.dir, "--kubeconfig-name=" + childKubeconfig}}
	if f.config.Ephemeral {
		launch.Args = append(launch.Args, "--no-fsync")
	}
	return launch
}

// Again turns the apiserver's first command line into one that starts it again where it was.
func (*Family) Again(args []string, server string) []string {
	args = slices.DeleteFunc(slices.Clone(args), func(arg string) bool {
		name, _, _ := strings.Cut(arg, "=")
		return slices.Contains([]string{"--nodes", "--from-snapshot", "--kubeconfig-name"}, name)
	})
	if !slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--listen=") }) {
		args = append(args, "--listen="+strings.TrimPrefix(server, "https://"))
	}
	return args
}

// Parts returns the other launches, once the apiserver is ready.
func (f *Family) Parts() (launches []Launch, err error) {
	n, err := f.state.node()
	if err != nil {
		return nil, err
	}
	for _, part := range f.selection.Parts() {
		credentials := "--kubeconfig=" + f.state.Path(PartKubeconfig(part))
		if part != Kubelet {
			launches = append(launches, Launch{Part: part, Args: []string{credentials}})
			continue
		}
		for _, host := range n.kubelets(f.config.Kubelet, f.state.dir) {
			launches = append(launches, Launch{Part: part, Args: []string{credentials, "--hostname-override=" + host.Name, "--data-dir=" + host.DataDir}})
		}
	}
	return launches, nil
}

// Announce waits for what the children still have to do for each other, writes the kubeconfig, and
// returns the API's URL.
func (f *Family) Announce(ctx context.Context) (string, error) {
	config, servers, err := kubeconfig.Load(f.state.Path(childKubeconfig))
	if err != nil {
		return "", err
	}
	client, err := kube.NewClient(config)
	if err != nil {
		return "", err
	}
	err = idle.AtStart(ctx, f.config.Log, func(ctx context.Context) error {
		return wait.PollUntilContextCancel(ctx, 5*time.Millisecond, true, func(ctx context.Context) (bool, error) {
			nodes, err := kube.For(client, kube.Nodes).List(ctx, "", metav1.ListOptions{})
			return !f.selection["nodelifecycle"] || !slices.ContainsFunc(nodes, stillTainted), err
		})
	})
	if err != nil {
		return "", err
	}
	return config.Host, f.home.scratch().writeKubeconfig(kubeconfig.File, config, servers)
}

// stillTainted holds for a node that has come up, and has yet to lose the taint that it was born with.
func stillTainted(node *corev1.Node) bool {
	return machine.Ready(node) && slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeNotReady })
}
