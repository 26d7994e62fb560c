package runner

import (
	"hash/maphash"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Upstream's limits on Events.
const (
	rememberedEvents = 4096
	// Events that differ only in their message are combined, once there are so many within so long.
	combineAfter, combineWithin = 10, 10 * time.Minute
	// One source may say so much of one object at once, and then one thing more in five minutes.
	eventBurst, eventsPerSecond = 25, rate.Limit(float32(1.0 / 300))
)

// correlator combines, counts up and thins out Events as client-go's does. That one takes a sixth of
// what it costs to store an Event, and as much for those that it then drops.
type correlator struct {
	seed maphash.Seed

	mu sync.Mutex
	// These go by a digest: of the source, the object and the type; of those and the reason; of the whole Event.
	allowances memory[*rate.Limiter]
	topics     memory[*topic]
	tallies    memory[tally]
}

// topic is the digests of the latest messages that were given for one reason.
type topic struct {
	messages []uint64
	last     time.Time
}

// tally is some like Events.
type tally struct {
	// stamp is that in the name of the first, and first is its time.
	stamp int64
	first time.Time
	count int32
	// combined says that their messages differ.
	combined bool
}

func newCorrelator() *correlator { return &correlator{seed: maphash.MakeSeed()} }

// count returns the tally that an Event is stored as, or false if its source has said enough.
func (c *correlator) count(e *pendingEvent, now time.Time) (t tally, wanted bool) {
	o := &e.About
	subject := c.digest(0, e.source, e.Host, o.APIVersion, o.Kind, o.Namespace, o.Name, string(o.UID), e.Type)
	reason, message := c.digest(subject, e.Reason), c.digest(0, e.Message)
	key := c.digest(reason^message, o.FieldPath)

	c.mu.Lock()
	defer c.mu.Unlock()
	t = tally{stamp: e.stamp, first: e.at, count: 1}
	if c.combines(reason, message, now) {
		key, t.first, t.combined = reason, now, true
	}
	if earlier, ok := c.tallies.get(key); ok {
		t = earlier
		t.count++
	}
	c.tallies.set(key, t)

	allowance, ok := c.allowances.get(subject)
	if !ok {
		allowance = rate.NewLimiter(eventsPerSecond, eventBurst)
	}
	c.allowances.set(subject, allowance)
	return t, allowance.AllowN(now, 1)
}

// combines notes a message, and reports whether it is one too many for its reason.
func (c *correlator) combines(reason, message uint64, now time.Time) bool {
	t, ok := c.topics.get(reason)
	if !ok || now.Sub(t.last) > combineWithin {
		t = &topic{}
	}
	c.topics.set(reason, t)
	t.last = now
	if !slices.Contains(t.messages, message) {
		t.messages = append(t.messages, message)
	}
	if len(t.messages) < combineAfter {
		return false
	}
	t.messages = slices.Delete(t.messages, 0, 1)
	return true
}

// digest adds some texts to another digest.
func (c *correlator) digest(sum uint64, texts ...string) uint64 {
	for _, text := range texts {
		sum = maphash.Comparable(c.seed, [2]uint64{sum, maphash.String(c.seed, text)})
	}
	return sum
}

// memory keeps the values of at least the last rememberedEvents digests that were set, and of at most twice as many.
type memory[V any] struct{ newer, older map[uint64]V }

func (m *memory[V]) get(digest uint64) (V, bool) {
	value, ok := m.newer[digest]
	if !ok {
		value, ok = m.older[digest]
	}
	return value, ok
}

func (m *memory[V]) set(digest uint64, value V) {
	if len(m.newer) >= rememberedEvents {
		clear(m.older)
		m.newer, m.older = m.older, m.newer
	}
	if m.newer == nil {
		m.newer = map[uint64]V{}
	}
	m.newer[digest] = value
}
