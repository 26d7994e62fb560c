package plane

import (
	"cmp"
	"path/filepath"

	"github.com/miniplane/miniplane/internal/controlapi"
	"github.com/miniplane/miniplane/internal/machine"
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
	if own.DataDir = dir; n.Joined {
		own.Name = n.Name
	}
	all := []kubelet.Options{own}
	for _, guest := range n.Guests {
		all = append(all, kubelet.Options{Name: guest, DataDir: filepath.Join(dir, guestsDir, guest)})
	}
	return all
}

// lockHost keeps two kubelets of one name out of one folder.
func lockHost(k kubelet.Options) (*Folder, error) {
	return lockFolder(k.DataDir, "kubelet-"+cmp.Or(k.Name, machine.FirstHost)+".lock")
}

func (c *Control) saveNode() error { return writeJSON(c.state, nodeFile, c.node) }
