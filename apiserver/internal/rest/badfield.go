package rest

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
)

// namingField replaces the error of decoding one of our own kinds by one that has the whole path of the bad
// value. The decoder gives none for a duration or a quantity. Other kinds keep upstream's words.
func namingField(err error, kind schema.GroupVersionKind, data []byte, into runtime.Object) error {
	if err == nil || kind.Group != miniplanev1.GroupName {
		return err
	}
	if bad := badField(data, reflect.TypeOf(into).Elem(), nil); bad != nil {
		return undecodable(kind, bad)
	}
	return err
}

func badField(data json.RawMessage, t reflect.Type, at *field.Path) error {
	if value, ok := reflect.New(t).Interface().(json.Unmarshaler); ok {
		if err := value.UnmarshalJSON(data); err != nil {
			return fmt.Errorf("%s: %w", at, err)
		}
		return nil
	}
	var items []json.RawMessage
	var members map[string]json.RawMessage
	switch {
	case t.Kind() == reflect.String && json.Unmarshal(data, new(string)) != nil:
		return fmt.Errorf("%s: must be a string: put it in quotes", at)
	case t.Kind() == reflect.Pointer && string(data) != "null":
		return badField(data, t.Elem(), at)
	case t.Kind() == reflect.Slice && json.Unmarshal(data, &items) == nil:
		for i, item := range items {
			if err := badField(item, t.Elem(), at.Index(i)); err != nil {
				return err
			}
		}
	case t.Kind() == reflect.Map && json.Unmarshal(data, &members) == nil:
		for key, member := range members {
			if err := badField(member, t.Elem(), at.Key(key)); err != nil {
				return err
			}
		}
	case t.Kind() == reflect.Struct && json.Unmarshal(data, &members) == nil:
		for f := range t.Fields() {
			name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
			if member, ok := members[name]; ok {
				if err := badField(member, f.Type, at.Child(name)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
