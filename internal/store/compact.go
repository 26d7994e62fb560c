package store

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

// A busy cluster is compacted early, once its history is this long and as long as its contents.
// Compacting reads every key, so doing it more often would cost more than it saves.
const busyHistory = 100_000

// compactRegularly drops history. Each interval it drops what is older than an interval, from etcd
// and from the tables' logs.
func (s *Store) compactRegularly(ctx context.Context) {
	interval := cmp.Or(s.options.CompactionInterval, 5*time.Minute)
	ticker := time.NewTicker(min(interval, 10*time.Second))
	defer ticker.Stop()
	compacted, atLastTick := s.Revision(), s.Revision()
	mark, marked := s.Revision(), time.Now()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		objects := 0
		for _, t := range s.allTables() {
			objects += t.Len()
		}
		var target int64
		if time.Since(marked) >= interval {
			target, mark, marked = mark, s.Revision(), time.Now()
			for _, t := range s.allTables() {
				t.forget(target)
			}
		} else if atLastTick-compacted > int64(max(busyHistory, objects)) || s.etcd.room(0) != nil {
			target = atLastTick
		}
		if atLastTick = s.Revision(); target <= compacted {
			continue
		}
		compacted = target
		// Another apiserver may have been first.
		if _, err := s.etcd.Client().Compact(ctx, target); err != nil && !errors.Is(err, rpctypes.ErrCompacted) && ctx.Err() == nil {
			s.options.Log.Warn("compacting etcd failed", "error", err)
		}
	}
}
