package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// scan visits every key as it was at one revision, which it returns.
func (s *Store) scan(ctx context.Context, visit func(*mvccpb.KeyValue) error) (int64, error) {
	// etcd counts the rest of the range for each page, so small pages would cost the square.
	const page = 50_000
	var revision int64
	for from := keyPrefix; ; {
		response, err := s.etcd.Client().Get(ctx, from,
			clientv3.WithRange(clientv3.GetPrefixRangeEnd(keyPrefix)), clientv3.WithLimit(page), clientv3.WithRev(revision))
		if err != nil {
			return 0, err
		}
		if revision == 0 {
			revision = response.Header.Revision
		}
		for _, kv := range response.Kvs {
			if err := visit(kv); err != nil {
				return 0, err
			}
		}
		if !response.More {
			return revision, nil
		}
		from = string(response.Kvs[len(response.Kvs)-1].Key) + "\x00"
	}
}

// load makes the cache equal to etcd. What happened in between is unknown, so the logs start anew.
func (s *Store) load(ctx context.Context) error {
	found := map[*Table]map[string]*Record{}
	revision, err := s.scan(ctx, func(kv *mvccpb.KeyValue) error {
		resource, name, ok := splitKey(kv.Key)
		record, err := newRecord(name, kv.ModRevision, kv.Value)
		if !ok || err != nil {
			return fmt.Errorf("key %s was not written by miniplane: give it an etcd whose %s is its own", kv.Key, keyPrefix)
		}
		t := s.Table(resource)
		if found[t] == nil {
			found[t] = map[string]*Record{}
		}
		found[t][name] = record
		return nil
	})
	if err != nil {
		return err
	}

	s.applying.Lock()
	defer s.applying.Unlock()
	s.loaded.Store(revision)
	for _, t := range s.allTables() {
		t.restart(revision)
		t.Now().Range("", "", func(cached *Record) bool {
			if record := found[t][cached.Name]; record == nil {
				t.apply(cached.Name, &Change{Revision: revision})
			} else if record.Revision == cached.Revision {
				delete(found[t], cached.Name)
			}
			return true
		})
		for name, record := range found[t] {
			t.apply(name, &Change{Revision: revision, New: record})
		}
		t.restart(revision)
	}
	s.Journal.restart(revision)
	s.advance(revision)
	return nil
}

// follow keeps the cache up to date until ctx ends, through whatever happens to etcd.
func (s *Store) follow(ctx context.Context) {
	for {
		err := s.etcd.watch(ctx, s.Revision()+1, s.apply)
		if errors.Is(err, ErrExpired) {
			err = s.load(ctx)
		}
		if err != nil && ctx.Err() == nil {
			s.options.Log.Debug("the watch on etcd ended", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func (s *Store) apply(events []*mvccpb.Event, upTo int64) {
	s.applying.Lock()
	defer s.applying.Unlock()
	var deletion *Record
	for _, event := range events {
		resource, name, ok := splitKey(event.Kv.Key)
		change := &Change{Revision: event.Kv.ModRevision}
		var err error
		if event.Type == mvccpb.PUT {
			change.New, err = newRecord(name, change.Revision, event.Kv.Value)
		} else if deletion != nil && deletion.Revision == change.Revision {
			change.deletion = deletion
		}
		switch {
		case !ok || err != nil:
			s.options.Log.Warn("ignoring a key that miniplane did not write", "key", string(event.Kv.Key))
		case string(event.Kv.Key) == deletionKey:
			deletion = change.New
		case s.Table(resource).apply(name, change) && Journaled(resource):
			s.Journal.append(change)
		}
	}
	s.advance(upTo)
}
