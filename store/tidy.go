package store

import (
	"context"
	"fmt"
	"net/http"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/etcdserver/api/rafthttp"
)

// Here is how a member lives with a disk or a quota that is full.

func (m *Member) room(size int, n purpose) error { return m.space.check(size, n) }

func (m *Member) full(context.Context) bool { return m.lacksSpace() }

// lacksSpace also holds for a member that has room itself, since a peer on its disk may need what it can give back.
func (m *Member) lacksSpace() bool {
	return m.room(0, toGrow) != nil || !m.Alone() && m.space.diskTooFull()
}

func (m *Member) upkeep() (short bool) {
	// A start reads every file. The one before the last snapshot's is for when that snapshot's mark is lost.
	purgeLog(m.options.Dir, 3)
	return m.lacksSpace()
}

func (m *Member) reclaim(ctx context.Context, revision int64) error {
	// Compacting rewrites the pages that it takes values from, a batch at a time.
	const batchReserve = 48 << 20
	purgeLog(m.options.Dir, 1)
	within, onDisk := m.space.refresh()
	if m.room(0, toCarryOn) != nil || within+onDisk < min(m.server.Backend().SizeInUse(), batchReserve) {
		return nil
	}
	if err := m.dropHistory(ctx, revision, onDisk); err != nil {
		return err
	}
	// Free pages get used again, so a database that there is no room to copy is none the worse.
	// Peers that share the disk copy theirs at the same time.
	_, onDisk = m.space.refresh()
	size, used := m.server.Backend().Size(), m.server.Backend().SizeInUse()
	if size-used < size/16+commitReserve/4 || onDisk < m.size()*used+logReserve/4 {
		return nil
	}
	defer m.space.refresh()
	if err := m.server.Defragment(); err != nil {
		return fmt.Errorf("defragmenting: %w", err)
	}
	return nil
}

// dropHistory compacts the database, and removes the log's files that it has no more need of.
func (m *Member) dropHistory(ctx context.Context, revision, onDisk int64) error {
	ctx, cancel := context.WithTimeout(ctx, reclaimTimeout)
	defer cancel()
	if revision > m.server.KV().FirstRev() {
		if err := compact(ctx, m, revision, clientv3.WithCompactPhysical()); err != nil {
			return err
		}
	}
	if len(logFiles(m.options.Dir)) == 1 || onDisk < commitReserve || !m.space.diskTooFull() {
		return nil
	}
	// etcd lets go of the files before a snapshot. It takes that after the next entry, and before it
	// applies the one after that. A compaction that has been done already is an entry that changes nothing.
	m.server.ForceSnapshot()
	for range 2 {
		if err := compact(ctx, m, revision); err != nil {
			return err
		}
	}
	purgeLog(m.options.Dir, 1)
	return nil
}

// countWrites takes note of what has been written, and tells the guard of writes that it was not asked
// about. Those that it was count twice.
func (m *Member) countWrites(events []*mvccpb.Event) {
	size := 0
	for _, event := range events {
		size += len(event.Kv.Value) + recordOverhead
	}
	m.memory.noteWritten(size)
	if !m.Alone() {
		_ = m.room(size, toCarryOn) // if there is none, the guard cuts the peers off
	}
}

// cutOffPeers cuts a member off from its peers, or lets it rejoin them. Their writes would reach its disk
// whatever it refuses itself.
func (m *Member) cutOffPeers(on bool) {
	m.cutOff.Store(on)
	for _, id := range m.server.Cluster().(memberLister).MemberIDs() {
		if on {
			m.server.CutPeer(id)
		} else {
			m.server.MendPeer(id)
		}
	}
	if on {
		m.options.Log.Warn("the disk is full: this control node takes no writes until there is room", "folder", m.options.Dir)
	} else {
		m.options.Log.Info("the disk has room again", "folder", m.options.Dir)
	}
}

// unlessCutOff turns away the entries and snapshots that peers post. Those on streams are dropped by etcd.
func (m *Member) unlessCutOff(peers http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if (r.URL.Path == rafthttp.RaftPrefix || r.URL.Path == rafthttp.RaftSnapshotPrefix) && m.cutOff.Load() {
			http.Error(w, ErrFull.Error(), http.StatusInsufficientStorage)
			return
		}
		peers.ServeHTTP(w, r)
	})
}
