package trace

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/miniplane/miniplane/apiserver/internal/resource"
	"github.com/miniplane/miniplane/internal/controlapi"
)

// fields is an object as a flat map from paths, such as spec.containers[web].image, to values.
type fields map[string]string

const hidden = "(hidden)"

// diff returns the fields in which two versions of an object differ, by path.
func diff(before, after fields, secret bool) (changes []controlapi.Change) {
	paths := maps.Clone(before)
	maps.Copy(paths, after)
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		if before[path] == after[path] {
			continue
		}
		change := controlapi.Change{Path: path, From: before[path], To: after[path]}
		for _, value := range []*string{&change.From, &change.To} {
			// An annotation may hold a copy of the Secret, as kubectl's does.
			if secret && *value != "" && (strings.HasPrefix(path, "data") || strings.HasPrefix(path, "metadata.annotations")) {
				*value = hidden
			}
			*value = shorten(*value, 200)
		}
		changes = append(changes, change)
	}
	return changes
}

func flatten(o resource.Object) fields {
	flat := fields{}
	tree, err := runtime.DefaultUnstructuredConverter.ToUnstructured(o)
	if err == nil {
		flat.add("", tree)
	}
	return flat
}

// add takes a JSON value apart.
func (f fields) add(path string, value any) {
	switch path {
	case "metadata.managedFields", "metadata.resourceVersion", "metadata.generation", "metadata.annotations." + corev1.LastAppliedConfigAnnotation:
		return
	}
	switch value := value.(type) {
	case nil:
	case map[string]any:
		for key, child := range value {
			f.add(strings.TrimPrefix(path+"."+key, "."), child)
		}
	case []any:
		var scalars []string
		for i, element := range value {
			if item, ok := element.(map[string]any); ok {
				f.addItem(path, i, item)
			} else {
				scalars = append(scalars, fmt.Sprint(element))
			}
		}
		if len(scalars) > 0 {
			f[path] = strings.Join(scalars, ",")
		}
	default:
		f[path] = fmt.Sprint(value)
	}
}

// addItem names a list's item by what identifies it, so that a change of order is no change.
func (f fields) addItem(path string, index int, item map[string]any) {
	text := func(key string) string {
		value, _ := item[key].(string)
		return value
	}
	path += "[" + cmp.Or(text("name"), text("type"), text("key"), text("ip"), strconv.Itoa(index)) + "]"
	if !strings.Contains(path, "conditions[") || text("status") == "" {
		f.add(path, item)
	} else if f[path] = text("status"); text("reason") != "" {
		f[path] += " (" + text("reason") + ")"
	}
}

func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
