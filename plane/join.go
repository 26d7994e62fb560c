package plane

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/protocol/pki"
	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Invitation is what `minictl token create` prints, and the name that the newcomer would like.
type Invitation struct {
	Server, Token string
	Role          controlapi.Role
	Name          string
}

// JoinedAs returns the role of the node that has joined in a folder, or "".
func JoinedAs(dir string) (controlapi.Role, error) {
	n, err := openFolder(dir).node()
	if !n.Joined {
		return "", err
	}
	return n.Role, err
}

// check makes sure that an invitation does not clash with what a folder holds, and reports whether
// it has yet to be taken up.
func (i Invitation) check(f *Folder, n node) (pending bool, err error) {
	if !n.Joined && (n.Name != "" || f.has(memberDir) && f.made(memberDir)) {
		return false, fmt.Errorf("data folder %s holds a cluster of its own: choose another --data-dir", f.dir)
	} else if !n.Joined && (i.Server == "" || i.Token == "") {
		return false, fmt.Errorf("no node has joined in %s yet: give --server and --token, as `minictl token create` prints them", f.dir)
	} else if !n.Joined {
		return true, nil
	}
	if fingerprint, _, _ := controlapi.SplitJoinToken(i.Token); i.Token != "" && fingerprint != f.fingerprint() || cmp.Or(i.Name, n.Name) != n.Name || i.Role != n.Role {
		return false, fmt.Errorf("data folder %s holds another node, the %s node %s: run `miniplane leave` there, or choose another --data-dir", f.dir, n.Role, n.Name)
	}
	return false, nil
}

// present shows the token to the server, once that has proved to be of the cluster that issued it.
func (i Invitation) present(ctx context.Context, asked controlapi.JoinRequest, warn func(string)) (grant controlapi.JoinGrant, err error) {
	fingerprint, credential, err := controlapi.SplitJoinToken(i.Token)
	if err != nil {
		return grant, err
	}
	server, err := url.Parse(i.Server)
	if err != nil || server.Scheme != "https" || server.Host == "" {
		return grant, fmt.Errorf("--server must be like https://HOST:PORT, and is %q", i.Server)
	}
	transport := &http.Transport{TLSHandshakeTimeout: 10 * time.Second, TLSClientConfig: &tls.Config{
		InsecureSkipVerify: true, // pinned instead
		VerifyConnection:   func(state tls.ConnectionState) error { return checkPinned(state.PeerCertificates, fingerprint) },
	}}
	defer transport.CloseIdleConnections()
	client, err := kube.NewClient(&rest.Config{Host: i.Server, BearerToken: credential, Transport: transport})
	if err != nil {
		return grant, err
	}
	asked.Name = i.Name
	body, err := json.Marshal(asked)
	if err != nil {
		return grant, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	data, err := client.Bytes(ctx, kube.Request{
		Method: http.MethodPost, Path: controlapi.PathJoin + string(i.Role), Body: body, ContentType: runtime.ContentTypeJSON, Warn: warn,
	})
	switch {
	case apierrors.IsUnauthorized(err):
		return grant, errors.New("the token has expired, or is not valid: get a new one with `minictl token create`")
	case apierrors.IsForbidden(err):
		return grant, fmt.Errorf("the token may not make a %s node: get one for that role with `minictl token create`, with --control-plane or without: %w", i.Role, err)
	case err != nil:
		return grant, fmt.Errorf("joining %s: %w", i.Server, err)
	}
	return grant, json.Unmarshal(data, &grant)
}

func checkPinned(chain []*x509.Certificate, fingerprint string) error {
	i := slices.IndexFunc(chain, func(c *x509.Certificate) bool { return pki.Fingerprint(c) == fingerprint })
	if i < 0 || chain[0].Subject.CommonName != identity.APIServer {
		return errors.New("the server's certificate authority is not the one that the token pins: it is of another cluster")
	}
	roots := x509.NewCertPool()
	roots.AddCert(chain[i])
	_, err := chain[0].Verify(x509.VerifyOptions{Roots: roots})
	return err
}

// join takes up the invitation of a control node, and returns the way to take that back.
func (c *Control) join(ctx context.Context) (undo func() error, err error) {
	if err := c.listenForPeers(); err != nil {
		return nil, err
	}
	c.onStop(c.closePeers)
	grant, err := c.config.Join.present(ctx, controlapi.JoinRequest{PeerURL: c.peers.url()}, func(text string) { c.config.Log.Warn(text) })
	if err != nil {
		return nil, err
	}
	authority, err := pki.Open(*cmp.Or(grant.Authority, &pki.Secrets{}))
	if err != nil {
		return nil, err
	}
	c.node = node{
		Name: grant.Name, Role: controlapi.Control, Joined: true, Peers: grant.Peers, PeerPort: c.peers.number,
		Listen: c.config.APIServer.Listen, Advertise: c.config.APIServer.Advertise,
	}
	undo = func() error {
		token, err := authority.Token(identity.Admin, identity.Masters)
		admin := &rest.Config{Host: c.config.Join.Server, BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: authority.CACert}}
		return cmp.Or(err, remove(context.WithoutCancel(ctx), admin, grant.Servers, grant.Name, func(string) {}))
	}
	return undo, errors.Join(c.state.saveAuthority(authority), c.saveNode())
}

// RunCompute runs a compute node, which first joins if it has not yet. ready is told its name.
func RunCompute(ctx context.Context, dir string, invitation Invitation, options RemoteOptions, ready func(name string)) error {
	f, err := lockFolder(dir, lockFile, formatFile, nodeFile, CACertFile, PartKubeconfig(Kubelet), volumesDir)
	if err != nil {
		return err
	}
	defer f.Close()
	n, err := f.node()
	if err != nil {
		return err
	}
	pending, err := invitation.check(f, n)
	if err != nil {
		return err
	}
	if err := f.checkFormat(); err != nil {
		return err
	}
	if pending {
		if n, err = joinCompute(ctx, f, invitation); err != nil {
			return errors.Join(err, f.clear())
		}
	}
	file := PartKubeconfig(Kubelet)
	options.Kubeconfig, options.Parts = f.Path(file), []string{Kubelet}
	options.Kubelet.Name, options.Kubelet.Nodes, options.Kubelet.DataDir = n.Name, []string{n.Name}, dir
	options.remember = func(config *rest.Config, servers []string) error { return f.writeKubeconfig(file, config, servers) }
	err = RunRemote(ctx, options, func() {
		pending = false
		ready(n.Name)
	})
	if pending {
		err = errors.Join(err, f.leave(context.WithoutCancel(ctx), n, func(string) {}), f.clear())
	}
	return err
}

func joinCompute(ctx context.Context, f *Folder, invitation Invitation) (node, error) {
	key, keyPEM, err := pki.NewKey()
	if err != nil {
		return node{}, err
	}
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return node{}, err
	}
	grant, err := invitation.present(ctx, controlapi.JoinRequest{PublicKey: public}, func(string) {})
	if err != nil {
		return node{}, err
	}
	n := node{Name: grant.Name, Role: controlapi.Compute, Joined: true}
	config := &rest.Config{Host: invitation.Server, TLSClientConfig: rest.TLSClientConfig{CAData: grant.CACert, CertData: grant.Certificate, KeyData: keyPEM}}
	return n, errors.Join(f.Write(CACertFile, grant.CACert), f.writeKubeconfig(PartKubeconfig(Kubelet), config, grant.Servers), writeJSON(f, nodeFile, n))
}
