package rest

import (
	"bytes"
	"encoding/json"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/later"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/wire"
	"github.com/miniplane/miniplane/store"
)

// presenter turns a resource's objects into what one client asked for.
type presenter struct {
	*Call
	format
	api      *API
	resource *resource.Resource
}

// item is an object to present: decoded, stored, or both.
type item struct {
	object resource.Object
	record *store.Record
	// revision, if set, is shown in place of the record's own, as the event of a delete shows it.
	revision int64
}

func (a *API) present(c *Call, res *resource.Resource, o offer) (presenter, error) {
	o.protobuf, o.table = res.Protobuf, true
	f, err := negotiate(c.R, o)
	if include := metav1.IncludeObjectPolicy(c.Query.Get("includeObject")); err == nil && f.as == asTable {
		if include != "" && include != metav1.IncludeNone && include != metav1.IncludeMetadata && include != metav1.IncludeObject {
			err = apierrors.NewBadRequest(fmt.Sprintf("unrecognized includeObject value: %q", include))
		}
	}
	return presenter{Call: c, format: f, api: a, resource: res}, err
}

func (p presenter) isProtobuf() bool { return p.media == runtime.ContentTypeProtobuf }

func (p presenter) metadataOnly() bool { return p.as == asMetadata || p.as == asMetadataList }

// kind returns the kind of one presented object.
func (p presenter) kind() schema.GroupVersionKind {
	if p.metadataOnly() {
		return schema.GroupVersionKind{Group: p.group, Version: p.version, Kind: asMetadata}
	}
	return p.resource.GVK()
}

// reply sends one object.
func (p presenter) reply(code int, it item) error {
	data, err := p.encode(nil, it, true)
	switch {
	case err != nil:
		return err
	case p.isProtobuf():
		p.send(code, p.media, data)
		return nil
	}
	return p.sendJSON(code, p.format, data)
}

// encode returns one object as a reply or an event carries it. It may use buffer's memory.
func (p presenter) encode(buffer []byte, it item, withColumns bool) ([]byte, error) {
	switch {
	case p.as == asTable:
		table, err := p.table([]item{it}, withColumns)
		if err != nil {
			return nil, err
		}
		return json.Marshal(table)
	case !p.isProtobuf():
		return p.json(it)
	}
	message, err := p.protobuf(it)
	apiVersion, kind := p.kind().ToAPIVersionAndKind()
	if buffer == nil {
		buffer = make([]byte, 0, message.size()+len(apiVersion)+len(kind)+32)
	}
	return message.appendTo(wire.AppendEnvelopeHead(buffer[:0], apiVersion, kind, message.size())), err
}

func (p presenter) decoded(it item) (resource.Object, error) {
	if it.object != nil {
		return it.object, nil
	}
	o, err := registry.Decode(p.Context(), p.resource, it.record)
	if err == nil && it.revision != 0 {
		o.SetResourceVersion(registry.Version(it.revision))
	}
	return o, err
}

func (p presenter) metadata(o resource.Object) *metav1.PartialObjectMetadata {
	partial := meta.AsPartialObjectMetadata(o)
	partial.SetGroupVersionKind(schema.GroupVersionKind{Group: p.group, Version: p.version, Kind: asMetadata})
	return partial
}

// json returns an object as JSON. All who ask for the same record at about the same time share it.
func (p presenter) json(it item) ([]byte, error) {
	marshal := func() ([]byte, error) {
		o, err := p.decoded(it)
		switch {
		case err != nil:
			return nil, err
		case p.metadataOnly():
			return json.Marshal(p.metadata(o))
		}
		return later.Marshal(o)
	}
	if it.object != nil || p.metadataOnly() {
		return marshal()
	}
	return store.Remember(&it.record.Encoded, p.resource.ID+uint64(it.revision), marshal)
}

// listedJSON is json for the item of a list, where a built-in kind goes unnamed.
func (p presenter) listedJSON(it item) ([]byte, error) {
	if !p.resource.Protobuf || p.metadataOnly() {
		return p.json(it)
	}
	o, err := p.decoded(it)
	if err != nil {
		return nil, err
	}
	o.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	return json.Marshal(o)
}

// message is an object in protobuf: stored bytes, which are not decoded or copied on the way, and
// the resourceVersion that they lack.
type message struct {
	// metadata is the contents of that field, and rest the fields after it.
	metadata, rest []byte
	version        string
}

func (m message) metadataSize() int {
	if m.version == "" {
		return len(m.metadata)
	}
	return len(m.metadata) + wire.FieldSize(len(m.version))
}

func (m message) size() int { return wire.FieldSize(m.metadataSize()) + len(m.rest) }

func (m message) appendTo(b []byte) []byte {
	b = append(wire.AppendFieldHead(b, wire.Metadata, m.metadataSize()), m.metadata...)
	if m.version != "" {
		// Of a field that occurs twice the last counts, so this overrides the stored empty one.
		b = append(wire.AppendFieldHead(b, wire.ResourceVersion, len(m.version)), m.version...)
	}
	return append(b, m.rest...)
}

func (p presenter) protobuf(it item) (m message, err error) {
	var raw []byte
	if it.record != nil && p.resource.View == nil && !bytes.HasPrefix(it.record.Object, []byte("{")) {
		raw, m.version = it.record.Object, registry.Version(max(it.revision, it.record.Revision))
	} else if raw, err = p.marshal(it); err != nil {
		return m, err
	}
	_, _, tag := protowire.ConsumeTag(raw)
	metadata, size := protowire.ConsumeBytes(raw[max(tag, 0):])
	if tag < 0 || size < 0 {
		return m, fmt.Errorf("a stored %s is damaged", p.resource.Kind)
	}
	m.metadata = metadata
	if !p.metadataOnly() {
		m.rest = raw[tag+size:]
	}
	return m, nil
}

func (p presenter) marshal(it item) ([]byte, error) {
	o, err := p.decoded(it)
	switch {
	case err != nil:
		return nil, err
	case p.metadataOnly():
		return p.metadata(o).Marshal()
	}
	return o.(wire.Message).Marshal()
}

// table returns the items as a Table.
func (p presenter) table(items []item, withColumns bool) (*metav1.Table, error) {
	table := &metav1.Table{Rows: make([]metav1.TableRow, 0, len(items))}
	table.SetGroupVersionKind(schema.GroupVersionKind{Group: p.group, Version: p.version, Kind: asTable})
	columns, now := p.resource.Columns, p.api.Registry.Clock.Now()
	for i := 0; withColumns && i < len(columns); i++ {
		c := columns[i]
		definition := metav1.TableColumnDefinition{Name: c.Name, Type: c.Type, Format: c.Format, Description: c.Description}
		if c.Wide {
			definition.Priority = 1
		}
		table.ColumnDefinitions = append(table.ColumnDefinitions, definition)
	}
	for _, it := range items {
		o, err := p.decoded(it)
		if err != nil {
			return nil, err
		}
		row := metav1.TableRow{Conditions: p.resource.RowConditions(o), Cells: make([]resource.Cell, len(columns))}
		for i, c := range columns {
			row.Cells[i] = c.Cell(o, now)
		}
		switch metav1.IncludeObjectPolicy(p.Query.Get("includeObject")) {
		case metav1.IncludeNone:
		case metav1.IncludeObject:
			row.Object.Object = o
		default:
			row.Object.Object = p.metadata(o)
		}
		table.Rows, table.ResourceVersion = append(table.Rows, row), o.GetResourceVersion()
	}
	return table, nil
}
