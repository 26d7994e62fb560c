package store

import (
	"bytes"
	"fmt"
	"testing"
)

// fill writes many times what a member may keep, in more entries than lie between two of etcd's snapshots.
func fill(t *testing.T, s *Store) (object []byte, count int) {
	object, count = bytes.Repeat([]byte("x"), 256<<10), 300
	for i := range count {
		must(s.Table(things).Commit(t.Context(), Write{Name: fmt.Sprint(i), Object: object}))
	}
	return object, count
}

func TestALoneMemberKeepsLittleOfItsLogInMemoryAndLosesNothing(t *testing.T) {
	dir := t.TempDir()
	s, stop := open(t, dir)
	object, count := fill(t, s)
	memory := s.etcd.(*Member).memory
	if memory.log == nil {
		t.Fatal("etcd's log is no longer where raftLog looks for it")
	}
	memory.trimLog()
	if kept := must(memory.log.LastIndex()) - must(memory.log.FirstIndex()); kept > 110 {
		t.Errorf("%d entries are in memory", kept)
	}
	stop()

	s, stop = open(t, dir)
	defer stop()
	for i := range count {
		if got := s.Table(things).Get(fmt.Sprint(i)); got == nil || !bytes.Equal(got.Object, object) {
			t.Fatalf("object %d is lost", i)
		}
	}
}
