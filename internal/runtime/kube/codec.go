package kube

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/miniplane/miniplane/internal/runtime/wire"
)

// encode returns a request body: protobuf where the type has that form, else JSON.
func encode(o runtime.Object) (body []byte, contentType string, err error) {
	if message, ok := o.(wire.Message); ok {
		const headroom = 32
		size := message.Size()
		head := wire.AppendEnvelopeHead(make([]byte, 0, headroom+size), "", "", size)
		body = head[:len(head)+size]
		_, err := message.MarshalToSizedBuffer(body[len(head):])
		return body, runtime.ContentTypeProtobuf, err
	}
	body, err = json.Marshal(o)
	return body, runtime.ContentTypeJSON, err
}

// acceptFor returns the Accept header that asks for o, or for a list of its like.
func acceptFor(o runtime.Object, list bool) string {
	switch o.(type) {
	case *metav1.PartialObjectMetadata:
		as := ";g=meta.k8s.io;v=v1;as=PartialObjectMetadata"
		if list {
			as += "List"
		}
		// An extension apiserver may know only whole objects, which have the same metadata.
		return runtime.ContentTypeProtobuf + as + "," + runtime.ContentTypeJSON + as + "," + runtime.ContentTypeJSON
	case wire.Message:
		return runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	}
	return runtime.ContentTypeJSON
}

// decode reads a reply in either encoding.
func decode(data []byte, into runtime.Object) error {
	if !bytes.HasPrefix(data, wire.Magic) {
		return kjson.Unmarshal(data, into)
	}
	message, ok := into.(wire.Message)
	if !ok {
		return fmt.Errorf("%T has no protobuf form", into)
	}
	envelope, err := wire.OpenEnvelope(data)
	if err != nil {
		return err
	}
	return message.Unmarshal(envelope.Raw)
}

// peek returns the key and the resourceVersion of an object in protobuf.
func peek(data []byte) (key Key, version string, ok bool) {
	if !bytes.HasPrefix(data, wire.Magic) {
		return key, "", false
	}
	envelope, err := wire.OpenEnvelope(data)
	if err != nil {
		return key, "", false
	}
	err = wire.Fields(envelope.Raw, func(number protowire.Number, metadata []byte) error {
		if number != wire.Metadata {
			return nil
		}
		return wire.Fields(metadata, func(number protowire.Number, value []byte) error {
			switch number {
			case wire.Name:
				key.Name = string(value)
			case wire.Namespace:
				key.Namespace = string(value)
			case wire.ResourceVersion:
				version = string(value)
			}
			return nil
		})
	})
	return key, version, err == nil
}

// decodeItems reads the items of a list in either encoding.
func decodeItems[T Object](kind Kind[T], data []byte) ([]T, error) {
	if !bytes.HasPrefix(data, wire.Magic) {
		var list struct {
			Items []T `json:"items"`
		}
		err := kjson.Unmarshal(data, &list)
		return list.Items, err
	}
	envelope, err := wire.OpenEnvelope(data)
	if err != nil {
		return nil, err
	}
	var items []T
	err = wire.Fields(envelope.Raw, func(number protowire.Number, value []byte) error {
		if number != wire.ListItems {
			return nil
		}
		item := kind.blank()
		message, ok := Object(item).(wire.Message)
		if !ok {
			return errors.New("the list is protobuf, which its items have no form for")
		}
		items = append(items, item)
		return message.Unmarshal(value)
	})
	return items, err
}
