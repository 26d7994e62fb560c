package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
)

// record reads a key and its value, or returns nil if the key is of no table.
func (s *Store) record(kv *mvccpb.KeyValue) *Record {
	resource, name, ok := splitKey(kv.Key)
	if !ok {
		return nil
	}
	return s.Table(resource).newRecord(name, kv.ModRevision, kv.Key, kv.Value)
}

// read returns all records by table in the order of their names, and their revision.
func (s *Store) read(ctx context.Context) (map[*Table][]*Record, int64, error) {
	found := map[*Table][]*Record{}
	var strangers []string
	anyOurs := false
	revision, err := s.scan(ctx, 0, func(kv *mvccpb.KeyValue) error {
		record := s.record(kv)
		if record == nil || record.Damage() != nil {
			strangers = append(strangers, string(kv.Key))
		} else {
			anyOurs = true
		}
		if record == nil {
			return nil
		}
		record.state.CompareAndSwap(sound, untried)
		found[record.table] = append(found[record.table], record)
		return nil
	})
	if err == nil && len(strangers) > 0 && !anyOurs {
		err = fmt.Errorf("key %s was not written by miniplane: give it an etcd whose %s is its own", strangers[0], keyPrefix)
	}
	if err != nil {
		return nil, 0, err
	}
	for _, key := range strangers {
		if _, _, ok := splitKey([]byte(key)); !ok {
			s.ignore(key)
		}
	}
	return found, revision, nil
}

func (s *Store) ignore(key string) {
	s.options.Log.Warn("ignoring a key that is damaged, or that miniplane did not write", "key", key)
}

// load makes the cache equal to etcd. What happened in between is unknown, so the logs start anew.
func (s *Store) load(ctx context.Context, restored bool) error {
	found, revision, err := s.read(ctx)
	if err != nil {
		return err
	}
	s.applying.Lock()
	defer s.applying.Unlock()
	restored = restored || revision < s.Revision()
	if restored {
		s.options.Log.Warn("etcd has been restored to an earlier state: reading it anew, and ending every watch", "revision", revision, "was", s.Revision())
		s.undone.Store(max(s.undone.Load(), s.Revision()))
		s.history.Add(1)
		s.revision.Store(0)
	}
	s.loaded.Store(revision)
	for _, t := range s.allTables() {
		t.restart(revision)
		t.Now().Range("", "", func(cached *Record) bool {
			if _, kept := slices.BinarySearchFunc(found[t], cached.Name, func(r *Record, name string) int { return strings.Compare(r.Name, name) }); !kept {
				t.apply(cached.Name, &Change{Revision: revision})
			}
			return true
		})
		wasEmpty := t.Len() == 0
		for _, record := range found[t] {
			if !wasEmpty && record.equals(t.Get(record.Name)) {
				continue
			}
			if record.format1 {
				s.hasFormat1.Store(true)
			}
			s.noteTime(record)
			t.apply(record.Name, &Change{Revision: revision, New: record})
		}
		t.latest.Store(min(t.Latest(), revision))
		t.restart(revision)
	}
	s.Journal.restart(revision)
	s.advance(revision)
	if restored {
		s.history.Add(1) // once more, for whoever has begun meanwhile
		for _, t := range s.allTables() {
			t.restart(revision)
		}
	}
	return nil
}

// follow keeps the cache up to date until ctx ends, through whatever happens to etcd.
func (s *Store) follow(ctx context.Context) {
	var complaint string
	for ended := error(nil); ctx.Err() == nil; {
		pause := 20 * time.Millisecond
		ended = s.followOnce(ctx, ended)
		switch {
		case ctx.Err() != nil:
		case errors.Is(ended, errTooOld), errors.Is(classify(ctx, ended), ErrRefused):
			pause = time.Second
			if ended.Error() != complaint {
				complaint = ended.Error()
				s.options.Log.Error("etcd can't be followed", "error", ended)
			}
		default:
			s.options.Log.Debug("the watch on etcd ended", "error", ended)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// followOnce makes good what may have been missed since the last watch ended, and runs the next.
func (s *Store) followOnce(ctx context.Context, ended error) error {
	if ended != nil && !s.embedded {
		ended = s.compare(ctx)
		if ended != nil && !errors.Is(ended, ErrExpired) && !errors.Is(ended, errOtherHistory) {
			return ended
		}
	}
	if restored := errors.Is(ended, errOtherHistory); restored || errors.Is(ended, ErrExpired) {
		if err := s.load(ctx, restored); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s.historyCheck.pass(cancel)
	if !s.embedded {
		defer s.historyCheck.require()
	}
	return s.etcd.watch(ctx, s.Revision()+1, s.apply)
}

func (s *Store) apply(events []*mvccpb.Event, upTo int64) {
	s.applying.Lock()
	defer s.applying.Unlock()
	var deletion *Record
	for _, event := range events {
		resource, name, ok := splitKey(event.Kv.Key)
		change := &Change{Revision: event.Kv.ModRevision}
		switch {
		case !ok:
			s.ignore(string(event.Kv.Key))
			continue
		case event.Type == mvccpb.PUT:
			change.New = s.Table(resource).newRecord(name, change.Revision, event.Kv.Key, event.Kv.Value)
			s.noteTime(change.New)
		case deletion != nil && deletion.Revision == change.Revision:
			change.deletion = deletion
		}
		if string(event.Kv.Key) == deletionKey {
			deletion = change.New
			continue
		}
		if s.Table(resource).apply(name, change) && Journaled(resource) && !change.isHeartbeat() {
			s.Journal.append(change)
		}
	}
	s.advance(upTo)
}
