package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/etcdhttp"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	etcderrors "go.etcd.io/etcd/server/v3/etcdserver/errors"
	"k8s.io/apimachinery/pkg/util/wait"
)

// Peer is a member of the etcd cluster, this one or another.
type Peer struct {
	ID              uint64
	Name, URL       string
	Leader, Learner bool
}

// Peers returns the members, as this one knows them.
func (m *Member) Peers() (peers []Peer) {
	for _, member := range m.server.Cluster().Members() {
		peer := Peer{ID: uint64(member.ID), Name: member.Name, Leader: member.ID == m.server.Leader(), Learner: member.IsLearner}
		if member.PeerURLs[0] != noPeerURL {
			peer.URL = member.PeerURLs[0]
		}
		peers = append(peers, peer)
	}
	return peers
}

// PeerHandler returns what the member serves to its peers. The caller checks who they are.
func (m *Member) PeerHandler() http.Handler {
	return m.unlessCutOff(etcdhttp.NewPeerHandler(m.server.Logger(), m.server))
}

// Advertise tells the cluster where this member's PeerHandler listens.
func (m *Member) Advertise(ctx context.Context, url string) error {
	if slices.Equal(m.server.Cluster().Member(m.server.MemberID()).PeerURLs, []string{url}) {
		return nil
	}
	_, err := m.server.UpdateMember(ctx, membership.Member{ID: m.server.MemberID(), RaftAttributes: membership.RaftAttributes{PeerURLs: []string{url}}})
	return err
}

// AddLearner adds a member that has no vote until it is promoted. It waits while another is joining,
// and while etcd is not yet sure that the present members are healthy.
func (m *Member) AddLearner(ctx context.Context, name, url string) error {
	urls, err := types.NewURLs([]string{url})
	if err != nil {
		return fmt.Errorf("bad peer URL: %w", err)
	}
	const patience = 45 * time.Second
	err = persist(ctx, patience, func(ctx context.Context) error {
		if slices.ContainsFunc(m.Peers(), func(p Peer) bool { return p.Learner && p.Name == name && p.URL == url }) {
			return nil // an attempt that timed out has got through
		}
		_, err := m.server.AddMember(ctx, *membership.NewMemberAsLearner(name, urls, "", new(time.Now())))
		return err
	}, etcderrors.ErrUnhealthy, membership.ErrTooManyLearners)
	switch {
	case errors.Is(err, etcderrors.ErrUnhealthy):
		return errors.New("a control node can't be reached: start it again, or remove it with `minictl members remove`, before adding another")
	case errors.Is(err, membership.ErrTooManyLearners):
		return errors.New("another control node has not finished joining: wait for it, or remove it with `minictl members remove`")
	}
	return err
}

// retryJoin repeats a newcomer's first start, which has failed. etcd asks its peers for the cluster only
// once, and a peer's port may have opened a moment ago, or the peer have yet to hear of the newcomer.
func (o MemberOptions) retryJoin(ctx context.Context, config *embed.Config, failure error) (*embed.Etcd, error) {
	const patience = 5 * time.Second
	var etcd *embed.Etcd
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, patience, false, func(context.Context) (bool, error) {
		etcd, failure = embed.StartEtcd(config)
		return failure == nil, nil
	})
	if err == nil {
		return etcd, nil
	}
	others := maps.Clone(o.Join)
	delete(others, o.Name)
	return nil, fmt.Errorf("joining the control nodes at %s: %w", strings.Join(slices.Sorted(maps.Values(others)), " and "), cmp.Or(context.Cause(ctx), failure))
}

// Promote gives this member its vote, as soon as it has caught up.
func (m *Member) Promote(ctx context.Context) error {
	const patience = 10 * time.Minute
	return persist(ctx, patience, func(ctx context.Context) error {
		if !m.server.IsLearner() {
			return nil
		}
		// Whatever the answer, the member is done only once it has applied its own promotion.
		_, err := m.server.PromoteMember(ctx, uint64(m.server.MemberID()))
		return errors.Join(etcderrors.ErrLearnerNotReady, err)
	}, etcderrors.ErrLearnerNotReady)
}

// Remove takes a member out of the cluster, unless the rest could not go on without it.
func (m *Member) Remove(ctx context.Context, peer Peer) error {
	others := slices.DeleteFunc(m.Peers(), func(p Peer) bool { return p.Learner || p.ID == peer.ID })
	if len(others) == 0 {
		return errors.New("it is the last control node, and holds the only copy of the cluster")
	}
	if peer.Leader && peer.ID == uint64(m.server.MemberID()) {
		_ = m.server.TryTransferLeadershipOnShutdown() // it only spares the others an election
	}
	// etcd counts a member as healthy once it has been connected for five seconds.
	const patience = 8 * time.Second
	err := persist(ctx, patience, func(ctx context.Context) error {
		if !slices.ContainsFunc(m.Peers(), func(p Peer) bool { return p.ID == peer.ID }) {
			return nil // an attempt that timed out has got through
		}
		_, err := m.server.RemoveMember(ctx, peer.ID)
		return err
	}, etcderrors.ErrUnhealthy, etcderrors.ErrNotEnoughStartedMembers)
	if errors.Is(err, etcderrors.ErrUnhealthy) || errors.Is(err, etcderrors.ErrNotEnoughStartedMembers) {
		return errors.New("too few of the others are up, so the cluster would lose quorum: start them again, or remove the dead ones first")
	}
	return err
}

// persist repeats a change while it fails for one of the passing reasons.
func persist(ctx context.Context, patience time.Duration, change func(context.Context) error, passing ...error) error {
	// Raft drops a change of membership in silence while another is under way.
	passing = append(passing, etcderrors.ErrTimeout, etcderrors.ErrTimeoutDueToConnectionLost, etcderrors.ErrTimeoutDueToLeaderFail)
	for deadline := time.Now().Add(patience); ; {
		limited, cancel := context.WithTimeout(ctx, requestTimeout)
		err := change(limited)
		cancel()
		if time.Now().After(deadline) || !slices.ContainsFunc(passing, func(reason error) bool { return errors.Is(err, reason) }) {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(50 * time.Millisecond):
		}
	}
}
