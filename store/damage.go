package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"time"

	"go.etcd.io/bbolt"
	bbolterrors "go.etcd.io/bbolt/errors"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/miniplane/miniplane/internal/runtime/wire"
)

var errLostEntries = errors.New("it lacks entries that the other control nodes know it had")

func (o MemberOptions) lostEntries() error { return o.damaged("the log", errLostEntries, true) }

// damaged names a fault of the member's folder, and its remedy.
func (o MemberOptions) damaged(part string, cause error, hasPeers bool) error {
	remedy := "put back a copy of the data folder, or fill a new one with --from-snapshot"
	if hasPeers {
		remedy = fmt.Sprintf("run `minictl members remove %s` against another control node, and join again with an empty data folder", o.Name)
	}
	return fmt.Errorf("%s is damaged (%s: %w): %s", o.Dir, part, cause, remedy)
}

// checkFolder reads a member's database and log without changing them. Left to find damage itself,
// etcd panics on goroutines of its own, or waits forever.
func (o MemberOptions) checkFolder() error {
	database, log := datadir.ToBackendFileName(o.Dir), datadir.ToWALDir(o.Dir)
	var logged uint64
	var logFault error
	var reading sync.WaitGroup
	if wal.Exist(log) {
		reading.Go(func() { logged, logFault = guarded(func() (uint64, error) { return loggedIndex(log) }) })
	}
	stored, err := guarded(func() (progress, error) { return readProgress(database) })
	reading.Wait()
	refuse := func(part string, cause error) error {
		if errors.Is(cause, fs.ErrPermission) {
			return fmt.Errorf("reading etcd's folder: %w", cause)
		}
		return o.damaged(part, cause, stored.members > 1 || stored.members == 0 && len(o.Join) > 0)
	}
	if errors.Is(err, bbolterrors.ErrTimeout) {
		return fmt.Errorf("%s is locked: end the process that has it open, which may be this one after a failed start", database)
	} else if err != nil {
		return refuse("the database", err)
	}
	if !wal.Exist(log) {
		if stored.applied > 0 {
			return refuse("the log", errors.New("it is missing"))
		}
		return nil
	}
	if logFault != nil {
		return refuse("the log", logFault)
	}
	// A lone member logs an entry before it applies it, so no crash leaves its database ahead. A follower
	// that is catching up does both at once; killed between them, it is sent those entries again.
	if logged < stored.applied && (stored.members <= 1 || !hasFullSize(log)) {
		return refuse("the log", fmt.Errorf("it ends at entry %d, and the database has applied %d", logged, stored.applied))
	}
	return nil
}

// hasFullSize reports whether a log's last file has the size that etcd allocates before writing to it.
func hasFullSize(dir string) bool {
	names, err := fileutil.ReadDir(dir, fileutil.WithExt(".wal"))
	if err != nil || len(names) == 0 {
		return false
	}
	last, err := os.Stat(filepath.Join(dir, names[len(names)-1]))
	return err == nil && last.Size() >= wal.SegmentSizeBytes
}

// guarded turns a panic into an error, as it does a read past the end of a mapped file.
func guarded[T any](read func() (T, error)) (result T, err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	return read()
}

// progress is how far a database has followed the log.
type progress struct {
	applied uint64 // the last entry
	members int    // in the cluster, as of that entry
}

// readProgress visits every page of a database. Where there is none, etcd makes one from the log.
func readProgress(path string) (p progress, err error) {
	file, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && file.Size() == 0 {
		return p, nil
	} else if err != nil {
		return p, err
	}
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, MmapFlags: mapAtOnce, Timeout: 2 * time.Second})
	if err != nil {
		return p, err
	}
	defer db.Close()
	err = db.View(func(tx *bbolt.Tx) error {
		if file.Size() < tx.Size() {
			return fmt.Errorf("it is cut off at %d of %d bytes", file.Size(), tx.Size())
		}
		if meta := tx.Bucket(schema.Meta.Name()); meta != nil {
			if value := meta.Get(schema.MetaConsistentIndexKeyName); value != nil {
				p.applied = binary.BigEndian.Uint64(value)
			}
		}
		if members := tx.Bucket(schema.Members.Name()); members != nil {
			cursor := members.Cursor()
			for id, _ := cursor.First(); id != nil; id, _ = cursor.Next() {
				p.members++
			}
		}
		return tx.ForEach(func(name []byte, bucket *bbolt.Bucket) error {
			holdsKeys := bytes.Equal(name, schema.Key.Name())
			return bucket.ForEach(func(_, value []byte) error { // bbolt checks each page as it gets there
				if !holdsKeys {
					return nil
				}
				// etcd ends the process if its own wrapping of a key and value does not parse.
				return wire.Fields(value, func(protowire.Number, []byte) error { return nil })
			})
		})
	})
	return p, err
}

// loggedIndex returns the last whole entry of a log, whose checksums it verifies.
func loggedIndex(dir string) (uint64, error) {
	snapshots, err := wal.ValidSnapshotEntries(zap.NewNop(), dir)
	if err != nil {
		return 0, err
	}
	if len(snapshots) == 0 {
		return 0, errors.New("its beginning is unreadable")
	}
	start := snapshots[len(snapshots)-1]
	log, err := wal.OpenForRead(zap.NewNop(), dir, start)
	if err != nil {
		return 0, err
	}
	defer log.Close()
	_, _, entries, err := log.ReadAll()
	return start.GetIndex() + uint64(len(entries)), err
}
