package idle

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Guests are the queues, caches and timers of a program that runs the cluster in its own process.
type Guests interface {
	// Wait returns once they and the parts are idle together.
	Wait(context.Context) error
	// Claim reports whether a watch with this ticket feeds one of their caches, and tells that which resource it has.
	Claim(ticket int64, resource schema.GroupVersionResource) bool
}

// SetGuests has waits include the guests.
func (t *Tracker) SetGuests(guests Guests) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.guests = guests
}

func (t *Tracker) currentGuests() Guests {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.guests
}

// Claim is Guests.Claim, if there are any.
func (t *Tracker) Claim(ticket int64, resource schema.GroupVersionResource) bool {
	guests := t.currentGuests()
	return guests != nil && guests.Claim(ticket, resource)
}

// Latest returns the revision that a cache of the resource must reach.
func (t *Tracker) Latest(resource schema.GroupVersionResource) int64 {
	source, _ := t.included()
	return source.Latest(resource)
}
