package store

import (
	"math"
	"path/filepath"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/raft/v3"
)

// The cache has every object, so a member's own copies only take memory: the entries of raft's log,
// which etcd limits by their number and not by their size, and the pages of the database that it has mapped.
const (
	// logInMemory is how much of the log a lone member keeps in memory, beside the entries since etcd's
	// last snapshot, which are at most about a hundred.
	logInMemory = 16 << 20
	// mappedInMemory is how much of the database may stay mapped.
	mappedInMemory = 32 << 20
	// shedAfter is how much may be written before the two are looked at again.
	shedAfter = 8 << 20
)

// footprint keeps what a member holds in memory within bounds.
type footprint struct {
	server *etcdserver.EtcdServer
	log    *raft.MemoryStorage
	// database is the path of that file.
	database string
	alone    func() bool

	started sync.Once
	written atomic.Int64
	due     chan struct{}
	// leastMapped is the least that the process has held of all files since pages were last unmapped.
	leastMapped int64
}

// newFootprint returns the footprint of a member with that folder.
func newFootprint(server *etcdserver.EtcdServer, dir string, alone func() bool) *footprint {
	// The system knows a mapping by the file's real path. Without that, pages just stay mapped.
	database, _ := filepath.Abs(datadir.ToBackendFileName(dir))
	if real, err := filepath.EvalSymlinks(database); err == nil {
		database = real
	}
	return &footprint{server: server, log: raftLog(server), database: database, alone: alone, due: make(chan struct{}, 1)}
}

// start begins to shed. Call it once the database has been read whole, which needs all of its pages.
func (f *footprint) start() { f.started.Do(func() { f.server.GoAttach(f.run) }) }

// raftLog returns the part of a server's log that is in memory, which etcd does not export. It is nil if
// that is no longer where it was.
func raftLog(server *etcdserver.EtcdServer) *raft.MemoryStorage {
	node := reflect.ValueOf(server).Elem().FieldByName("r")
	if node.Kind() != reflect.Struct {
		return nil
	}
	log := node.FieldByName("raftStorage")
	if !log.IsValid() || log.Type() != reflect.TypeFor[*raft.MemoryStorage]() {
		return nil
	}
	return (*raft.MemoryStorage)(log.UnsafePointer())
}

// noteWritten counts bytes that have reached the database.
func (f *footprint) noteWritten(size int) {
	if f.written.Add(int64(size)) > shedAfter {
		f.written.Store(0)
		select {
		case f.due <- struct{}{}:
		default:
		}
	}
}

// run sheds until the server stops, which must wait for it before it closes the database.
func (f *footprint) run() {
	for {
		pause := 10 * time.Second
		if f.server.Backend().Size() > mappedInMemory {
			pause = 500 * time.Millisecond // reads and compactions map pages too
			f.unmapDatabase()
		}
		select {
		case <-f.server.StoppingNotify():
			return
		case <-f.due:
		case <-time.After(pause):
		}
		f.trimLog()
	}
}

// trimLog drops the oldest entries from memory, as etcd does, and like it none after its last snapshot.
// With peers they stay, so that one which has fallen behind is not sent the whole database.
func (f *footprint) trimLog() {
	if f.log == nil || !f.alone() {
		return
	}
	// Memory fails only where etcd has just dropped those entries itself.
	snapshot, _ := f.log.Snapshot()
	first, _ := f.log.FirstIndex()
	last, _ := f.log.LastIndex()
	if first > last {
		return
	}
	entries, _ := f.log.Entries(first, last+1, math.MaxUint64)
	for i, size := len(entries)-1, 0; i >= 0; i-- {
		if size += len(entries[i].Data); size > logInMemory {
			_ = f.log.Compact(min(entries[i].GetIndex(), snapshot.GetMetadata().GetIndex()))
			return
		}
	}
}
