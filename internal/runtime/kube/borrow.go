package kube

import (
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/runtime/loopback"
	"github.com/miniplane/miniplane/internal/runtime/wire"
)

// Field numbers in a ConfigMap or a Secret, and in an entry of a map.
const (
	dataField, binaryDataField protowire.Number = 2, 3
	entryKey, entryValue       protowire.Number = 1, 2
)

// borrowValues has a ConfigMap or a Secret, just decoded from data, use the memory in which an apiserver
// in this process holds its values.
func borrowValues(o Object, data []byte) {
	switch o := o.(type) {
	case *corev1.ConfigMap:
		lent := lentFields(data)
		eachEntry(lent, dataField, func(key string, value []byte) { o.Data[key] = unsafe.String(&value[0], len(value)) })
		eachEntry(lent, binaryDataField, func(key string, value []byte) { o.BinaryData[key] = value })
	case *corev1.Secret:
		eachEntry(lentFields(data), dataField, func(key string, value []byte) { o.Data[key] = value })
	}
}

// lentFields returns the original of what follows an object's metadata, or nil.
func lentFields(data []byte) []byte {
	envelope, err := wire.OpenEnvelope(data)
	if err != nil {
		return nil
	}
	return loopback.Borrow(wire.AfterMetadata(envelope.Raw))
}

// eachEntry visits the entries of a map that are not empty.
func eachEntry(message []byte, field protowire.Number, visit func(key string, value []byte)) {
	_ = wire.Fields(message, func(number protowire.Number, entry []byte) error { // it has been decoded once
		if number != field {
			return nil
		}
		var key, value []byte
		err := wire.Fields(entry, func(number protowire.Number, content []byte) error {
			switch number {
			case entryKey:
				key = content
			case entryValue:
				value = content[:len(content):len(content)]
			}
			return nil
		})
		if len(value) > 0 {
			visit(string(key), value)
		}
		return err
	})
}
