package plane

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/miniplane/miniplane/internal/identity"
	"github.com/miniplane/miniplane/internal/pki"
	"github.com/miniplane/miniplane/internal/store"
)

func (c *Control) startMember(ctx context.Context) (_ store.Etcd, err error) {
	if c.authority == nil {
		if c.authority, err = pki.New(); err != nil {
			return nil, err
		}
		if err := c.state.saveAuthority(c.authority); err != nil {
			return nil, err
		}
	}
	if err := c.writePeerCertificate(); err != nil {
		return nil, err
	}
	c.member, err = store.StartMember(store.MemberOptions{
		Name: FirstControlNode, Dir: c.state.Path(etcdDir), Log: c.config.Log, NoSync: !c.state.durable, Quota: c.config.Quota,
		CAFile: c.state.Path(CACertFile), CertFile: c.state.Path(peerCertFile), KeyFile: c.state.Path(peerKeyFile),
	})
	if err != nil {
		return nil, err
	}
	c.onStop(c.member.Close)
	return c.member, c.member.Ready(ctx)
}

// writePeerCertificate makes the certificate that the member shows when it calls a peer.
func (c *Control) writePeerCertificate() error {
	pair, err := c.authority.Issue(pki.Subject{Name: identity.Peer})
	if err != nil {
		return err
	}
	scratch := Folder{dir: c.state.dir} // it is made anew at each start, so it need not be durable
	return errors.Join(scratch.Write(peerCertFile, pair.Cert), scratch.Write(peerKeyFile, pair.Key))
}

func (c *Control) connectEtcd(ctx context.Context) (store.Etcd, error) {
	etcd, err := store.Connect(ctx, c.config.Etcd)
	if err != nil {
		return nil, err
	}
	c.onStop(etcd.Close)
	c.authority = nil // the one in etcd counts
	return etcd, nil
}

// shareAuthority finds the authority of a cluster on someone else's etcd, or makes it. It is kept
// there, beside the Secrets that it guards, so that every apiserver takes the same credentials.
func (c *Control) shareAuthority(ctx context.Context, objects *store.Store) error {
	const setting = "authority"
	settings := objects.Table(store.Machines)
	if settings.Get(setting) == nil {
		made, err := pki.New()
		if err != nil {
			return err
		}
		data, err := json.Marshal(made.Secrets)
		if err != nil {
			return err
		}
		if _, err := settings.Commit(ctx, store.Write{Name: setting, Object: data}); err != nil && !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
	if err := objects.Sync(ctx); err != nil {
		return err
	}
	var secrets pki.Secrets
	err := json.Unmarshal(settings.Get(setting).Object, &secrets)
	if err == nil {
		c.authority, err = pki.Open(secrets)
	}
	return err
}
