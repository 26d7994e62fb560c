package plane

import (
	"cmp"
	"path/filepath"

	"k8s.io/client-go/rest"

	"github.com/miniplane/miniplane/internal/controlapi"
	"github.com/miniplane/miniplane/internal/identity"
	"github.com/miniplane/miniplane/internal/kubeconfig"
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

// scratch returns the folder for files that are made anew at each start, and so need no fsync.
func (f *Folder) scratch() *Folder { return &Folder{dir: f.dir} }

func (f *Folder) writeKubeconfig(name string, config *rest.Config, servers []string) error {
	data, err := kubeconfig.Marshal(config, servers)
	if err != nil {
		return err
	}
	return f.Write(name, data)
}

// PartKubeconfig returns the name of the file with a part's own credentials.
func PartKubeconfig(part string) string { return part + "." + kubeconfig.File }

// Announce writes the administrator's kubeconfig, which tells others that the cluster is ready,
// and keeps its list of apiservers up to date. Where the parts run elsewhere it first writes one
// for each of them.
func (c *Control) Announce() error {
	if c.home != c.state {
		c.onStop(func() { _ = c.home.Remove(kubeconfig.File) }) // it leads nowhere by then
	}
	changed, stopped := make(chan struct{}, 1), make(chan struct{})
	c.Server.OnServersChange(func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	})
	select {
	case <-changed:
	default:
	}
	if err := c.writeKubeconfigs(); err != nil {
		return err
	}
	c.onStop(func() { <-stopped })
	go func() {
		defer close(stopped)
		for {
			select {
			case <-c.life.Done():
				return
			case <-changed:
			}
			if err := c.writeKubeconfigs(); err != nil {
				c.config.Log.Warn("the kubeconfig could not be brought up to date", "error", err)
			}
		}
	}()
	return nil
}

func (c *Control) writeKubeconfigs() error {
	home, servers := c.home.scratch(), c.Server.Servers()
	for _, part := range []string{Scheduler, Controllers, Kubelet} {
		if !c.config.APIServerOnly {
			break
		}
		config, err := c.Server.Config(userOf(part), identity.Parts)
		if err == nil {
			err = home.writeKubeconfig(PartKubeconfig(part), config, servers)
		}
		if err != nil {
			return err
		}
	}
	return home.writeKubeconfig(cmp.Or(c.config.KubeconfigName, kubeconfig.File), c.Admin, servers)
}
