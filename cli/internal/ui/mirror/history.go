package mirror

import (
	"cmp"
	"sort"
	"time"

	"github.com/miniplane/miniplane/internal/protocol/controlapi"
)

// History is the writes that the journal holds and the user may see.
type History struct {
	controlapi.Extent
	// Writes are in order, of revision and of time.
	Writes []*Write
}

// A Write is one change. Old is nil for a create, and New for a removal.
type Write struct {
	Revision            int64
	Time                time.Time
	Writer, Subresource string
	Old, New            *Object
}

// Object returns the version that the write made or removed.
func (w *Write) Object() *Object { return cmp.Or(w.New, w.Old) }

// Until returns the writes up to a revision.
func (h *History) Until(revision int64) []*Write { return h.Writes[:firstAfter(h.Writes, revision)] }

// After returns the writes that follow a revision.
func (h *History) After(revision int64) []*Write { return h.Writes[firstAfter(h.Writes, revision):] }

// RevisionAt returns that of the last write at or before a time, or the floor.
func (h *History) RevisionAt(t time.Time) int64 {
	if n := sort.Search(len(h.Writes), func(i int) bool { return h.Writes[i].Time.After(t) }); n > 0 {
		return h.Writes[n-1].Revision
	}
	return h.Floor
}

func firstAfter(writes []*Write, revision int64) int {
	return sort.Search(len(writes), func(i int) bool { return writes[i].Revision > revision })
}
