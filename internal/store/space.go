package store

import (
	"fmt"
	"sync"
	"syscall"
	"time"

	"go.etcd.io/etcd/server/v3/storage/backend"
)

// diskReserve is what etcd may need for its next log file and a step in its database's size.
// It ends the process when a write fails, so we refuse ours before that.
const diskReserve = 128 << 20

// spaceGuard refuses writes while the disk or the quota is nearly used up.
type spaceGuard struct {
	dir      string
	quota    int64
	database func() backend.Backend

	mu      sync.Mutex
	checked time.Time
	written int // since then
	verdict error
	unseen  int64 // written since the guard last had the database commit, which is when its size changes
}

func (g *spaceGuard) check(size int) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.written += size; g.written > 1<<20 || time.Since(g.checked) > 100*time.Millisecond {
		if g.unseen += int64(g.written); g.unseen > min(diskReserve, g.quota)/8 || g.verdict != nil {
			g.database().ForceCommit()
			g.unseen = 0
		}
		g.checked, g.written, g.verdict = time.Now(), 0, g.measure()
	}
	return g.verdict
}

func (g *spaceGuard) measure() error {
	if used := g.database().SizeInUse(); used > g.quota {
		return fmt.Errorf("%w: etcd holds %d MiB, over its quota of %d MiB; delete objects, or raise --quota-backend-bytes", ErrFull, used>>20, g.quota>>20)
	}
	return checkDisk(g.dir)
}

// checkDisk returns ErrFull if a folder's disk has less than the reserve free.
func checkDisk(dir string) error {
	var disk syscall.Statfs_t
	if syscall.Statfs(dir, &disk) != nil {
		return nil // a file system that can't say is left to etcd
	}
	if free := disk.Bavail * uint64(disk.Bsize); free < diskReserve {
		return fmt.Errorf("%w: the disk of %s has %d MiB free, and etcd needs %d MiB; free some space", ErrFull, dir, free>>20, diskReserve>>20)
	}
	return nil
}
