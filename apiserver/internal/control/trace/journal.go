package trace

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/wire"
	"github.com/miniplane/miniplane/store"
)

// linesAtOnce is how many lines are made before they are sent.
const linesAtOnce = 256

// feed is one request for the whole journal.
type feed struct {
	Tracer
	call    *rest.Call
	pending []controlapi.JournalLine
	// gone is why the reader can't be written to any more.
	gone   error
	rights rights
	// cursor is the revision up to which the reader has been told all, and history the store's at that time.
	cursor, history int64
}

// ServeJournal answers controlapi.PathJournal.
func (t Tracer) ServeJournal(c *rest.Call) error {
	f := &feed{Tracer: t, call: c}
	for f.gone == nil && c.Context().Err() == nil {
		if err := f.startRound(); err != nil && f.rights == nil {
			return err
		} else if err != nil {
			return nil // the answer has begun, and the reader sees it end
		}
		f.follow()
	}
	return nil
}

// startRound sends the objects as they stood at the journal's floor, and the writes since.
func (f *feed) startRound() error {
	rights, history := f.rightsOf(f.call.User), f.Registry.Store.History()
	if !rights.some() {
		return apierrors.NewForbidden(schema.GroupResource{}, "", fmt.Errorf("User %q cannot list any resource in any namespace", f.call.User.Name))
	}
	views, floor, changes, err := f.capture(rights)
	if err != nil {
		return err
	}
	known := f.cursor
	if history != f.history || !rights.keptIn(f.rights) {
		known = 0
	}
	f.rights, f.history, f.cursor = rights, history, floor
	f.add(controlapi.JournalLine{Start: f.extent(floor)})
	f.add(controlapi.JournalLine{Kinds: rights.kinds()})

	type name struct {
		resource schema.GroupResource
		object   string
	}
	written := map[name]bool{}
	atFloor := func(resource schema.GroupResource, record *store.Record) {
		if record != nil && rights.show(resource, record) {
			// A node's may be later, by heartbeats.
			version := versionOf(&store.Change{Resource: resource, Revision: min(record.Revision, floor), New: record})
			if record.Revision <= known && known <= floor {
				version.Known, version.Object = true, nil
			}
			f.add(controlapi.JournalLine{Version: version})
		}
	}
	for _, change := range changes {
		if n := (name{change.Resource, change.Latest().Name}); !written[n] {
			written[n] = true
			atFloor(change.Resource, change.Old)
		}
	}
	for resource, view := range views {
		view.Range("", "", func(record *store.Record) bool {
			if !written[name{resource, record.Name}] {
				atFloor(resource, record)
			}
			return f.gone == nil
		})
	}
	f.send(floor, changes)
	return nil
}

// capture returns the tables at some revisions after the floor, and the changes from the floor to beyond those.
func (f *feed) capture(rights rights) (views map[schema.GroupResource]store.View, floor int64, changes []*store.Change, err error) {
	for {
		before := f.Registry.Store.Revision()
		views = map[schema.GroupResource]store.View{}
		for resource, kind := range rights {
			if kind.Journaled && kind.Open() {
				views[resource] = f.Registry.Store.Table(resource).Now()
			}
		}
		// A write is in its table a little before it is in the journal.
		if err := f.Registry.Sync(f.call.Context()); err != nil {
			return nil, 0, nil, err
		}
		floor, changes = f.Registry.Store.Journal.Kept()
		if floor <= before {
			return views, floor, changes, nil
		}
	}
}

// follow sends new writes, until there must be a new round or the reader has gone.
func (f *feed) follow() {
	journal := &f.Registry.Store.Journal
	for f.gone == nil {
		changes, grown, err := journal.After(f.cursor, 16*linesAtOnce)
		if errors.Is(err, store.ErrExpired) || f.history != f.Registry.Store.History() {
			return
		}
		if slices.ContainsFunc(changes, f.rights.mayChangeWith) {
			rights := f.rightsOf(f.call.User)
			if !f.rights.keptIn(rights) {
				return
			}
			if !reflect.DeepEqual(rights, f.rights) {
				f.rights = rights
				f.add(controlapi.JournalLine{Kinds: rights.kinds()})
			}
		}
		if grown == nil {
			f.send(journal.Floor(), changes)
			continue
		}
		select {
		case <-grown:
		case <-f.call.Context().Done():
			return
		}
	}
}

func (f *feed) send(floor int64, changes []*store.Change) {
	for _, change := range changes {
		if f.rights.show(change.Resource, change.Latest()) {
			f.add(controlapi.JournalLine{Version: versionOf(change)})
		}
		f.cursor = change.Revision
	}
	f.add(controlapi.JournalLine{Reached: f.extent(min(floor, f.cursor))})
}

func (f *feed) extent(floor int64) *controlapi.Extent {
	return &controlapi.Extent{Floor: floor, Revision: f.cursor, Full: f.Registry.Store.JournalFull()}
}

func (f *feed) add(line controlapi.JournalLine) {
	f.pending = append(f.pending, line)
	if len(f.pending) < linesAtOnce && line.Reached == nil {
		return
	}
	if f.gone == nil {
		f.gone = rest.NewLines[controlapi.JournalLine](f.call).Send(f.pending...)
	}
	f.pending = f.pending[:0]
}

func versionOf(change *store.Change) *controlapi.Version {
	key, stamp := change.Latest().Key(), change.Stamp()
	version := &controlapi.Version{
		Resource: change.Resource.String(), Namespace: key.Namespace, Name: key.Name, Revision: change.Revision,
		Time: stamp.Time, Writer: cmp.Or(stamp.Agent, stamp.User), Subresource: stamp.Subresource, Removed: change.New == nil,
	}
	if change.New != nil {
		version.Object = change.New.Object
	}
	if change.Resource == kube.Secrets.GroupResource() || change.Resource == kube.ConfigMaps.GroupResource() {
		version.Object = version.Object[:len(version.Object)-len(wire.AfterMetadata(version.Object))]
	}
	return version
}
