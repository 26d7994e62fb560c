package kube

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Caches is one set of caches, which all parts of a process share.
type Caches struct {
	client *Client
	log    *slog.Logger
	// upsets counts the times that a cache may have fallen behind without a write.
	upsets  atomic.Int64
	reached atomic.Pointer[reach]

	mu      sync.Mutex
	ctx     context.Context // nil until Start
	members []*member
	running sync.WaitGroup
}

type member struct {
	resource schema.GroupVersionResource
	cache    untypedCache
	stop     context.CancelFunc
	feed     *feed
}

type untypedCache interface {
	Metadata
	run(context.Context)
}

// Metadata is a cache whose kind is known only at run time.
type Metadata interface {
	// Lookup is Cache.Get.
	Lookup(Key) (metav1.Object, bool)
	// Dependents is Cache.OwnedBy.
	Dependents(owner types.UID) []metav1.Object
	// Observe is Cache.OnChange.
	Observe(func(old, current metav1.Object)) (cancel func())
	// Reach waits until the cache has been filled, and has handled every event up to the revision.
	Reach(ctx context.Context, revision int64) error
}

// NewCaches returns an empty set that reads through client.
func NewCaches(client *Client, log *slog.Logger) *Caches { return &Caches{client: client, log: log} }

// CacheOf returns the set's cache of a kind, adding it if need be. A kind that the server does not
// serve has an empty cache.
func CacheOf[T Object](s *Caches, kind Kind[T]) *Cache[T] {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.members {
		if cache, ok := m.cache.(*Cache[T]); ok && m.resource == kind.GroupVersionResource {
			return cache
		}
	}
	cache, _ := add(s, kind, false, false)
	return cache
}

// Metadata returns a cache of the resource: the typed one if the set has it, else a new one of
// metadata alone, which runs until release is called. Call it after Start, when the typed ones are known.
// foreign says that an extension apiserver serves the resource.
func (s *Caches) Metadata(resource schema.GroupVersionResource, foreign bool) (cache Metadata, release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.members {
		if _, partial := m.cache.(*Cache[*metav1.PartialObjectMetadata]); !partial && m.resource == resource {
			return m.cache, func() {}
		}
	}
	cache, added := add(s, MetadataKind(resource, ""), true, foreign)
	return cache, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.members = slices.DeleteFunc(slices.Clone(s.members), func(m *member) bool { return m == added })
		if added.stop != nil {
			added.stop()
		}
	}
}

func add[T Object](s *Caches, kind Kind[T], optional, foreign bool) (*Cache[T], *member) {
	cache := &Cache[T]{
		feed:     feed{name: kind.GroupResource(), optional: optional, foreign: foreign, retry: make(chan struct{}, 1), waiters: map[Key][]*waiter{}},
		log:      s.log,
		resource: For(s.client, kind),
		objects:  map[Key]*slot[T]{},
		indexes:  map[string]*index[T]{},
	}
	m := &member{resource: kind.GroupVersionResource, cache: cache, feed: &cache.feed}
	s.members = append(s.members, m)
	s.upsets.Add(1)
	if s.ctx != nil {
		s.start(m)
	}
	return cache, m
}

// Start fills every cache, and any that is added later, and keeps them up to date until ctx ends.
func (s *Caches) Start(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ctx = ctx
	for _, m := range s.members {
		s.start(m)
	}
}

func (s *Caches) start(m *member) {
	if s.ctx.Err() != nil {
		m.feed.stop()
		return
	}
	var ctx context.Context
	ctx, m.stop = context.WithCancel(s.ctx)
	s.running.Go(func() { m.cache.run(ctx) })
}

// Wait returns once the context given to Start has ended, and every watch with it.
func (s *Caches) Wait() { s.running.Wait() }

func (s *Caches) current() []*member {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.members
}

// Reach waits until each cache is filled and has handled its resource's events up to latest.
// If one makes no progress for Patience, the error names it.
func (s *Caches) Reach(ctx context.Context, latest func(schema.GroupVersionResource) int64) error {
	for _, m := range s.current() {
		if err := m.feed.Reach(ctx, latest(m.resource)); err != nil {
			return err
		}
	}
	return nil
}

// ReachAll is Reach where latest is as of a revision. It looks at no cache if all have reached that before.
func (s *Caches) ReachAll(ctx context.Context, revision int64, latest func(schema.GroupVersionResource) int64) error {
	now := reach{revision, s.upsets.Load()}
	if last := s.reached.Load(); last != nil && *last == now {
		return nil
	}
	err := s.Reach(ctx, latest)
	if err == nil {
		s.reached.Store(&now)
	}
	return err
}

type reach struct{ revision, upsets int64 }

// Fill is Reach for those who need only that each cache is filled.
func (s *Caches) Fill(ctx context.Context) error {
	return s.Reach(ctx, func(schema.GroupVersionResource) int64 { return 0 })
}

// Unfilled returns an error that names a cache which is not filled, if there is one.
func (s *Caches) Unfilled() error {
	for _, m := range s.current() {
		if err := m.feed.behind(0); err != nil {
			return err
		}
	}
	return nil
}

// Retry has the caches that Reach passes over ask for their objects again, so that the next Reach
// waits for those that can have them now.
func (s *Caches) Retry() {
	defer s.upsets.Add(1)
	for _, m := range s.current() {
		m.feed.tryAgain()
	}
}

// Changes returns a number that grows with the events received. Leases don't count, as they are
// renewed whether or not anything gets done.
func (s *Caches) Changes() (sum uint64) {
	for _, m := range s.current() {
		if m.resource != Leases.GroupVersionResource {
			sum += m.feed.received.Load()
		}
	}
	return sum
}

// Lookup implements Metadata.
func (c *Cache[T]) Lookup(key Key) (metav1.Object, bool) {
	o, ok := c.Get(key)
	return untyped(o), ok
}

// Dependents implements Metadata.
func (c *Cache[T]) Dependents(owner types.UID) []metav1.Object {
	var dependents []metav1.Object
	for _, o := range c.OwnedBy(owner) {
		dependents = append(dependents, o)
	}
	return dependents
}

// Observe implements Metadata.
func (c *Cache[T]) Observe(handle func(old, current metav1.Object)) (cancel func()) {
	return c.OnChange(func(old, current T) { handle(untyped(old), untyped(current)) })
}

func untyped[T Object](o T) metav1.Object {
	if isNil(o) {
		return nil
	}
	return o
}
