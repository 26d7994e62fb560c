package rest

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// badField returns the error, with its path, of a duration, a quantity or another value that decodes
// itself and fails to. The decoder passes such an error on without saying where it was.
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
