package store

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/third_party/forked/golang/btree"
)

// tableLogSize bounds the history from which one resource's watches and paged lists are served.
const tableLogSize = 24 << 20

// Table is the cached objects of one resource, and their latest changes.
type Table struct {
	Log
	store    *Store
	resource schema.GroupResource
	prefix   string
	latest   atomic.Int64
	count    atomic.Int64 // of changes

	// followers is guarded by the store's applying.
	followers []func(*Change)

	treeMu sync.RWMutex
	tree   *btree.BTree[row]
}

type row struct {
	name   string
	record *Record
}

func newTable(s *Store, resource schema.GroupResource) *Table {
	resource = schema.GroupResource{Group: strings.Clone(resource.Group), Resource: strings.Clone(resource.Resource)}
	return &Table{
		Log:   Log{limit: tableLogSize, floor: s.loaded.Load()},
		store: s, resource: resource, prefix: tablePrefix(resource),
		tree: btree.NewWithFreeList(32, func(a, b row) bool { return a.name < b.name }, btree.NewFreeList[row](0)),
	}
}

// Get returns the cached version of an object, or nil.
func (t *Table) Get(name string) *Record {
	t.treeMu.RLock()
	defer t.treeMu.RUnlock()
	found, _ := t.tree.Get(row{name: name})
	return found.record
}

// Len returns the number of objects.
func (t *Table) Len() int {
	t.treeMu.RLock()
	defer t.treeMu.RUnlock()
	return t.tree.Len()
}

// Latest returns the revision of the table's last change, or 0 if it has had none.
func (t *Table) Latest() int64 { return t.latest.Load() }

// Changes returns how often the table has changed. Unlike a revision, that never goes back.
func (t *Table) Changes() int64 { return t.count.Load() }

// Follow calls f with each object as a create, and then with each change, before the write that
// made it is answered. f must be quick, and must not write.
func (t *Table) Follow(f func(*Change)) {
	t.store.applying.Lock()
	defer t.store.applying.Unlock()
	t.followers = append(t.followers, f)
	t.Now().Range("", "", func(r *Record) bool {
		f(&Change{Resource: t.resource, Revision: r.Revision, New: r})
		return true
	})
}

// View is a table as it was at one revision. Taking one copies nothing.
type View struct {
	Revision int64
	tree     *btree.BTree[row]
}

// Now returns the table as it is cached.
func (t *Table) Now() View {
	t.treeMu.Lock()
	defer t.treeMu.Unlock()
	return View{Revision: max(t.store.Revision(), t.Latest()), tree: t.tree.Clone()}
}

// At returns the table as it was at a revision that the cache has reached, or ErrExpired.
func (t *Table) At(revision int64) (View, error) {
	view := t.Now()
	changes, _, err := t.After(revision, math.MaxInt)
	if err != nil {
		return View{}, err
	}
	for _, c := range slices.Backward(changes) {
		if c.Old != nil {
			view.tree.ReplaceOrInsert(row{c.Old.Name, c.Old})
		} else {
			view.tree.Delete(row{name: c.New.Name})
		}
	}
	view.Revision = revision
	return view, nil
}

// Range visits, in order, the objects of a namespace (or all, with "") whose names are not before
// from, until visit returns false.
func (v View) Range(namespace, from string, visit func(*Record) bool) {
	prefix := ""
	if namespace != "" {
		prefix = namespace + "/"
	}
	v.tree.AscendGreaterOrEqual(row{name: max(prefix, from)}, func(r row) bool {
		return strings.HasPrefix(r.name, prefix) && visit(r.record)
	})
}

// apply stores c.New under the name, or removes the name, and fills in c.Old. It reports whether
// that changed anything.
func (t *Table) apply(name string, c *Change) bool {
	t.treeMu.Lock()
	var old row
	if c.New != nil {
		old, _ = t.tree.ReplaceOrInsert(row{name, c.New})
	} else {
		old, _ = t.tree.Delete(row{name: name})
	}
	c.Resource, c.Old = t.resource, old.record
	if c.Old != nil && c.New != nil && c.Old.state.Load() != sound && bytes.Equal(c.Old.Object, c.New.Object) {
		c.New.state.CompareAndSwap(sound, untried) // a migration copies bytes that it has not decoded
	}
	changed := c.Latest() != nil
	if changed {
		t.append(c)
		t.latest.Store(c.Revision)
		t.count.Add(1)
	}
	t.treeMu.Unlock()
	if c.New != nil && c.New.state.Load() == altered {
		t.store.options.Log.Error(c.New.Damage().Error())
	}
	if changed {
		for _, follow := range t.followers {
			follow(c)
		}
	}
	return changed
}
