// Package store keeps objects in etcd, and serves reads and watches from a cache that one etcd
// watch feeds.
//
// etcd is the only truth: a resourceVersion is an etcd revision, every write is a compare-and-swap,
// and a write is answered once it is durable and the cache shows it. The store knows objects only
// as bytes.
//
// Its Go names are not for other programs, and may change in any release.
package store

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// JournalSize bounds the history from which traces are served.
const JournalSize = 16 << 20

// Etcd is the cluster that a store uses: a Member in this process, an External one, or Memory.
type Etcd interface {
	// Client returns the client for what is done rarely.
	Client() *clientv3.Client
	// txn makes a transaction.
	txn(context.Context, *pb.TxnRequest) (*pb.TxnResponse, error)
	// watch hands over the events under keyPrefix from a revision on, in whole revisions, and the
	// revision that each batch is complete up to. It returns ErrExpired if they are compacted.
	watch(ctx context.Context, from int64, deliver func(events []*mvccpb.Event, upTo int64)) error
	// current returns a revision that includes every write answered before the call.
	current(ctx context.Context) (int64, error)
	// attempt runs a request, and gives up on it when there is no hope of an answer.
	attempt(ctx context.Context, request func(context.Context) error) error
	// alone reports whether no other apiserver can write to it.
	alone() bool

	// room returns ErrFull unless so many more bytes may be written.
	room(size int, n purpose) error
	// full reports whether it refuses writes for lack of space.
	full(ctx context.Context) bool
	// reclaim drops the history before a revision, and makes the space that it took usable.
	reclaim(ctx context.Context, revision int64) error
	// upkeep is called every few seconds. It reports whether space is known to be short.
	upkeep() (short bool)
}

// Options configures a store.
type Options struct {
	Log *slog.Logger
	// CompactionInterval is how much history etcd keeps, in wall time. The default is five minutes.
	CompactionInterval time.Duration
}

// Journaled reports whether a resource's changes go in the journal. Those of Events and Leases
// would crowd out everything else.
func Journaled(resource schema.GroupResource) bool {
	return resource.Group != ownGroup && resource != schema.GroupResource{Resource: "events"} && resource != leases
}

// JournalFull reports whether the journal has dropped a change since the store was read from etcd.
func (s *Store) JournalFull() bool { return s.Journal.Floor() > s.loaded.Load() }

// Store is the objects of one cluster.
type Store struct {
	// Journal is the latest changes of all journaled resources together.
	Journal Log

	etcd     Etcd
	embedded bool
	options  Options
	stop     context.CancelFunc
	running  sync.WaitGroup

	// applying is held while the cache changes.
	applying sync.Mutex
	revision atomic.Int64
	loaded   atomic.Int64 // the revision at which the cache was last read whole
	newest   atomic.Int64 // the latest time on a stamp, in nanoseconds
	// hasFormat1 says that there are values to migrate.
	hasFormat1    atomic.Bool
	migrationLate sync.Once

	// unseen has room for the writes to our own member that the cache has yet to show. With more than its
	// watch buffers, etcd may set that aside, and then every write waits up to 100 ms for it to be caught up.
	unseen chan struct{}

	historyCheck historyCheck
	history      atomic.Int64
	undone       atomic.Int64 // the highest revision from before a restore

	// wasFull says that space was short when that was last known. Then reclaimWanted has it reclaimed.
	wasFull       atomic.Bool
	reclaimWanted chan struct{}

	tablesMu sync.RWMutex
	tables   map[schema.GroupResource]*Table

	waitersMu sync.Mutex
	waiters   []waiter
}

type waiter struct {
	revision int64
	wake     chan struct{}
}

// Open reads everything from etcd, and follows it until Close.
func Open(ctx context.Context, etcd Etcd, options Options) (*Store, error) {
	s := &Store{
		Journal: Log{limit: JournalSize}, etcd: etcd, options: options,
		tables: map[schema.GroupResource]*Table{}, reclaimWanted: make(chan struct{}, 1),
		unseen: make(chan struct{}, mvcc.ChanBufLen()),
	}
	_, external := etcd.(*External)
	s.embedded = !external
	if err := s.load(ctx, false); err != nil {
		return nil, fmt.Errorf("reading from etcd: %w", err)
	}
	var life context.Context
	life, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.running.Go(func() { s.follow(life) })
	s.reclaim(ctx)
	s.migrate(ctx)
	s.running.Go(func() { s.maintain(life) })
	return s, nil
}

// Close stops following etcd, which stays open.
func (s *Store) Close() {
	s.stop()
	s.running.Wait()
}

// Table returns a resource's table.
func (s *Store) Table(resource schema.GroupResource) *Table {
	s.tablesMu.RLock()
	t := s.tables[resource]
	s.tablesMu.RUnlock()
	if t != nil {
		return t
	}
	s.tablesMu.Lock()
	defer s.tablesMu.Unlock()
	t = s.tables[resource]
	if t == nil {
		t = newTable(s, resource)
		s.tables[t.resource] = t
	}
	return t
}

func (s *Store) allTables() []*Table {
	s.tablesMu.RLock()
	defer s.tablesMu.RUnlock()
	return slices.Collect(maps.Values(s.tables))
}

// Revision returns the revision up to which the cache is complete.
func (s *Store) Revision() int64 { return s.revision.Load() }

// NewestTime returns the latest cluster time that is stamped on anything stored, the last deletion
// included. It is zero if there is none.
func (s *Store) NewestTime() time.Time {
	if nanos := s.newest.Load(); nanos > 0 {
		return time.Unix(0, nanos).UTC()
	}
	return time.Time{}
}

// noteTime is called by the one goroutine that fills the cache.
func (s *Store) noteTime(r *Record) {
	s.newest.Store(max(s.newest.Load(), r.nanos()))
}

// Sync waits until the cache holds every write that was answered before the call, through
// whichever apiserver.
func (s *Store) Sync(ctx context.Context) error {
	before := s.position()
	revision, err := s.etcd.current(ctx)
	if err != nil {
		return err
	}
	return s.catchUp(ctx, before, revision)
}

// Reach waits until the cache has reached a revision.
func (s *Store) Reach(ctx context.Context, revision int64) error {
	s.waitersMu.Lock()
	if s.Revision() >= revision {
		s.waitersMu.Unlock()
		return nil
	}
	wake := make(chan struct{})
	s.waiters = append(s.waiters, waiter{revision, wake})
	s.waitersMu.Unlock()

	// Others' keys in a shared etcd move its revision without an event for us, so we ask.
	var ask <-chan time.Time
	external, shared := s.etcd.(*External)
	if shared {
		ticker := time.NewTicker(10 * time.Millisecond)
		defer ticker.Stop()
		ask = ticker.C
	}
	for {
		select {
		case <-wake:
			return nil
		case <-ask:
			external.askProgress()
		case <-ctx.Done():
			s.waitersMu.Lock()
			defer s.waitersMu.Unlock()
			s.waiters = slices.DeleteFunc(s.waiters, func(w waiter) bool { return w.wake == wake })
			return ctx.Err()
		}
	}
}

func (s *Store) advance(revision int64) {
	s.waitersMu.Lock()
	defer s.waitersMu.Unlock()
	if revision <= s.Revision() {
		return
	}
	s.revision.Store(revision)
	s.waiters = slices.DeleteFunc(s.waiters, func(w waiter) bool {
		if w.revision <= revision {
			close(w.wake)
		}
		return w.revision <= revision
	})
}
