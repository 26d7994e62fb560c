// Package wire reads and writes the framing of Kubernetes protobuf without copying or decoding the
// objects inside. That lets the apiserver pass stored bytes on as they are.
package wire

import (
	"bytes"
	"encoding/binary"
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
)

// Magic starts every enveloped object.
var Magic = []byte("k8s\x00")

// Field numbers that every kind shares.
const (
	Metadata  protowire.Number = 1
	ListItems protowire.Number = 2
)

// Field numbers within an object's metadata.
const (
	Name            protowire.Number = 1
	Namespace       protowire.Number = 3
	ResourceVersion protowire.Number = 6
)

// Message is a type with a protobuf form, as the built-in kinds have.
type Message interface {
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
	Size() int
	MarshalToSizedBuffer([]byte) (int, error)
}

// Envelope is an encoded object with the name of its type.
type Envelope struct {
	APIVersion, Kind string
	Raw              []byte
}

// AppendEnvelope appends raw, wrapped as a request or reply carries it.
func AppendEnvelope(b []byte, apiVersion, kind string, raw []byte) []byte {
	return append(AppendEnvelopeHead(b, apiVersion, kind, len(raw)), raw...)
}

// AppendEnvelopeHead appends all of an envelope but the size bytes of its object.
func AppendEnvelopeHead(b []byte, apiVersion, kind string, size int) []byte {
	b = append(b, Magic...)
	b = AppendFieldHead(b, 1, FieldSize(len(apiVersion))+FieldSize(len(kind)))
	b = append(AppendFieldHead(b, 1, len(apiVersion)), apiVersion...)
	b = append(AppendFieldHead(b, 2, len(kind)), kind...)
	return AppendFieldHead(b, 2, size)
}

// OpenEnvelope unwraps an object. The result points into data.
func OpenEnvelope(data []byte) (Envelope, error) {
	var e Envelope
	body, ok := bytes.CutPrefix(data, Magic)
	if !ok {
		return e, errors.New(`provided data does not appear to be a protobuf message, expected prefix "k8s\x00"`)
	}
	typeMeta, raw, err := pair(body)
	if err != nil {
		return e, err
	}
	apiVersion, kind, err := pair(typeMeta)
	return Envelope{APIVersion: string(apiVersion), Kind: string(kind), Raw: raw}, err
}

// AppendEvent appends one frame of a watch. The object is given with its envelope.
func AppendEvent(b []byte, eventType string, object []byte) []byte {
	extension := FieldSize(len(object))
	b = binary.BigEndian.AppendUint32(b, uint32(FieldSize(len(eventType))+FieldSize(extension)))
	b = append(AppendFieldHead(b, 1, len(eventType)), eventType...)
	return append(AppendFieldHead(AppendFieldHead(b, 2, extension), 1, len(object)), object...)
}

// OpenEvent reads a watch frame whose length has been taken off.
func OpenEvent(frame []byte) (eventType string, object []byte, err error) {
	name, extension, err := pair(frame)
	if err != nil {
		return "", nil, err
	}
	object, _, err = pair(extension)
	return string(name), object, err
}

// AppendFieldHead appends the tag and length of a field whose size bytes follow.
func AppendFieldHead(b []byte, number protowire.Number, size int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(b, number, protowire.BytesType), uint64(size))
}

// FieldSize returns the length of a field, numbered below 16, that holds size bytes.
func FieldSize(size int) int { return 1 + protowire.SizeBytes(size) }

// Fields visits a message's strings and nested messages, and skips its other fields.
func Fields(message []byte, visit func(protowire.Number, []byte) error) error {
	for len(message) > 0 {
		number, wireType, n := protowire.ConsumeTag(message)
		if n < 0 {
			return protowire.ParseError(n)
		}
		message = message[n:]
		if wireType != protowire.BytesType {
			n = protowire.ConsumeFieldValue(number, wireType, message)
			if n < 0 {
				return protowire.ParseError(n)
			}
			message = message[n:]
			continue
		}
		value, n := protowire.ConsumeBytes(message)
		if n < 0 {
			return protowire.ParseError(n)
		}
		if err := visit(number, value); err != nil {
			return err
		}
		message = message[n:]
	}
	return nil
}

// pair returns fields 1 and 2 of a message.
func pair(message []byte) (first, second []byte, err error) {
	err = Fields(message, func(number protowire.Number, value []byte) error {
		switch number {
		case 1:
			first = value
		case 2:
			second = value
		}
		return nil
	})
	return first, second, err
}

// AfterMetadata returns the fields of an object that follow its metadata, or nil if it begins with no field.
func AfterMetadata(object []byte) []byte {
	if _, _, size := protowire.ConsumeField(object); size > 0 {
		return object[size:]
	}
	return nil
}
