package store

import (
	"os"
	"path/filepath"
	"testing"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"golang.org/x/sys/unix"
)

func TestADatabaseThatIsUnmappedReadsAsBefore(t *testing.T) {
	s, stop := open(t, t.TempDir())
	defer stop()
	_, count := fill(t, s)
	member := s.etcd.(*Member)
	for range 2 {
		if _, _, ok := onlyMappingOf(member.memory.database); !ok {
			t.Fatal("the database's mapping is not found")
		}
		(&footprint{server: member.server, database: member.memory.database, leastMapped: -mappedInMemory}).unmapDatabase()
		sound := 0
		must(s.scan(t.Context(), 0, func(kv *mvccpb.KeyValue) error {
			if hasChecksum(kv.Key, kv.Value) {
				sound++
			}
			return nil
		}))
		if sound != count {
			t.Errorf("%d of %d values are sound", sound, count)
		}
		check(t, member.server.Defragment()) // which maps another file
	}
}

func TestAMappingIsNotTakenForThatOfAnEarlierFile(t *testing.T) {
	path := filepath.Join(must(filepath.EvalSymlinks(t.TempDir())), "db")
	for _, alone := range []bool{true, false} {
		check(t, os.WriteFile(path+".new", []byte("x"), 0o600))
		check(t, os.Rename(path+".new", path))
		file := must(os.Open(path))
		mapped := must(unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_READ, unix.MAP_SHARED))
		check(t, file.Close())
		t.Cleanup(func() { check(t, unix.Munmap(mapped)) })
		if _, _, ok := onlyMappingOf(path); ok != alone {
			t.Errorf("found: %t, want %t", ok, alone)
		}
	}
}
