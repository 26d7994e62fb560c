package store

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
)

// Here is what we need to know of a member's write-ahead log: a series of files of one size, of which
// the next is always made ahead of time. If that has failed, etcd ends the process when it gets there.

// filesIn returns the paths of a folder's files of one extension, oldest first.
func filesIn(dir, extension string) []string {
	names, _ := fileutil.ReadDir(dir, fileutil.WithExt(extension)) // a folder that is not there has none
	for i, name := range names {
		names[i] = filepath.Join(dir, name)
	}
	return names
}

func logFiles(dir string) []string { return filesIn(datadir.ToWALDir(dir), ".wal") }

// checkRoomToStart returns ErrFull unless a member's log can have the files that it starts with.
func checkRoomToStart(dir string) error {
	if !wal.Exist(datadir.ToWALDir(dir)) {
		// etcd would panic, and keep the folder locked.
		if free := freeSpace(filepath.Dir(dir)); free < diskReserve {
			return diskFull(filepath.Dir(dir), free, diskReserve)
		}
		return nil
	}
	needed := wal.SegmentSizeBytes + commitReserve
	if freeSpace(dir) >= needed {
		return nil
	}
	// A member that was killed has left its next file behind.
	for _, unused := range filesIn(datadir.ToWALDir(dir), ".tmp") {
		if err := os.Remove(unused); err != nil {
			return err
		}
	}
	if free := freeSpace(dir); free < needed {
		return diskFull(dir, free, needed)
	}
	return nil
}

// purgeLog removes the oldest files that a running member has let go of, until so many are left.
func purgeLog(dir string, keep int) {
	files := logFiles(dir)
	for _, path := range files[:max(0, len(files)-keep)] {
		lock, err := fileutil.TryLockFile(path, os.O_WRONLY, fileutil.PrivateFileMode)
		if err != nil {
			return
		}
		err = os.Remove(path)
		_ = lock.Close()
		if err != nil { // nothing was written
			return
		}
	}
}

// logHasRoom reports whether the log can go on for a while without a new file: neither its next one, nor
// the small one that marks a snapshot.
func (g *spaceGuard) logHasRoom(onDisk int64) bool {
	const entriesAhead, bytesAhead = 1000, 8 << 20
	var term, marked uint64
	if marks := filesIn(datadir.ToSnapDir(g.dir), ".snap"); len(marks) > 0 {
		_, _ = fmt.Sscanf(filepath.Base(marks[len(marks)-1]), "%x-%x", &term, &marked) // 0 errs on the safe side
	}
	if onDisk < commitReserve && g.applied()+entriesAhead > marked+etcdserver.DefaultSnapshotCount {
		return false
	}
	files := logFiles(g.dir)
	return len(files) > 0 && g.logEnd.find(files[len(files)-1])+bytesAhead < wal.SegmentSizeBytes
}

// logEnd remembers how far a log file was written.
type logEnd struct {
	path   string
	offset int64
}

// find returns where a file's last record ends. Each begins with its length, and zeros follow the last.
func (e *logEnd) find(path string) int64 {
	if path != e.path {
		*e = logEnd{path: path}
	}
	file, err := os.Open(path)
	if err != nil {
		return wal.SegmentSizeBytes
	}
	defer file.Close()
	records := bufio.NewReader(io.NewSectionReader(file, e.offset, math.MaxInt64-e.offset))
	for {
		var head [8]byte
		if _, err := io.ReadFull(records, head[:]); err != nil || head == [8]byte{} {
			return e.offset
		}
		const lengthBits = 1<<56 - 1 // the rest are about the padding to eight bytes
		length := int64(binary.LittleEndian.Uint64(head[:])&lengthBits+7) &^ 7
		e.offset += int64(len(head)) + length
		if _, err := records.Discard(int(length)); err != nil {
			return e.offset
		}
	}
}
