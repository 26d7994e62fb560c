package plane

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/miniplane/miniplane/internal/protocol/pki"
	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/store"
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
	if c.node.PeerPort != 0 {
		if err := c.listenForPeers(); err != nil {
			return nil, err
		}
	}
	err = c.runMember(ctx, store.MemberOptions{
		Name: c.node.Name, Dir: c.state.Path(etcdDir), Log: c.config.Log, NoSync: !c.state.durable, Quota: c.config.Quota,
		CAFile: c.state.Path(CACertFile), CertFile: c.state.Path(peerCertFile), KeyFile: c.state.Path(peerKeyFile), Join: c.node.Peers,
	})
	if err != nil {
		return nil, err
	}
	return c.member, c.state.raiseFormat()
}

// runMember returns once the member serves.
func (c *Control) runMember(ctx context.Context, options store.MemberOptions) (err error) {
	if c.member, err = store.StartMember(ctx, options); err != nil {
		return err
	}
	c.onStop(func() {
		c.member.Close()
		c.closePeers()
	})
	go func() {
		<-c.member.Stopped()
		c.fail(c.member.Err())
	}()
	if c.peers.Listener != nil {
		if err := c.servePeers(); err != nil {
			return err
		}
	}
	slow := time.AfterFunc(5*time.Second, func() { c.config.Log.Warn("waiting for a quorum: more than half of the control nodes must be running") })
	defer slow.Stop()
	return c.member.Ready(ctx)
}

// ErrRemoved is why a node ends when it has been taken out of its cluster.
var ErrRemoved = store.ErrRemoved

// writePeerCertificate makes the certificate that the member shows when it calls a peer.
func (c *Control) writePeerCertificate() error {
	pair, err := c.authority.Issue(pki.Subject{Name: identity.Peer})
	if err != nil {
		return err
	}
	return errors.Join(c.state.scratch().Write(peerCertFile, pair.Cert), c.state.scratch().Write(peerKeyFile, pair.Key))
}

// listenForPeers opens the peer port beside the API's. Once chosen it stays, as the others know it.
func (c *Control) listenForPeers() (err error) {
	if c.peers.Listener != nil {
		return nil
	}
	address := net.JoinHostPort(c.api.host, strconv.Itoa(c.node.PeerPort))
	if c.peers, err = listen(address, c.api.advertised, 0); err != nil {
		return fmt.Errorf("this control node's peers know it at %s, which can't be opened: stop what listens there", address)
	}
	return nil
}

func (c *Control) servePeers() error {
	certificate, err := c.authority.IssueTLS(pki.Subject{Name: identity.Peer, Hosts: []string{c.peers.advertised}})
	if err != nil {
		return err
	}
	c.peerServer = &http.Server{
		Handler: c.member.PeerHandler(), ReadHeaderTimeout: 30 * time.Second, ErrorLog: slog.NewLogLogger(c.config.Log.Handler(), slog.LevelDebug),
	}
	secured := tls.NewListener(c.peers, &tls.Config{
		Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS13,
		ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: c.authority.Pool(),
		// The authority certifies kubelets and users too, and they must not reach etcd.
		VerifyConnection: func(state tls.ConnectionState) error {
			if name := state.PeerCertificates[0].Subject.CommonName; name != identity.Peer {
				return fmt.Errorf("%s is no peer", name)
			}
			return nil
		},
	})
	go func() { _ = c.peerServer.Serve(secured) }() // it ends with closePeers
	return nil
}

// openPeers lets a member that has been alone have peers, while it runs.
func (c *Control) openPeers(ctx context.Context) error {
	c.peering.Lock()
	defer c.peering.Unlock()
	if c.peerServer == nil {
		if err := c.listenForPeers(); err != nil {
			return err
		}
		c.node.PeerPort = c.peers.number
		if err := errors.Join(c.saveNode(), c.servePeers()); err != nil {
			return err
		}
	}
	return c.member.Advertise(ctx, c.peers.url())
}

func (c *Control) closePeers() {
	// Closing reports only that it is closed already.
	if c.peerServer != nil {
		_ = c.peerServer.Close()
	}
	if c.peers.Listener != nil {
		_ = c.peers.Close()
	}
}

func (c *Control) connectEtcd(ctx context.Context) (store.Etcd, error) {
	etcd, err := store.Connect(ctx, c.config.Etcd)
	if err != nil {
		return nil, err
	}
	c.onStop(etcd.Close)
	c.authority = nil // the one in etcd counts
	return etcd, c.state.raiseFormat()
}

// shareAuthority finds the authority of a cluster on someone else's etcd, or makes it. It is kept
// there, beside the Secrets that it guards, so that every apiserver takes the same credentials.
func (c *Control) shareAuthority(ctx context.Context, objects *store.Store) error {
	const setting = "authority"
	settings := objects.Table(store.Machines)
	if stored := settings.Get(setting); stored == nil || stored.Damage() != nil {
		write := store.Write{Name: setting}
		if stored != nil {
			write.Expect = stored.Revision
			c.config.Log.Error("the certificate authority in etcd is damaged, so a new one takes its place: restart the other apiservers, and hand out new kubeconfigs")
		}
		made, err := pki.New()
		if err != nil {
			return err
		}
		if write.Object, err = json.Marshal(made.Secrets); err != nil {
			return err
		}
		if _, err := settings.Commit(ctx, write); err != nil && !errors.Is(err, store.ErrConflict) {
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
