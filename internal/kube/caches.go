package kube

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Caches is one set of caches, which all parts of a process share.
type Caches struct {
	client *Client
	log    *slog.Logger

	mu      sync.Mutex
	ctx     context.Context // nil until Start
	members []*member
	running sync.WaitGroup
}

type member struct {
	resource schema.GroupVersionResource
	cache    untypedCache
	stop     context.CancelFunc
	stopped  context.Context
}

type untypedCache interface {
	Metadata
	run(context.Context, *slog.Logger)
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
	cache, _ := add(s, kind)
	return cache
}

// Metadata returns a cache of the resource: the typed one if the set has it, else a new one of
// metadata alone, which runs until release is called. Call it after Start, when the typed ones are known.
func (s *Caches) Metadata(resource schema.GroupVersionResource) (cache Metadata, release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.members {
		if _, partial := m.cache.(*Cache[*metav1.PartialObjectMetadata]); !partial && m.resource == resource {
			return m.cache, func() {}
		}
	}
	cache, added := add(s, MetadataKind(resource, ""))
	return cache, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.members = slices.DeleteFunc(slices.Clone(s.members), func(m *member) bool { return m == added })
		if added.stop != nil {
			added.stop()
		}
	}
}

func add[T Object](s *Caches, kind Kind[T]) (*Cache[T], *member) {
	cache := &Cache[T]{
		feed:     feed{waiters: map[Key][]*waiter{}},
		resource: For(s.client, kind),
		objects:  map[Key]*slot[T]{},
		indexes:  map[string]*index[T]{},
	}
	m := &member{resource: kind.GroupVersionResource, cache: cache}
	s.members = append(s.members, m)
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
	m.stopped, m.stop = context.WithCancel(s.ctx)
	if s.ctx.Err() == nil {
		s.running.Go(func() { m.cache.run(m.stopped, s.log) })
	}
}

// Wait returns once the context given to Start has ended, and every watch with it.
func (s *Caches) Wait() { s.running.Wait() }

// Reach waits until each cache is filled and has handled its resource's events up to latest.
func (s *Caches) Reach(ctx context.Context, latest func(schema.GroupVersionResource) int64) error {
	s.mu.Lock()
	members := s.members
	s.mu.Unlock()
	done, cancel := context.WithCancel(ctx)
	cancel()
	for _, m := range members {
		revision := latest(m.resource)
		if m.cache.Reach(done, revision) == nil {
			continue
		}
		waiting, cancel := context.WithCancel(ctx)
		detach := context.AfterFunc(m.stopped, cancel)
		_ = m.cache.Reach(waiting, revision) // a released cache has nothing more to handle
		detach()
		cancel()
		if ctx.Err() != nil {
			return fmt.Errorf("waiting for the cache of %s: %w", m.resource.GroupResource(), context.Cause(ctx))
		}
	}
	return nil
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
