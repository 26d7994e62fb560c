// Package membership lets nodes join and leave. Nothing here happens by itself: every change is
// the answer to a person's request.
package membership

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/protocol/pki"
	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/store"
)

// What the store's Machines table holds for us, each by name.
const (
	servers = "servers" // a control node's URL
	hosts   = "hosts"   // the group that only a compute node's current certificate has
)

var members = schema.GroupResource{Group: miniplanev1.GroupName, Resource: "members"}

// Members is who belongs to the cluster.
type Members struct {
	Registry  *registry.Registry
	Authority *pki.Authority
	// Member is nil where etcd is someone else's.
	Member *store.Member
	// OpenPeers has the member listen for peers, if it does not yet.
	OpenPeers func(context.Context) error
	// Probe is a client that trusts the cluster's apiservers.
	Probe *http.Client
	// Name and URL are this control node's.
	Name, URL string
}

func (r *Members) table() *store.Table { return r.Registry.Store.Table(store.Machines) }

func (r *Members) entry(kind, name string) string {
	if record := r.table().Get(kind + "/" + name); record != nil {
		return string(record.Object)
	}
	return ""
}

func (r *Members) stamp(user string) store.Stamp {
	return store.Stamp{User: user, Time: r.Registry.Clock.Now()}
}

func (r *Members) deleteEntry(ctx context.Context, kind, name, user string) error {
	record := r.table().Get(kind + "/" + name)
	if record == nil {
		return nil
	}
	_, err := r.table().Commit(ctx, store.Write{Name: record.Name, Expect: record.Revision, Stamp: r.stamp(user)})
	return registry.StoreError(err)
}

// Announce lists this apiserver among the cluster's.
func (r *Members) Announce(ctx context.Context) error {
	if r.entry(servers, r.Name) == r.URL {
		return nil
	}
	return r.table().Set(ctx, servers+"/"+r.Name, []byte(r.URL), r.stamp(identity.APIServer))
}

// Withdraw undoes Announce.
func (r *Members) Withdraw(ctx context.Context) error {
	return r.deleteEntry(ctx, servers, r.Name, identity.APIServer)
}

// Servers returns the URLs of the cluster's apiservers.
func (r *Members) Servers() (urls []string) {
	r.table().Now().Range(servers, "", func(record *store.Record) bool {
		urls = append(urls, string(record.Object))
		return true
	})
	return urls
}

// Admit refuses the certificate of a compute node that has left.
func (r *Members) Admit(ctx context.Context, user *request.User) error {
	name, isHost := strings.CutPrefix(user.Name, identity.HostPrefix)
	if !isHost || user.In(r.entry(hosts, name)) {
		return nil
	}
	if err := r.Registry.Sync(ctx); err != nil || user.In(r.entry(hosts, name)) {
		return err
	}
	return apierrors.NewUnauthorized("node " + name + " has been removed from this cluster")
}

// ServeServers answers controlapi.PathServers.
func (r *Members) ServeServers(c *rest.Call) error {
	return rest.ReplyJSON(c, http.StatusOK, r.Servers())
}

// ServeMembers answers controlapi.PathMembers, with or without a quorum.
func (r *Members) ServeMembers(c *rest.Call) error {
	if r.Member == nil {
		return errForeignEtcd()
	}
	var list []*controlapi.Member
	for _, peer := range r.Member.Peers() {
		list = append(list, &controlapi.Member{
			Name: peer.Name, ID: fmt.Sprintf("%x", peer.ID), Server: r.entry(servers, peer.Name),
			PeerURL: peer.URL, Leader: peer.Leader, Learner: peer.Learner,
		})
	}
	_ = runner.Parallel(list, func(m *controlapi.Member) error {
		m.Ready = m.Server != "" && r.answers(c.Context(), m.Server)
		return nil
	})
	slices.SortFunc(list, func(a, b *controlapi.Member) int { return strings.Compare(a.Name, b.Name) })
	return rest.ReplyJSON(c, http.StatusOK, list)
}

func (r *Members) answers(ctx context.Context, server string) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	probe, err := http.NewRequestWithContext(ctx, http.MethodGet, server+"/readyz", nil)
	if err != nil {
		return false
	}
	response, err := r.Probe.Do(probe)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

func errForeignEtcd() error {
	return apierrors.NewBadRequest("this cluster runs on an etcd that miniplane does not manage: start more apiservers with --etcd-servers instead")
}

// ServeRemove answers a DELETE of controlapi.PathMembers/NAME.
func (r *Members) ServeRemove(c *rest.Call) error {
	// Half a removal is worse than either outcome, so a client that goes does not end it.
	ctx, name := context.WithoutCancel(c.Context()), strings.TrimPrefix(c.Path, controlapi.PathMembers+"/")
	if err := r.Registry.Sync(ctx); err != nil {
		return err
	}
	var peers []store.Peer
	if r.Member != nil {
		peers = r.Member.Peers()
	}
	i := slices.IndexFunc(peers, func(p store.Peer) bool { return p.Name == name })
	switch {
	case i < 0 && r.entry(hosts, name) == "" && r.entry(servers, name) == "":
		return apierrors.NewNotFound(members, name)
	case i >= 0 && name == r.Name && len(r.Servers()) > 1:
		// Once its member is gone this server can't tidy up, so another one must do it.
		return apierrors.NewServiceUnavailable("a control node can't remove itself: ask another, as `miniplane leave` and minictl do")
	case i >= 0:
		if err := r.Member.Remove(ctx, peers[i]); err != nil {
			return apierrors.NewConflict(members, name, err)
		}
	}
	if err := r.forget(ctx, name, c.Info); err != nil {
		return err
	}
	if i >= 0 {
		warnIfEven(c, len(slices.DeleteFunc(r.Member.Peers(), func(p store.Peer) bool { return p.Learner })))
	}
	return c.Succeed(http.StatusOK, &metav1.StatusDetails{Name: name, Kind: members.Resource})
}

// forget deletes a departed node's entries and the Nodes that it ran. An election may be under way.
func (r *Members) forget(ctx context.Context, name string, caller *request.Info) (err error) {
	for range 3 {
		gone := slices.DeleteFunc(registry.List[*corev1.Node](r.Registry, kinds.Nodes, ""), func(node *corev1.Node) bool {
			return node.Labels[miniplanev1.LabelHost] != name && (node.Name != name || !machine.IsControl(node))
		})
		err = cmp.Or(r.deleteEntry(ctx, servers, name, caller.User.Name), r.deleteEntry(ctx, hosts, name, caller.User.Name),
			runner.Parallel(gone, func(node *corev1.Node) error {
				_, err := r.Registry.Delete(ctx, registry.Own(kinds.Nodes, kube.KeyOf(node)), &metav1.DeleteOptions{})
				return kube.IgnoreNotFound(err)
			}))
		if err == nil {
			break
		}
	}
	return err
}

func warnIfEven(c *rest.Call, count int) {
	if count%2 == 0 {
		c.Warn(fmt.Sprintf("an even count of %d control nodes tolerates no more failures than %d would: %d", count, count-1, (count-1)/2))
	}
}
