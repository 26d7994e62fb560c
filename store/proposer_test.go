package store

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

func atOnce(count int, f func(i int)) {
	var running sync.WaitGroup
	for i := range count {
		running.Go(func() { f(i) })
	}
	running.Wait()
}

func TestWritesThatTravelTogetherEachHaveARevisionAndOutlastARestart(t *testing.T) {
	dir := t.TempDir()
	s, stop := open(t, dir)
	table, before, revisions := s.Table(things), s.Revision(), make([]int64, 1000)
	atOnce(len(revisions), func(i int) {
		revisions[i] = must(table.Commit(t.Context(), Write{Name: strconv.Itoa(i), Object: fmt.Append(nil, "thing ", i)}))
	})
	for range revisions {
		changes, _, err := table.After(before, 1)
		if err != nil || len(changes) != 1 {
			t.Fatalf("after %d a watch gets %d changes, and %v", before, len(changes), err)
		}
		before = changes[0].Revision
	}
	if rest, _, _ := table.After(before, math.MaxInt); len(rest) > 0 {
		t.Errorf("a watch gets %d changes too many", len(rest))
	}
	stop()

	s, stop = open(t, dir)
	defer stop()
	for i, revision := range revisions {
		if got := s.Table(things).Get(strconv.Itoa(i)); got == nil || got.Revision != revision || string(got.Object) != fmt.Sprint("thing ", i) {
			t.Fatalf("write %d was answered with revision %d, and is stored as %+v", i, revision, got)
		}
	}
}

func TestOfLikeWritesInARaceOneWins(t *testing.T) {
	s, stop := open(t, t.TempDir())
	defer stop()
	const objects, rivals = 50, 8
	// Rivals are alike to the byte, and the deletes of Leases are not even stamped.
	table := s.Table(leases)
	var revisions [objects]int64
	for _, object := range [][]byte{[]byte("made"), []byte("changed"), nil} {
		expected := revisions
		var winners [objects]atomic.Int32
		atOnce(objects*rivals, func(i int) {
			i %= objects
			revision, err := table.Commit(t.Context(), Write{Name: strconv.Itoa(i), Expect: expected[i], Object: object})
			if err == nil && winners[i].Add(1) == 1 {
				revisions[i] = revision
			} else if err != nil && !errors.Is(err, ErrConflict) {
				t.Error(err)
			}
		})
		for i := range winners {
			if got := winners[i].Load(); got != 1 {
				t.Fatalf("%d rivals have written %q to object %d", got, object, i)
			}
		}
	}
	if table.Len() != 0 {
		t.Errorf("%d objects are left", table.Len())
	}
}

func TestASwapWithoutAnOutcomeFailsWhenItsWatchEnds(t *testing.T) {
	member := readyMember(t, t.TempDir())
	defer member.Close()
	key := []byte(tablePrefix(things) + "a")
	creation := func() *swap {
		return swapOf(&pb.TxnRequest{Compare: []*pb.Compare{writtenAt(key, 0)}, Success: []*pb.RequestOp{put(key, []byte("1"))}})
	}
	p, stop := startProposer(t.Context(), member.server)
	first := p.enqueue(creation())

	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := p.commit(impatient, creation()); !errors.Is(err, context.Canceled) {
		t.Errorf("a caller that has gone gets %v", err)
	}
	stop()
	<-first.done
	if _, err := p.commit(t.Context(), creation()); !errors.Is(first.err, errUnwatched) || !errors.Is(err, errUnwatched) {
		t.Errorf("the swap under way gets %v, and a later one %v", first.err, err)
	}
}

func TestATransactionThatMayChangeNothingIsNoSwap(t *testing.T) {
	key := []byte(tablePrefix(things) + "a")
	for name, txn := range map[string]*pb.TxnRequest{
		"a delete of what is not there": {Compare: []*pb.Compare{writtenAt(key, 0)}, Success: []*pb.RequestOp{remove(key)}},
		"a condition alone":             {Compare: []*pb.Compare{writtenAt(key, 5)}},
		"a delete without a condition":  {Success: []*pb.RequestOp{remove(key)}},
	} {
		if swapOf(txn) != nil {
			t.Errorf("%s would wait for an event that does not come", name)
		}
	}
}
