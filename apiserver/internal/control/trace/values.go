package trace

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

const null = "null"

// A field is a JSON value that has no parts worth a path of their own.
type field struct{ path, value string }

// fieldsOf takes a JSON value apart, in the order of the paths.
func fieldsOf(path string, value any) (fields []field) {
	switch value := value.(type) {
	case nil:
		return nil
	case map[string]any:
		for key, child := range value {
			fields = append(fields, fieldsOf(below(path, key), child)...)
		}
	case []any:
		if items := itemsOf(path, value); len(items) == len(value) {
			for _, it := range items {
				fields = append(fields, fieldsOf(it.path, it.value)...)
			}
		}
	}
	if len(fields) == 0 {
		return []field{{path, text(value)}}
	}
	slices.SortFunc(fields, func(a, b field) int { return cmp.Compare(a.path, b.path) })
	return fields
}

// text shows a JSON value. Only an absent one gives "".
func text(value any) string {
	switch value := value.(type) {
	case nil:
		return ""
	case string:
		if strings.TrimSpace(value) != "" {
			return value
		}
	case []any:
		texts := make([]string, len(value))
		for i, element := range value {
			texts[i] = cmp.Or(text(element), null)
		}
		return cmp.Or(strings.Join(texts, ","), "[]")
	}
	return literal(value)
}

// literal shows a JSON value as JSON, in which no two look alike.
func literal(value any) string {
	encoded, err := json.Marshal(value)
	if err != nil {
		return fmt.Sprint(value)
	}
	return string(encoded)
}

// contrast shortens two values so that the place where they first differ stays in view.
func contrast(from, to string, limit int) (_, _ string) {
	same := 0
	for same < min(len(from), len(to)) && from[same] == to[same] {
		same++
	}
	if max(len(from), len(to)) > limit && same > limit/2 {
		start := same - limit/4
		for start > 0 && !utf8.RuneStart(from[start]) {
			start--
		}
		from, to = "…"+from[start:], "…"+to[start:]
	}
	return shorten(from, limit), shorten(to, limit)
}

func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
