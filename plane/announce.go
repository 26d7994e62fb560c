package plane

import (
	"cmp"

	"github.com/miniplane/miniplane/internal/protocol/kubeconfig"
	"github.com/miniplane/miniplane/internal/runtime/identity"
)

// PartKubeconfig returns the name of the file with a part's own credentials.
func PartKubeconfig(part string) string { return part + "." + kubeconfig.File }

func partKubeconfigs() []string {
	return []string{PartKubeconfig(Scheduler), PartKubeconfig(Controllers), PartKubeconfig(Kubelet)}
}

// Announce writes the administrator's kubeconfig, which tells others that the cluster is ready,
// and keeps its list of apiservers up to date. Where the parts run elsewhere it first writes one
// for each of them.
func (c *Control) Announce() error {
	if c.home != c.state {
		c.onStop(func() { _ = c.home.removeKubeconfig(kubeconfig.File) }) // it leads nowhere by then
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
	var elsewhere []string
	if c.config.APIServerOnly {
		elsewhere = []string{Scheduler, Controllers, Kubelet}
	}
	for _, part := range elsewhere {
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
