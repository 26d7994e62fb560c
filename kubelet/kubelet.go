// Package kubelet is the node agent. One kubelet is a host: it runs every node labelled
// miniplane.dev/host with its name, and the pods on them, and keeps their volumes in one folder.
//
// It pulls no image: what a pod does comes from its annotations, its profiles or its shell script. It is a plain API client, and
// works against upstream's apiserver too. The cluster's first kubelet also adopts the nodes that
// name no host, and makes the nodes of each NodeGroup.
//
// Its Go names are not for other programs, and may change in any release.
package kubelet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/kubelet/internal/cloud"
	"github.com/miniplane/miniplane/kubelet/internal/host"
	"github.com/miniplane/miniplane/kubelet/internal/pods"
	"github.com/miniplane/miniplane/kubelet/internal/server"
	"github.com/miniplane/miniplane/kubelet/internal/storage"
)

const defaultListen = "127.0.0.1:0"

// Options configures a kubelet. The zero value works.
type Options struct {
	// Name is the host's name, "local" by default. It must be the same after a restart, and differ
	// from that of every other kubelet.
	Name string
	// DataDir holds the volumes, under volumes/. Without it they last until the kubelet stops.
	DataDir string
	// Listen is where the apiserver reaches the kubelet, by default a free port on loopback.
	Listen string
	// Nodes are registered when the kubelet starts, unless they exist.
	Nodes []string
	// AllowedUnsafeSysctls are the sysctls that pods may set beside the safe ones. A name may end in *.
	AllowedUnsafeSysctls []string

	// FaultOfNewNode, if set, gives the fault with which a node arrives. It is for a scenario that runs in this process.
	FaultOfNewNode func(*corev1.Node) miniplanev1.NodeFault
}

// AddFlags adds a flag for each option but DataDir, which belongs to the command, and a scenario's.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.Name, "hostname-override", cmp.Or(o.Name, machine.FirstHost), "name of the kubelet's host, which its nodes carry in the label miniplane.dev/host")
	flags.StringVar(&o.Listen, "kubelet-listen", cmp.Or(o.Listen, defaultListen), "address at which the apiserver reaches the kubelet")
	flags.StringSliceVar(&o.Nodes, "register-nodes", o.Nodes, "names of nodes that the kubelet registers when it starts")
	flags.StringSliceVar(&o.AllowedUnsafeSysctls, "allowed-unsafe-sysctls", o.AllowedUnsafeSysctls, "sysctls that pods may set beside the safe ones, such as net.core.somaxconn or kernel.msg*")
}

// Register adds the kubelet's loops and its port to a runner.
func Register(r *runner.Runner, o Options, nearby *kubeletapi.Nearby) error {
	name := cmp.Or(o.Name, machine.FirstHost)
	if problems := validation.IsValidLabelValue(name); len(problems) > 0 {
		return fmt.Errorf("%q cannot name a host: %s", name, strings.Join(problems, "; "))
	}
	sysctls := pods.Sysctls(o.AllowedUnsafeSysctls)
	if err := sysctls.Check(); err != nil {
		return fmt.Errorf("--allowed-unsafe-sysctls: %w", err)
	}
	r = r.Named("kubelet")
	folders := registerFolders(r, o.DataDir)
	h := host.New(r.Named("kubelet"), name) // named again, so that heartbeats do not queue behind pods
	h.FaultOfNewNode = o.FaultOfNewNode
	manager := pods.Register(r, h, folders, sysctls)
	port := server.New(r, manager, folders)
	r.OnStart(func(context.Context) (err error) {
		h.Endpoint, err = port.Listen(cmp.Or(o.Listen, defaultListen))
		return err
	})
	r.Serve(port.Serve)
	withdraw := func() {} // a start may end before it gets there
	r.OnStart(func(context.Context) error {
		withdraw = nearby.Add(h.Endpoint, manager)
		return nil
	})
	r.OnStop(func() { withdraw() })
	h.Register(o.Nodes)
	cloud.Register(r.Named("cloud"), h)
	storage.Register(r.Named("provisioner"), h, folders)
	return nil
}

// registerFolders returns the volumes' folders, which are open while the runner runs.
func registerFolders(r *runner.Runner, dataDir string) *storage.Folders {
	folders, temporary := &storage.Folders{}, ""
	r.OnStart(func(context.Context) (err error) {
		if dataDir == "" {
			if temporary, err = os.MkdirTemp("", "miniplane-kubelet-"); err != nil {
				return err
			}
		}
		return folders.Open(filepath.Join(cmp.Or(dataDir, temporary), "volumes"))
	})
	r.Serve(func(ctx context.Context) error {
		<-ctx.Done()
		return errors.Join(folders.Close(), os.RemoveAll(temporary))
	})
	return folders
}
