package store

import (
	"strings"
	"sync/atomic"
	"time"
	"weak"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/miniplane/miniplane/internal/runtime/wire"
)

// Keys are /registry/<group>/<resource>/<namespace>/<name>. No API group starts with an
// underscore, which leaves room for what is not an object.
const (
	keyPrefix = "/registry/"
	coreGroup = "core"
	ownGroup  = "_miniplane"
	// deletionKey takes the stamp of each delete that the journal shows, in the same transaction.
	deletionKey = keyPrefix + ownGroup + "/deletions/last"
	// turnsPrefix has the keys by which writes through several apiservers take turns.
	turnsPrefix = keyPrefix + ownGroup + "/turns/"
)

var leases = schema.GroupResource{Group: "coordination.k8s.io", Resource: "leases"}

// The store's own tables.
var (
	// Settings holds single values, such as the clock's offset.
	Settings = schema.GroupResource{Group: ownGroup, Resource: "settings"}
	// Machines holds what is true only of this cluster's processes and keys, such as their addresses.
	Machines = schema.GroupResource{Group: ownGroup, Resource: "machines"}
	// Reservations holds the names that objects have taken for themselves, such as Services' addresses.
	// Its name is part of the stored format.
	Reservations = schema.GroupResource{Group: ownGroup, Resource: "claims"}
)

// Name returns an object's key within its table. Lists are in the order of these.
func Name(key types.NamespacedName) string {
	if key.Namespace == "" {
		return key.Name
	}
	return key.Namespace + "/" + key.Name
}

func tablePrefix(resource schema.GroupResource) string {
	if resource.Group == "" {
		return keyPrefix + coreGroup + "/" + resource.Resource + "/"
	}
	return keyPrefix + resource.Group + "/" + resource.Resource + "/"
}

func splitKey(key []byte) (resource schema.GroupResource, name string, ok bool) {
	group, rest, _ := strings.Cut(string(key[len(keyPrefix):]), "/")
	plural, name, ok := strings.Cut(rest, "/")
	if group == coreGroup {
		group = ""
	}
	return schema.GroupResource{Group: group, Resource: plural}, name, ok
}

// Stamp says who made a write.
type Stamp struct {
	User string
	// Agent is the part or the program, such as "scheduler" or "kubectl".
	Agent string
	// Verb is the API verb, and Subresource what it was aimed at.
	Verb, Subresource string
	// Time is cluster time.
	Time time.Time
}

// Record is one version of a stored object. It never changes.
type Record struct {
	// Name is the key within the table.
	Name     string
	Revision int64
	// Object is protobuf without an envelope, or JSON. It holds no resourceVersion, and is
	// empty if the checksum does not match.
	Object []byte
	stamp  []byte

	table   *Table
	state   atomic.Uint32
	format1 bool

	// Selectable keeps what selectors look at, once it has been worked out.
	Selectable atomic.Pointer[Selectable]
	// Decoded and Encoded keep other forms of the object for as long as memory is not reclaimed,
	// so that many readers at one time share the work.
	Decoded, Encoded Memo
}

// Selectable is an object's labels, and its fields as one resource declares them.
type Selectable struct {
	// For tells the declarations of one stored kind apart.
	For    uint64
	Labels map[string]string
	Fields []string
}

// Key returns the object's namespace and name.
func (r *Record) Key() types.NamespacedName {
	if namespace, name, ok := strings.Cut(r.Name, "/"); ok {
		return types.NamespacedName{Namespace: namespace, Name: name}
	}
	return types.NamespacedName{Name: r.Name}
}

// Stamp returns who wrote this version.
func (r *Record) Stamp() Stamp {
	var s Stamp
	texts := [...]*string{&s.User, &s.Agent, &s.Verb, &s.Subresource}
	_ = wire.Fields(r.stamp, func(number protowire.Number, value []byte) error { // its framing has been checked
		if number >= fieldUser && number < fieldTime {
			*texts[number-fieldUser] = string(value)
		} else if nanos, n := protowire.ConsumeFixed64(value); number == fieldTime && n > 0 {
			s.Time = time.Unix(0, int64(nanos)).UTC()
		}
		return nil
	})
	return s
}

// Memo holds one derived value weakly.
type Memo struct {
	entry atomic.Pointer[weak.Pointer[memoEntry]]
}

type memoEntry struct {
	key   uint64
	value any
}

// Remember returns the value that the memo holds under key, or else computes and keeps it.
func Remember[T any](m *Memo, key uint64, compute func() (T, error)) (T, error) {
	if pointer := m.entry.Load(); pointer != nil {
		if entry := pointer.Value(); entry != nil && entry.key == key {
			return entry.value.(T), nil
		}
	}
	value, err := compute()
	if err == nil {
		m.entry.Store(new(weak.Make(&memoEntry{key: key, value: value})))
	}
	return value, err
}

// Change is one write. Old is nil for a create, and New for a delete.
type Change struct {
	Resource schema.GroupResource
	Revision int64
	Old, New *Record
	// deletion carries the stamp of a delete.
	deletion *Record
}

// Latest returns the version that the write made or, for a delete, removed.
func (c *Change) Latest() *Record {
	if c.New != nil {
		return c.New
	}
	return c.Old
}

// Stamp returns who made the write. It is blank if the write was not made through an apiserver.
func (c *Change) Stamp() Stamp {
	switch {
	case c.New != nil:
		return c.New.Stamp()
	case c.deletion != nil:
		return c.deletion.Stamp()
	}
	return Stamp{}
}

// size is the memory that a log keeps alive by holding the change.
func (c *Change) size() int {
	const overhead = 256
	return overhead + len(c.Latest().Object)
}
