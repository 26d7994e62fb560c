package plane

import (
	"cmp"
	"path/filepath"

	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/kubelet"
)

const nodeFile = "node.json"

// node is what a data folder remembers of the node that runs in it.
type node struct {
	Name string          `json:"name"`
	Role controlapi.Role `json:"role"`
	// Joined is set unless the cluster began here.
	Joined bool `json:"joined,omitempty"`
	// Listen and Advertise are the flags that it joined with.
	Listen    string `json:"listen,omitempty"`
	Advertise string `json:"advertise,omitempty"`
	APIPort   int    `json:"apiPort,omitempty"`
	PeerPort  int    `json:"peerPort,omitempty"`
	// Peers is the cluster as it was when a control node joined, for its member's first start.
	Peers map[string]string `json:"peers,omitempty"`
	// Guests are the kubelets of a snapshot's other hosts, which run here too.
	Guests []string `json:"guests,omitempty"`
}

// kubelets returns the options of the kubelets that run on a control node: its own, and its guests.
func (n node) kubelets(own kubelet.Options, dir string) []kubelet.Options {
	own.DataDir = dir
	if n.Joined {
		own.Name = n.Name
	}
	all := []kubelet.Options{own}
	for _, guest := range n.Guests {
		all = append(all, kubelet.Options{Name: guest, DataDir: filepath.Join(dir, guestsDir, guest), AllowedUnsafeSysctls: own.AllowedUnsafeSysctls})
	}
	return all
}

func hostLock(name string) string { return "kubelet-" + name + ".lock" }

// lockHost gives a kubelet the folder for its volumes, and keeps another of its name out.
func lockHost(k kubelet.Options) (*Folder, error) {
	f, err := lockFolder(k.DataDir, hostLock(cmp.Or(k.Name, machine.FirstHost)), volumesDir)
	if err != nil {
		return nil, err
	}
	if err := f.claim(volumesDir); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// claimRestoredVolumes lists the volumes that a snapshot has brought for its other hosts as theirs.
func (c *Control) claimRestoredVolumes() error {
	for _, guest := range c.node.Guests {
		if err := (&Folder{dir: filepath.Join(c.state.dir, guestsDir, guest)}).list(volumesDir); err != nil {
			return err
		}
	}
	return nil
}

// node returns the zero value unless a node has run in the folder.
func (f *Folder) node() (node, error) {
	if !f.made(nodeFile) {
		return node{}, nil
	}
	return readJSON[node](f, nodeFile)
}

func (c *Control) saveNode() error { return writeJSON(c.state, nodeFile, c.node) }
