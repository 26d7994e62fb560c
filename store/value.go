package store

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/miniplane/miniplane/internal/runtime/wire"
)

// A stored value is a protobuf message with these fields.
//
// Format 1 has all but the checksum, in this order. Format 2 moves the time to second place, and ends
// with a checksum of the key and all before it. No single byte says which is which, so damage can't
// make a value pass for one that has no checksum. And readers of format 1 can read both, so control
// nodes can be upgraded one by one.
const (
	fieldObject protowire.Number = iota + 1
	fieldUser
	fieldAgent
	fieldVerb
	fieldSubresource
	fieldTime
	fieldChecksum
)

// The sizes of the time's and the checksum's fields, with their heads.
const (
	timeSize     = 2 + 8
	checksumSize = 2 + 4
)

func encodeValue(key, object []byte, s Stamp) []byte {
	b := make([]byte, 0, len(object)+len(s.User)+len(s.Agent)+len(s.Verb)+len(s.Subresource)+40)
	b = append(wire.AppendFieldHead(b, fieldObject, len(object)), object...)
	b = protowire.AppendFixed64(wire.AppendFieldHead(b, fieldTime, 8), uint64(s.Time.UnixNano()))
	for i, text := range [...]string{s.User, s.Agent, s.Verb, s.Subresource} {
		b = append(wire.AppendFieldHead(b, fieldUser+protowire.Number(i), len(text)), text...)
	}
	return appendChecksum(b, key, b)
}

func appendChecksum(b, key, body []byte) []byte {
	// The IEEE polynomial's tables are the quickest to set up.
	sum := crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, body)
	return binary.LittleEndian.AppendUint32(wire.AppendFieldHead(b, fieldChecksum, 4), sum)
}

func hasChecksum(key, value []byte) bool {
	var room [checksumSize]byte
	end := len(value) - checksumSize
	return end > 0 && bytes.Equal(appendChecksum(room[:0], key, value[:end]), value[end:])
}

// isFormat1 reports whether a value has that format's very fields, in order, and nothing more.
func isFormat1(value []byte) bool {
	var field []byte
	for number := fieldObject; number <= fieldTime; number++ {
		var ok bool
		if field, value, ok = cutField(value, number); !ok {
			return false
		}
	}
	return len(field) == 8 && len(value) == 0
}

// cutField takes the given field off the front of a message.
func cutField(message []byte, number protowire.Number) (field, rest []byte, ok bool) {
	if len(message) == 0 || uint64(message[0]) != protowire.EncodeTag(number, protowire.BytesType) {
		return nil, nil, false
	}
	field, size := protowire.ConsumeBytes(message[1:])
	if size < 0 {
		return nil, nil, false
	}
	return field[:len(field):len(field)], message[1+size:], true
}

// newRecord reads a value. One that is damaged gives a record without contents.
func (t *Table) newRecord(name string, revision int64, key, value []byte) *Record {
	r := &Record{Name: name, Revision: revision, table: t}
	switch {
	case hasChecksum(key, value):
	case isFormat1(value):
		r.format1 = true
		r.state.Store(untried)
	default:
		r.state.Store(altered)
		return r
	}
	r.Object, r.stamp, _ = cutField(value, fieldObject)
	return r
}

// nanos returns the stamp's time, or 0.
func (r *Record) nanos() int64 {
	stamp := r.stamp
	if r.format1 {
		stamp = stamp[len(stamp)-timeSize:]
	}
	field, _, _ := cutField(stamp, fieldTime)
	nanos, _ := protowire.ConsumeFixed64(field)
	return int64(nanos)
}
