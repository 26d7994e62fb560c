package store

import (
	"cmp"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"go.etcd.io/etcd/server/v3/storage/backend"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
)

// etcd ends the process when a write to its disk fails, and another program may fill that at any moment.
// So blocks are set aside for each write before it is made: etcd does so for its log, and we for its database.
const (
	// diskReserve is what must be free, on the disk or within the database, for objects to grow.
	diskReserve = 128 << 20
	// logReserve must be free on the disk itself. It is etcd's next log file, and some more.
	logReserve = 80 << 20
	// commitReserve is what a commit of the database may take beside the values in it.
	commitReserve = 4 << 20
	// peerReserve is for the writes of peers, which can't be refused one by one: those that arrive
	// between the disk's filling up and our noticing.
	peerReserve = 32 << 20
)

// spaceGuard refuses writes while the disk or the quota is nearly used up.
type spaceGuard struct {
	dir      string
	quota    int64
	database func() backend.Backend
	// applied returns the last entry of the log that has been applied.
	applied func() uint64
	// peers returns the number of other members.
	peers func() int64
	// onDanger is told when etcd can no longer safely write anything, and when it can again.
	onDanger func(bool)

	mu        sync.Mutex
	checked   time.Time
	written   int // since then
	committed time.Time
	unseen    int64 // written since the guard last had the database commit, which is when its size changes
	verdicts  [toCarryOn + 1]error
	logEnd    logEnd
}

func (g *spaceGuard) check(size int, n purpose) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.written += size
	if g.written > 256<<10 || time.Since(g.checked) > 5*time.Millisecond {
		g.unseen += int64(g.written)
		g.written = 0
		if g.unseen > min(diskReserve, g.quota)/8 || g.verdicts[toGrow] != nil && time.Since(g.committed) > 100*time.Millisecond {
			g.commit()
		}
		g.measure()
	}
	if g.verdicts[n] != nil {
		g.written = max(0, g.written-size)
	}
	return g.verdicts[n]
}

// refresh brings the database's sizes up to date, and returns what it has free within and on its disk.
func (g *spaceGuard) refresh() (within, onDisk int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.commit()
	g.commit() // pages that one commit frees count as free after the next
	return g.measure()
}

func (g *spaceGuard) commit() {
	// A commit with nothing in it still takes a few pages.
	if g.verdicts[toCarryOn] == nil || g.unseen > 0 {
		g.database().ForceCommit()
	}
	g.committed, g.unseen = time.Now(), 0
}

func (g *spaceGuard) measure() (within, onDisk int64) {
	database := g.database()
	size, used, wanted := database.Size(), database.SizeInUse(), commitReserve+2*g.unseen
	forPeers, peersLogs := g.peersNeeds()
	ahead := g.setAside(size, wanted+forPeers)
	within, onDisk = size-used+ahead, freeSpace(g.dir)

	var danger, shortage error
	switch {
	// Some of the reserve may be used up, so that members which have filled their own disks still take deletes.
	case forPeers > 0 && ahead+onDisk < wanted+forPeers*3/4:
		danger = diskFull(g.dir, onDisk, diskReserve)
	// One that has been cut off needs much more, since all that it has missed will come at once.
	case forPeers > 0 && g.verdicts[toCarryOn] != nil && onDisk < diskReserve:
		danger = diskFull(g.dir, onDisk, diskReserve)
	case onDisk < logReserve && (within+onDisk < wanted || !g.logHasRoom(onDisk)):
		danger = diskFull(g.dir, onDisk, logReserve)
	}
	switch {
	case used > g.quota:
		shortage = fmt.Errorf("%w: etcd holds %d MiB, over its quota of %d MiB; delete objects, or raise --quota-backend-bytes", ErrFull, used>>20, g.quota>>20)
	case onDisk < logReserve+peersLogs || onDisk+within < diskReserve+peersLogs+forPeers:
		shortage = diskFull(g.dir, onDisk, diskReserve+peersLogs)
	}
	if (danger == nil) != (g.verdicts[toCarryOn] == nil) {
		g.onDanger(danger != nil)
	}
	g.checked, g.verdicts = time.Now(), [...]error{toGrow: cmp.Or(danger, shortage), toCarryOn: danger}
	return within, onDisk
}

// peersNeeds returns what is kept for peers' writes, and for their next log files: they may share the
// disk, and all begin a new one at about the same write.
func (g *spaceGuard) peersNeeds() (writes, logs int64) {
	peers := g.peers()
	return min(peers, 1) * peerReserve, peers * wal.SegmentSizeBytes
}

// diskTooFull reports whether the disk is too full for a member that has no free pages in its database.
func (g *spaceGuard) diskTooFull() bool {
	writes, logs := g.peersNeeds()
	return freeSpace(g.dir) < diskReserve+writes+logs
}

// setAside tries to give the database's file blocks for so many bytes after the size that is written.
// It returns how many it has.
func (g *spaceGuard) setAside(size, wanted int64) int64 {
	path := datadir.ToBackendFileName(g.dir)
	if allocated(path) < size+wanted {
		_ = fallocate(path, size, wanted+commitReserve) // what counts is what the file has afterwards
	}
	return max(0, allocated(path)-size)
}

// allocated returns the disk space that a file takes.
func allocated(path string) int64 {
	file, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return file.Sys().(*syscall.Stat_t).Blocks * 512
}

func freeSpace(dir string) int64 {
	var disk syscall.Statfs_t
	if syscall.Statfs(dir, &disk) != nil {
		return diskReserve // a file system that can't say is left to etcd
	}
	return int64(min(disk.Bavail*uint64(disk.Bsize), 1<<60))
}

func diskFull(dir string, free, needed int64) error {
	return fmt.Errorf("%w: the disk of %s has %d MiB free, and etcd needs %d MiB; free some space", ErrFull, dir, free>>20, needed>>20)
}
