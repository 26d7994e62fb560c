package store

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

var things = schema.GroupResource{Group: "example.com", Resource: "things"}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func loneMember(dir string) MemberOptions {
	return MemberOptions{Name: "one", Dir: dir, Log: slog.New(slog.DiscardHandler), NoSync: true}
}

func readyMember(t *testing.T, dir string) *Member {
	member := must(StartMember(t.Context(), loneMember(dir)))
	if err := member.Ready(t.Context()); err != nil {
		t.Fatal(err)
	}
	return member
}

func open(t *testing.T, dir string) (s *Store, stop func()) {
	member := readyMember(t, dir)
	s = must(Open(t.Context(), member, Options{Log: member.options.Log}))
	return s, func() {
		s.Close()
		member.Close()
	}
}

func contents(v View, namespace string) (all []string) {
	v.Range(namespace, "", func(r *Record) bool {
		all = append(all, r.Name+"="+string(r.Object))
		return true
	})
	return all
}

func TestAWriteIsACompareAndSwapThatRecordsWhoMadeIt(t *testing.T) {
	s, stop := open(t, t.TempDir())
	defer stop()
	table, stamp := s.Table(things), Stamp{User: "ann", Agent: "curl", Verb: "create", Subresource: "status", Time: time.Unix(5, 6).UTC()}
	first := must(table.Commit(t.Context(), Write{Name: "ns/a", Object: []byte("1"), Stamp: stamp}))
	if got := table.Get("ns/a"); got.Revision != first || got.Stamp() != stamp {
		t.Errorf("stored at %d by %+v", got.Revision, got.Stamp())
	}
	if keys := must(s.etcd.Client().Get(t.Context(), "/registry/example.com/things/ns/a")); keys.Count != 1 || keys.Kvs[0].ModRevision != first {
		t.Errorf("etcd has %v", keys.Kvs)
	}
	for _, stale := range []int64{0, first - 1} {
		if _, err := table.Commit(t.Context(), Write{Name: "ns/a", Expect: stale, Object: []byte("2")}); !errors.Is(err, ErrConflict) {
			t.Errorf("expecting revision %d: %v", stale, err)
		}
	}
	stamp.Verb = "delete"
	must(table.Commit(t.Context(), Write{Name: "ns/a", Expect: first, Stamp: stamp}))
	changes, _, _ := s.Journal.After(first, 10)
	if len(changes) != 1 || changes[0].New != nil || changes[0].Stamp() != stamp {
		t.Errorf("the journal has %+v", changes)
	}
}

func TestTheNewestTimeCountsDeletionsAndOutlastsARestart(t *testing.T) {
	dir := t.TempDir()
	s, stop := open(t, dir)
	table, at := s.Table(things), func(seconds int64) Stamp { return Stamp{Time: time.Unix(seconds, 0).UTC()} }
	must(table.Commit(t.Context(), Write{Name: "unstamped", Object: []byte("1")}))
	if got := s.NewestTime(); !got.IsZero() {
		t.Errorf("with no time on anything: %s", got)
	}
	made := must(table.Commit(t.Context(), Write{Name: "a", Object: []byte("1"), Stamp: at(10)}))
	must(table.Commit(t.Context(), Write{Name: "a", Expect: made, Stamp: at(30)}))
	must(table.Commit(t.Context(), Write{Name: "b", Object: []byte("1"), Stamp: at(20)}))
	before := s.NewestTime()
	stop()
	s, stop = open(t, dir)
	defer stop()
	if want := at(30).Time; !before.Equal(want) || !s.NewestTime().Equal(want) {
		t.Errorf("got %s, and %s after a restart; want %s", before, s.NewestTime(), want)
	}
}

func TestAClaimHasOneHolderAtATime(t *testing.T) {
	s, stop := open(t, t.TempDir())
	defer stop()
	table, taker := s.Table(things), Write{Name: "b", Object: []byte("b"), Reserve: []string{"ip/1"}}
	held := must(table.Commit(t.Context(), Write{Name: "a", Object: []byte("a"), Reserve: []string{"ip/1"}}))
	if _, err := table.Commit(t.Context(), taker); !errors.Is(err, ErrConflict) || table.Get("b") != nil {
		t.Fatalf("a second holder got %v", err)
	}
	must(table.Commit(t.Context(), Write{Name: "a", Expect: held, Release: []string{"ip/1"}}))
	must(table.Commit(t.Context(), taker))
}

func TestEveryKeptRevisionCanBeListedAndARestartFindsTheLast(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	s, stop := open(t, dir)
	table, history, last := s.Table(things), map[int64][]string{}, int64(0)
	for i := range 300 {
		w := Write{Name: fmt.Sprintf("%s/%d", []string{"n", "n-2"}[random.IntN(2)], random.IntN(8)), Object: fmt.Append(nil, i)}
		if old := table.Get(w.Name); old != nil {
			w.Expect = old.Revision
			if random.IntN(3) == 0 {
				w.Object = nil
			}
		}
		last = must(table.Commit(t.Context(), w))
		history[last] = contents(table.Now(), "")
	}
	for revision, want := range history {
		if got := contents(must(table.At(revision)), ""); !slices.Equal(got, want) {
			t.Fatalf("at %d: %v, not %v", revision, got, want)
		}
	}
	inN := slices.DeleteFunc(slices.Clone(history[last]), func(entry string) bool { return !strings.HasPrefix(entry, "n/") })
	if got := contents(table.Now(), "n"); !slices.Equal(got, inN) {
		t.Errorf("namespace n has %v, not %v", got, inN)
	}
	table.forget(last - 10)
	if _, err := table.At(last - 11); !errors.Is(err, ErrExpired) {
		t.Errorf("a forgotten revision gives %v", err)
	}
	stop()

	for range 5 { // each start replays the log while the member stands for election
		s, stop = open(t, dir)
		if got := contents(s.Table(things).Now(), ""); !slices.Equal(got, history[last]) {
			t.Errorf("after a restart: %v", got)
		}
		if _, _, err := s.Table(things).After(last-1, 1); !errors.Is(err, ErrExpired) {
			t.Errorf("a watch from before the restart gives %v", err)
		}
		stop()
	}
}

func TestALogIsBoundedAndNeverSplitsARevision(t *testing.T) {
	change := func(revision int64) *Change { return &Change{Revision: revision, New: &Record{}} }
	l := &Log{limit: 4 * change(0).size()}
	for _, revision := range []int64{1, 2, 3, 3, 4} {
		l.append(change(revision))
	}
	if _, _, err := l.After(0, 10); !errors.Is(err, ErrExpired) {
		t.Errorf("before its start: %v", err)
	}
	if got, _, _ := l.After(1, 2); len(got) != 3 {
		t.Errorf("got %d changes", len(got))
	}
	_, grown, _ := l.After(4, 10)
	l.append(change(5))
	<-grown
}
