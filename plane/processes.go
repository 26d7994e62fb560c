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

// Processes is what the parent of a cluster in four processes knows: its folders, and how to launch
// each child.
type Processes struct {
	config      Config
	selection   Selection
	home, state *Folder
}

// Launch is a part, and the flags that it needs beside the user's.
type Launch struct {
	Part string
	Args []string
}

// OpenProcesses takes the folders.
func OpenProcesses(config Config) (p *Processes, err error) {
	if err := config.Check(); err != nil {
		return nil, err
	}
	p = &Processes{config: config}
	if p.selection, err = ParseSelection(config.Enabled); err != nil {
		return nil, err
	}
	// The main lock is the child apiserver's, unless that works somewhere else.
	lock, files := "parent."+lockFile, config.files()
	if config.Ephemeral {
		lock = lockFile
	} else {
		files = slices.Concat(files, partKubeconfigs(), []string{childKubeconfig})
	}
	if p.home, err = lockFolder(config.DataDir, lock, files...); err != nil {
		return nil, err
	}
	p.state = p.home
	if config.Ephemeral {
		p.state = &Folder{}
		if p.state.dir, err = os.MkdirTemp("", "miniplane-"); err != nil {
			p.home.Close()
			return nil, err
		}
	}
	return p, nil
}

// Close gives the folders up, once the children have ended.
func (p *Processes) Close() {
	if p.config.Ephemeral {
		_, _ = os.RemoveAll(p.state.dir), p.home.removeKubeconfig(kubeconfig.File) // nothing depends on them
	}
	p.home.Close()
}

// APIServer returns the first launch.
func (p *Processes) APIServer() Launch {
	launch := Launch{Part: "apiserver", Args: []string{"--data-dir=" + p.state.dir, "--kubeconfig-name=" + childKubeconfig}}
	if p.config.Ephemeral {
		launch.Args = append(launch.Args, "--no-fsync")
	}
	return launch
}

// Again turns the apiserver's first command line into one that starts it again where it was.
func (*Processes) Again(args []string, server string) []string {
	args = slices.DeleteFunc(slices.Clone(args), func(arg string) bool {
		name, _, _ := strings.Cut(arg, "=")
		return slices.Contains([]string{"--nodes", "--from-snapshot", "--from-dump", "--kubeconfig-name"}, name)
	})
	if !slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--listen=") }) {
		args = append(args, "--listen="+strings.TrimPrefix(server, "https://"))
	}
	return args
}

// Parts returns the other launches, once the apiserver is ready.
func (p *Processes) Parts() (launches []Launch, err error) {
	n, err := p.state.node()
	if err != nil {
		return nil, err
	}
	for _, part := range p.selection.Parts() {
		credentials := "--kubeconfig=" + p.state.Path(PartKubeconfig(part))
		if part != Kubelet {
			launches = append(launches, Launch{Part: part, Args: []string{credentials}})
			continue
		}
		for _, host := range n.kubelets(p.config.Kubelet, p.state.dir) {
			launches = append(launches, Launch{Part: part, Args: []string{credentials, "--hostname-override=" + host.Name, "--data-dir=" + host.DataDir}})
		}
	}
	return launches, nil
}

// Announce waits for what the children still have to do for each other, writes the kubeconfig, and
// returns the API's URL.
func (p *Processes) Announce(ctx context.Context) (string, error) {
	config, servers, err := kubeconfig.Load(p.state.Path(childKubeconfig))
	if err != nil {
		return "", err
	}
	client, err := kube.NewClient(config)
	if err != nil {
		return "", err
	}
	err = idle.AtStart(ctx, p.config.Log, func(ctx context.Context) error {
		return wait.PollUntilContextCancel(ctx, 5*time.Millisecond, true, func(ctx context.Context) (bool, error) {
			nodes, err := kube.For(client, kube.Nodes).List(ctx, "", metav1.ListOptions{})
			return !p.selection["nodelifecycle"] || !slices.ContainsFunc(nodes, stillTainted), err
		})
	})
	if err != nil {
		return "", err
	}
	return config.Host, p.home.scratch().writeKubeconfig(kubeconfig.File, config, servers)
}

// stillTainted holds for a node that has come up, and has yet to lose the taint that it was born with.
func stillTainted(node *corev1.Node) bool {
	return machine.Ready(node) && slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeNotReady })
}
