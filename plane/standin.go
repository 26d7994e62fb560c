package plane

import (
	"context"
	"fmt"
	"net"
	"os"

	"github.com/miniplane/miniplane/apiserver"
	"github.com/miniplane/miniplane/internal/protocol/pki"
	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/store"
)

// StandIn describes a control node in the place of kube-apiserver. It has no data folder, and no peers.
type StandIn struct {
	// Config lacks all that is about folders and ports. Enabled counts only without APIServerOnly.
	Config
	Server apiserver.StandIn
	// Listener is the API's port, which the node closes. Host is the name by which others reach it.
	Listener net.Listener
	Host     string
	// EtcdDir is the folder of the embedded etcd. Without one, Config.Etcd says where another is.
	EtcdDir string
	// EtcdPrefix is what upstream would start its keys with.
	EtcdPrefix string
}

// StartStandIn is Start for such a node.
func StartStandIn(ctx context.Context, s StandIn) (_ *Control, err error) {
	c := &Control{config: s.Config, standIn: &s.Server, node: node{Name: FirstControlNode}, state: &Folder{}}
	c.config.Election.Disabled = true
	c.life, c.fail = context.WithCancelCause(context.WithoutCancel(ctx))
	// envtest takes the first answer for readiness, so none is given until the nodes are there.
	starting, started := context.WithCancel(c.life)
	defer started()
	c.api = port{Listener: heldListener{s.Listener, starting.Done()}, advertised: s.Host, number: s.Listener.Addr().(*net.TCPAddr).Port}
	if s.Server.Insecure != nil {
		s.Server.Insecure = heldListener{s.Server.Insecure, starting.Done()}
		c.onStop(func() { _ = s.Server.Insecure.Close() }) // as a rule the server has closed it
	}
	c.onStop(func() { _ = c.api.Close() }) // as a rule the server has closed it
	defer func() {
		if err != nil {
			c.Stop()
		}
	}()
	ctx, cancel := c.Bound(ctx)
	defer cancel()

	if c.authority, err = pki.New(); err != nil {
		return nil, err
	}
	etcd, err := c.standInEtcd(ctx, s.EtcdDir)
	if err != nil {
		return nil, err
	}
	objects, err := store.Open(ctx, etcd, store.Options{Log: c.config.Log, CompactionInterval: c.config.CompactionInterval})
	if err != nil {
		return nil, err
	}
	c.onStop(objects.Close)
	if err := claimPrefix(ctx, objects, s.EtcdPrefix); err != nil {
		return nil, err
	}
	env, err := c.startServer(ctx, objects)
	if err != nil || c.config.APIServerOnly {
		return c, err
	}
	if c.state.dir, err = os.MkdirTemp("", "miniplane-"); err != nil {
		return nil, err
	}
	c.onStop(func() { _ = os.RemoveAll(c.state.dir) }) // it is the system's to sweep up otherwise
	return c, c.startParts(ctx, env)
}

// heldListener lets connections wait until a channel closes.
type heldListener struct {
	net.Listener
	until <-chan struct{}
}

func (l heldListener) Accept() (net.Conn, error) {
	<-l.until
	return l.Listener.Accept()
}

// claimPrefix refuses an etcd whose objects were stored under another prefix. Our keys are the same under
// any, so two servers that were to be kept apart would share them.
func claimPrefix(ctx context.Context, objects *store.Store, prefix string) error {
	const setting = "etcd-prefix"
	settings := objects.Table(store.Settings)
	stored := settings.Get(setting)
	if stored == nil {
		return settings.Set(ctx, setting, []byte(prefix), store.Stamp{User: identity.APIServer})
	} else if string(stored.Object) != prefix {
		return fmt.Errorf("cannot honour --etcd-prefix=%s on an etcd that has served %s: give each prefix an etcd of its own", prefix, stored.Object)
	}
	return nil
}

func (c *Control) standInEtcd(ctx context.Context, dir string) (store.Etcd, error) {
	if dir != "" {
		err := c.runMember(ctx, store.MemberOptions{Name: c.node.Name, Dir: dir, Log: c.config.Log, NoSync: c.config.NoSync})
		return c.member, err
	}
	etcd, err := store.Connect(ctx, c.config.Etcd)
	if err != nil {
		return nil, err
	}
	c.onStop(etcd.Close)
	return etcd, nil
}
