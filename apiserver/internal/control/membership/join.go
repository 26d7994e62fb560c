package membership

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/protocol/pki"
	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/store"
)

// ServeToken answers controlapi.PathTokens.
func (r *Members) ServeToken(c *rest.Call) error {
	role := controlapi.Role(c.Query.Get("role"))
	ttl, err := time.ParseDuration(c.Query.Get("ttl"))
	switch {
	case role != controlapi.Compute && role != controlapi.Control:
		return apierrors.NewBadRequest("the parameter role must be compute or control")
	case err != nil || ttl <= 0:
		return apierrors.NewBadRequest("the parameter ttl must be a positive duration, such as 1h")
	case role == controlapi.Control && r.Member == nil:
		return errForeignEtcd()
	}
	expires := jwt.NewNumericDate(time.Now().Add(ttl))
	credential, err := r.Authority.Sign(pki.Claims{
		RegisteredClaims: jwt.RegisteredClaims{Subject: identity.JoinerPrefix + string(role), Audience: []string{pki.Issuer}, ExpiresAt: expires},
	})
	if err != nil {
		return err
	}
	return rest.ReplyJSON(c, http.StatusCreated, controlapi.Token{
		Server: r.URL, Token: controlapi.JoinToken(r.Authority.Fingerprint(), credential), Expires: expires.Time,
	})
}

// ServeJoin answers controlapi.PathJoin. RBAC has matched the token to the role in the path.
func (r *Members) ServeJoin(c *rest.Call) error {
	body, err := c.Body()
	if err != nil {
		return err
	}
	var asked controlapi.JoinRequest
	if err := json.Unmarshal(body, &asked); err != nil {
		return apierrors.NewBadRequest("the body is not a join request: " + err.Error())
	}
	role, admit := controlapi.Role(strings.TrimPrefix(c.Path, controlapi.PathJoin)), r.admitCompute
	if role == controlapi.Control {
		admit = r.admitControl
	}
	grant := controlapi.JoinGrant{CACert: r.Authority.CACert, Servers: r.Servers()}
	if grant.Name, err = r.register(c.Context(), role, asked.Name); err != nil {
		return err
	}
	if err := cmp.Or(admit(c, asked, &grant), c.Context().Err()); err != nil {
		return errors.Join(err, r.undo(context.WithoutCancel(c.Context()), c, grant.Name))
	}
	return rest.ReplyJSON(c, http.StatusCreated, grant)
}

// undo leaves nothing of a join that failed.
func (r *Members) undo(ctx context.Context, c *rest.Call, name string) (err error) {
	if r.Member != nil {
		peers := r.Member.Peers()
		if i := slices.IndexFunc(peers, func(p store.Peer) bool { return p.Name == name && p.Learner }); i >= 0 {
			err = r.Member.Remove(ctx, peers[i])
		}
	}
	return errors.Join(err, r.forget(ctx, name, c.Info))
}

// register makes the newcomer's Node, which reserves its name.
func (r *Members) register(ctx context.Context, role controlapi.Role, wanted string) (string, error) {
	if problems := validation.IsDNS1123Label(wanted); wanted != "" && len(problems) > 0 {
		return "", apierrors.NewBadRequest(fmt.Sprintf("%q is no name for a node: %s", wanted, problems[0]))
	}
	if err := r.Registry.Sync(ctx); err != nil {
		return "", err
	}
	for number := 1; ; number++ {
		name := cmp.Or(wanted, fmt.Sprintf("%s-%d", role, number))
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}}}
		if role == controlapi.Control {
			node = machine.ControlNode(name)
		}
		node.Labels[miniplanev1.LabelHost] = name
		var err error = apierrors.NewAlreadyExists(members, name)
		if !r.taken(name) {
			_, err = r.Registry.Create(ctx, registry.Own(kinds.Nodes, kube.Key{}), node)
		}
		if !apierrors.IsAlreadyExists(err) {
			return name, err
		} else if wanted != "" {
			return "", apierrors.NewConflict(members, name, errors.New("the name is taken: choose another --name, or free it with `minictl members remove`"))
		}
	}
}

// taken reports whether a name is a member's or a host's, whose nodes the newcomer would get.
func (r *Members) taken(name string) bool {
	return r.entry(hosts, name) != "" || r.entry(servers, name) != "" || name == machine.FirstHost ||
		r.Member != nil && slices.ContainsFunc(r.Member.Peers(), func(p store.Peer) bool { return p.Name == name }) ||
		slices.ContainsFunc(registry.List[*corev1.Node](r.Registry, kinds.Nodes, ""), func(node *corev1.Node) bool {
			return node.Labels[miniplanev1.LabelHost] == name
		})
}

func (r *Members) admitCompute(c *rest.Call, asked controlapi.JoinRequest, grant *controlapi.JoinGrant) error {
	key, err := x509.ParsePKIXPublicKey(asked.PublicKey)
	if err != nil {
		return apierrors.NewBadRequest("publicKey: " + err.Error())
	}
	// A certificate can't be revoked, so each names a group that we can forget.
	pass := identity.HostPrefix + "pass:" + rand.Text()
	grant.Certificate, err = r.Authority.Certify(pki.Subject{
		Name: identity.HostPrefix + grant.Name, Groups: []string{identity.Parts, identity.Hosts, pass},
	}, key)
	if err != nil {
		return err
	}
	return registry.StoreError(r.table().Set(c.Context(), hosts+"/"+grant.Name, []byte(pass), r.stamp(c.User.Name)))
}

func (r *Members) admitControl(c *rest.Call, asked controlapi.JoinRequest, grant *controlapi.JoinGrant) error {
	if r.Member == nil {
		return errForeignEtcd()
	}
	if err := r.OpenPeers(c.Context()); err != nil {
		return err
	}
	if err := r.Member.AddLearner(c.Context(), grant.Name, asked.PeerURL); err != nil {
		return apierrors.NewConflict(members, grant.Name, err)
	}
	grant.Authority, grant.Peers = &r.Authority.Secrets, map[string]string{}
	for _, peer := range r.Member.Peers() {
		grant.Peers[peer.Name] = peer.URL
	}
	warnIfEven(c, len(grant.Peers))
	return nil
}
