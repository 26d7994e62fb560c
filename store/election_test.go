package store

import (
	"context"
	"sync"
	"testing"

	etcderrors "go.etcd.io/etcd/server/v3/etcdserver/errors"
)

// twoMembers starts a cluster in which both members have a vote.
func twoMembers(t *testing.T) [2]*Member {
	first, second := leaderAndLearner(t)
	check(t, second.member.Promote(t.Context()))
	return [2]*Member{first.member, second.member}
}

// elect makes a member the leader. It asks again and again, as raft gives up a transfer that is slow.
func elect(ctx context.Context, member *Member) error {
	return persist(ctx, 10*requestTimeout, func(ctx context.Context) error {
		return member.server.MoveLeader(ctx, member.server.Lead(), uint64(member.server.MemberID()))
	}, etcderrors.ErrTimeoutLeaderTransfer)
}

func TestReadsOutlastElections(t *testing.T) {
	members := twoMembers(t)
	options := Options{Log: members[0].options.Log}
	s := must(Open(t.Context(), members[0], options))
	defer s.Close()

	elections, end := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer end()
	for name, read := range map[string]func() error{
		"Sync": func() error { return s.Sync(t.Context()) },
		"Dump": func() error { return s.Dump(t.Context(), func([]byte) error { return nil }) },
		"Open": func() error {
			opened, err := Open(t.Context(), members[1], options)
			if err == nil {
				opened.Close()
			}
			return err
		},
	} {
		readers.Go(func() {
			for elections.Err() == nil {
				if err := read(); err != nil {
					t.Errorf("%s: %v", name, err)
					return
				}
			}
		})
	}
	for i := range 6 {
		if err := elect(t.Context(), members[(i+1)%2]); err != nil {
			t.Fatal(err)
		}
	}
}
