package timeline

import (
	"context"
	"encoding/json"
	"time"

	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/store"
)

const (
	setting = "clock"
	// saveEvery is the wall time between two saves of the clock during a skip.
	saveEvery = 250 * time.Millisecond
)

// saved is the clock in the store.
type saved struct {
	Offset time.Duration `json:"offset"`
	// NotBefore holds even if the wall has been set back.
	NotBefore time.Time `json:"notBefore"`
}

// Offset returns how far ahead of the wall the stored cluster's clock is, and the last time that it
// is known to have shown. After a crash in a skip, that is the time of the last write.
func Offset(s *store.Store) (time.Duration, time.Time) {
	clock := load(s)
	if newest := s.NewestTime(); newest.After(clock.NotBefore) {
		clock.NotBefore = newest
	}
	return max(clock.Offset, time.Until(clock.NotBefore)), clock.NotBefore
}

// load takes a damaged clock for none, since the writes' own times make up for it.
func load(s *store.Store) (clock saved) {
	if record := s.Table(store.Settings).Get(setting); record == nil || json.Unmarshal(record.Object, &clock) != nil {
		return saved{}
	}
	return clock
}

// Save stores the clock as it stands.
func (t *Timeline) Save(ctx context.Context) error {
	t.saving.Lock() // or an earlier reading could be stored last
	defer t.saving.Unlock()
	now := t.registry.Clock.Now()
	data, err := json.Marshal(saved{Offset: time.Until(now), NotBefore: now})
	if err != nil {
		return err
	}
	stamp := store.Stamp{User: identity.APIServer, Verb: "update", Time: now}
	return registry.StoreError(t.registry.Store.Table(store.Settings).Set(ctx, setting, data, stamp))
}

// SaveIfAhead stores a clock that started further on than the stored one, so that control nodes
// that start later agree with it.
func (t *Timeline) SaveIfAhead(ctx context.Context) error {
	if t.registry.Clock.Offset()-load(t.registry.Store).Offset < time.Second {
		return nil
	}
	return t.Save(ctx)
}
