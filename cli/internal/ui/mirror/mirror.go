// Package mirror keeps a copy of all that a user may list, now and at each write that the journal holds.
//
// One stream feeds it, and no watch. So a World is the cluster at one revision, a thousand kinds cost
// no more than one, and a skip may still leave out its heartbeats.
package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/third_party/forked/golang/btree"

	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// ErrReading means that the first copy is not whole yet, or that the writes have outrun the last.
var ErrReading = errors.New("still reading the cluster")

// A Mirror follows one cluster.
type Mirror struct{ status atomic.Pointer[status] }

type status struct {
	world *World
	// err is why the world may be out of date.
	err error
}

// New returns a mirror that is empty until it runs.
func New() *Mirror {
	m := &Mirror{}
	m.status.Store(&status{err: ErrReading})
	return m
}

// Now returns the latest copy, and why it can't be kept up to date, if so. The copy is nil until there
// has been one, and once the user may see nothing.
func (m *Mirror) Now() (*World, error) {
	s := m.status.Load()
	return s.world, s.err
}

// Run follows the cluster until ctx ends, and finds it again if it is lost.
func (m *Mirror) Run(ctx context.Context, client *kube.Client) {
	for {
		r := &reader{mirror: m}
		err := controlapi.FollowJournal(ctx, client, r.take)
		world, _ := m.Now()
		switch {
		case apierrors.IsForbidden(err):
			world = nil
		case apierrors.IsNotFound(err):
			err = fmt.Errorf("it is no miniplane of this release: %w", err)
		case r.objects != nil:
			err = fmt.Errorf("the connection was cut: %w", err)
		}
		m.status.Store(&status{world, err})
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second / 2):
		}
	}
}

// reader takes the lines of one answer.
type reader struct {
	mirror *Mirror
	// last is what the previous line that said Reached added up to.
	last *World

	kinds      map[string]*Kind
	byResource map[string]*Kind
	objects    *btree.BTree[*Object]
	floor      int64
	writes     []*Write
}

func (r *reader) take(line controlapi.JournalLine) {
	switch {
	case line.Start != nil:
		r.objects, r.floor, r.writes = btree.New(32, func(a, b *Object) bool { return a.Compare(b.ID) < 0 }), line.Start.Floor, nil
		r.kinds, r.byResource = map[string]*Kind{}, map[string]*Kind{}
		if r.last != nil && r.last.Revision < r.floor {
			r.mirror.status.Store(&status{r.last, ErrReading})
		}
	case line.Kinds != nil:
		r.kinds = maps.Clone(r.kinds)
		for _, stored := range line.Kinds {
			kind := &Kind{StoredKind: stored, ID: schema.GroupKind{Group: stored.Group, Kind: stored.Kind}.String()}
			r.kinds[kind.ID], r.byResource[kind.GVR().GroupResource().String()] = kind, kind
		}
	case line.Version != nil:
		r.apply(line.Version)
	case line.Reached != nil:
		r.writes = r.writes[firstAfter(r.writes, line.Reached.Floor):]
		r.last = &World{Kinds: r.kinds, History: &History{*line.Reached, r.writes}, Revision: line.Reached.Revision, contents: &contents{objects: r.objects.Clone()}}
		r.mirror.status.Store(&status{world: r.last})
	}
}

func (r *reader) apply(version *controlapi.Version) {
	kind := r.byResource[version.Resource]
	id := ID{kind.ID, version.Namespace, version.Name}
	write := &Write{Revision: version.Revision, Time: version.Time, Writer: version.Writer, Subresource: version.Subresource}
	switch {
	case version.Removed:
		write.Old, _ = r.objects.Delete(&Object{ID: id})
	case version.Known:
		write.New = r.last.Get(id)
	default:
		write.New = digest(id, kind, version)
	}
	if write.New != nil {
		write.Old, _ = r.objects.ReplaceOrInsert(write.New)
	}
	if version.Revision <= r.floor || write.Object() == nil {
		return
	}
	// Writes are stamped before they take their turn, and the clocks of several apiservers differ.
	if n := len(r.writes); n > 0 && write.Time.Before(r.writes[n-1].Time) {
		write.Time = r.writes[n-1].Time
	}
	r.writes = append(r.writes, write)
}
