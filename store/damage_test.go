package store

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
)

// usedFolder returns a stopped member's folder that holds 100 things, with its database and its log.
func usedFolder(t *testing.T) (dir, database, log string) {
	dir = t.TempDir()
	s, stop := open(t, dir)
	for i := range 100 {
		must(s.Table(things).Commit(t.Context(), Write{Name: fmt.Sprint("ns/", i), Object: bytes.Repeat([]byte("x"), 1000)}))
	}
	stop()
	return dir, datadir.ToBackendFileName(dir), must(filepath.Glob(filepath.Join(datadir.ToWALDir(dir), "*.wal")))[0]
}

func scribble(path string, at int64, size int) error {
	file := must(os.OpenFile(path, os.O_WRONLY, 0))
	defer file.Close()
	_, err := file.WriteAt(bytes.Repeat([]byte("ruin"), size/4), at)
	return err
}

func startIn(t *testing.T, dir string) error {
	member, err := StartMember(t.Context(), loneMember(dir))
	if err == nil {
		member.Close()
	}
	return err
}

func TestADamagedFolderIsRefusedEachTimeAndLeftAsItIs(t *testing.T) {
	page := int64(os.Getpagesize())
	for name, c := range map[string]struct {
		damage func(database, log string) error
		want   string
	}{
		"database's head overwritten":  {func(database, _ string) error { return scribble(database, 0, 1<<17) }, "the database"},
		"database's pages overwritten": {func(database, _ string) error { return scribble(database, 2*page, 1<<20) }, "the database"},
		"database cut off":             {func(database, _ string) error { return os.Truncate(database, 3*page) }, "the database"},
		"log's head overwritten":       {func(_, log string) error { return scribble(log, 0, 1000) }, "the log"},
		"log's middle overwritten":     {func(_, log string) error { return scribble(log, 50_000, 100) }, "the log"},
		"log emptied":                  {func(_, log string) error { return os.Truncate(log, 0) }, "the log"},
		"log cut off":                  {func(_, log string) error { return os.Truncate(log, 50_000) }, "ends at entry"},
		"log's end zeroed": {func(_, log string) error {
			return errors.Join(os.Truncate(log, 50_000), os.Truncate(log, wal.SegmentSizeBytes))
		}, "the log"},
		"log removed": {func(_, log string) error { return os.Remove(log) }, "is missing"},
	} {
		t.Run(name, func(t *testing.T) {
			dir, database, log := usedFolder(t)
			if err := c.damage(database, log); err != nil {
				t.Fatal(err)
			}
			before := must(os.ReadFile(database))
			for range 2 {
				if err := fmt.Sprint(startIn(t, dir)); !strings.Contains(err, dir+" is damaged") || !strings.Contains(err, c.want) {
					t.Fatalf("the start gave %s, want damage and %q", err, c.want)
				}
			}
			if !bytes.Equal(must(os.ReadFile(database)), before) {
				t.Error("the database was changed")
			}
		})
	}
}

func TestWhatACrashLeavesIsNotTakenForDamage(t *testing.T) {
	for name, crash := range map[string]func(database, log string) error{
		"no database yet":   func(database, _ string) error { return os.Remove(database) },
		"an empty database": func(database, _ string) error { return os.Truncate(database, 0) },
		"half an entry": func(_, log string) error {
			// A frame that promises 4,096 bytes, after the last whole one. Frames are padded to eight bytes.
			written := must(os.ReadFile(log))
			end := (len(bytes.TrimRight(written, "\x00")) + 7) &^ 7
			return os.WriteFile(log, append(written[:end], 0, 0x10, 0, 0, 0, 0, 0, 0, 8, 2), 0o600)
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir, database, log := usedFolder(t)
			if err := crash(database, log); err != nil {
				t.Fatal(err)
			}
			s, stop := open(t, dir)
			defer stop()
			if got := len(must(s.etcd.Client().Get(t.Context(), "/registry/example.com/things/ns/99")).Kvs); got != 1 {
				t.Error("the last write is lost")
			}
		})
	}
}

// A follower that is catching up applies entries while it logs them, and may be killed between the two.
func TestOnlyAFollowerWithAWholeLogMayHaveItsDatabaseAhead(t *testing.T) {
	leader, follower := leaderAndLearner(t)
	follower.stop()
	log := must(filepath.Glob(filepath.Join(datadir.ToWALDir(follower.options.Dir), "*.wal")))[0]
	earlier := must(os.ReadFile(log))

	for i := range 100 {
		must(leader.member.Client().Put(t.Context(), fmt.Sprint("key/", i), "value"))
	}
	check(t, follower.start(t))
	follower.stop()
	leader.stop() // so that it forgets what the follower acknowledged, which a killed one would not have
	check(t, leader.start(t))

	check(t, os.WriteFile(log, earlier[:len(earlier)/2], 0o600))
	if err := fmt.Sprint(follower.start(t)); !strings.Contains(err, "ends at entry") {
		t.Fatalf("with its log cut off, the start gave %s", err)
	}
	check(t, os.WriteFile(log, earlier, 0o600))
	check(t, follower.start(t))
	var states [2]string
	for i, s := range []*seat{leader, follower} {
		got := must(s.member.Client().Get(t.Context(), "key/", clientv3.WithPrefix(), clientv3.WithSerializable()))
		states[i] = fmt.Sprint(got.Count, " keys at revision ", got.Header.GetRevision())
	}
	if want := "100 keys at revision 101"; states != [2]string{want, want} {
		t.Errorf("the leader and the follower have %q, want %s", states, want)
	}
}

func TestALockedDatabaseIsRefusedRatherThanWaitedFor(t *testing.T) {
	dir := t.TempDir()
	defer readyMember(t, dir).Close()
	if err := fmt.Sprint(startIn(t, dir)); !strings.Contains(err, "is locked") {
		t.Errorf("a second start gave %s", err)
	}
}

func TestAFollowerWhoseLogEndIsZeroedStopsWithTheRemedy(t *testing.T) {
	leader, follower := leaderAndLearner(t)
	log := logFiles(follower.options.Dir)[0]
	follower.stop()
	earlier := must(os.ReadFile(log))
	check(t, follower.start(t))
	for i := range 10 {
		must(leader.member.Client().Put(t.Context(), fmt.Sprint("key/", i), "value"))
	}
	eventually(t, func() error { // until the leader knows that it has them
		if follower.member.server.AppliedIndex() < leader.member.server.AppliedIndex() {
			return errors.New("the follower is behind")
		}
		return nil
	})
	follower.stop()
	check(t, os.WriteFile(log, earlier, 0o600))

	err := follower.start(t)
	if text := fmt.Sprint(err); !strings.Contains(text, follower.options.Dir+" is damaged") || !strings.Contains(text, "minictl members remove two") {
		t.Errorf("the start gave %v", err)
	}
}
