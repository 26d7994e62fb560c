package kube

import (
	"encoding/json"
	"fmt"
)

// AnnotationPatch returns the merge patch that sets an annotation or, with "", removes it.
func AnnotationPatch(key, value string) []byte {
	text := []byte("null")
	if value != "" {
		text, _ = json.Marshal(value) // a string always has a JSON form
	}
	return fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%s}}}`, key, text)
}
