package store

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// ErrDamaged means that an object can't be read, only deleted.
var ErrDamaged = errors.New("damaged")

// What is known of a record.
const (
	// sound: it has been decoded, or an apiserver has encoded it a moment ago.
	sound uint32 = iota
	// untried: its bytes are as they were stored, but who stored them may have had them wrong.
	untried
	// altered: its checksum does not match.
	altered
	// undecodable: a reader has tried, and failed.
	undecodable
)

// Damage returns an error that names the object if it is known to be damaged.
func (r *Record) Damage() error {
	var how string
	switch r.state.Load() {
	case altered:
		how = "its checksum does not match"
	case undecodable:
		how = "it can't be decoded"
	default:
		return nil
	}
	remedy := "delete it, and make it again"
	if r.table.resource.Group == ownGroup {
		remedy = "its value is ignored"
	}
	return fmt.Errorf("the stored %s %q is %w (%s): %s", r.table.resource, r.Name, ErrDamaged, how, remedy)
}

// Untried reports whether Verify would have to decode the record.
func (r *Record) Untried() bool { return r.state.Load() == untried }

// Verify is Damage, but first has decode try a record that nobody has read yet.
func (r *Record) Verify(decode func() error) error {
	if r.state.Load() == untried {
		if err := decode(); err != nil {
			return r.MarkDamaged(err)
		}
		r.state.CompareAndSwap(untried, sound)
	}
	return r.Damage()
}

// MarkDamaged notes that a record's object can't be decoded, and returns its Damage from now on.
func (r *Record) MarkDamaged(cause error) error {
	if r.table == nil {
		return cause
	}
	if r.state.CompareAndSwap(untried, undecodable) || r.state.CompareAndSwap(sound, undecodable) {
		r.table.store.options.Log.Error(r.Damage().Error(), "cause", cause)
	}
	return r.Damage()
}

// Discard returns the write that removes a damaged record, and frees the reservations that it holds.
func (r *Record) Discard(stamp Stamp) Write {
	w := Write{Name: r.Name, Expect: r.Revision, Stamp: stamp}
	key := r.table.prefix + r.Name
	r.table.store.Table(Reservations).Now().Range("", "", func(claim *Record) bool {
		if string(claim.Object) == key {
			w.Release = append(w.Release, claim.Name)
		}
		return true
	})
	return w
}

// UnlistedIn returns, by table, the records of a namespace that no list shows: those that are known
// to be damaged, and those of resources that are not served.
func (s *Store) UnlistedIn(namespace string, served func(schema.GroupResource) bool) map[*Table][]*Record {
	found := map[*Table][]*Record{}
	for _, t := range s.allTables() {
		if t.Len() == 0 || t.resource.Group == ownGroup {
			continue
		}
		t.Now().Range(namespace, "", func(r *Record) bool {
			if r.Damage() != nil || !served(t.resource) {
				found[t] = append(found[t], r)
			}
			return true
		})
	}
	return found
}
