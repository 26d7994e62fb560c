package trace

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
)

// fields is an object as a flat map from paths, such as spec.containers[web].image, to values.
type fields map[string]string

const hidden = "(hidden)"

// diff returns the fields in which two versions of an object differ, by path.
func diff(old, o resource.Object) (changes []controlapi.Change) {
	_, secret := o.(*corev1.Secret)
	before, after := fields{}, fields{}
	addUnequal(before, after, "", tree(old), tree(o))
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

// tree returns an object as JSON values, which may share memory with it.
func tree(o resource.Object) map[string]any {
	values, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(o) // what has no JSON form has no fields to show
	return values
}

// addUnequal takes two JSON values apart, but for what is the same in both, which is most of an object.
func addUnequal(before, after fields, path string, old, value any) {
	had, _ := old.(map[string]any)
	has, _ := value.(map[string]any)
	if had == nil || has == nil {
		if !reflect.DeepEqual(old, value) {
			before.add(path, old)
			after.add(path, value)
		}
		return
	}
	for key, child := range had {
		addUnequal(before, after, below(path, key), child, has[key])
	}
	for key, child := range has {
		if _, ok := had[key]; !ok {
			after.add(below(path, key), child)
		}
	}
}

func below(path, key string) string { return strings.TrimPrefix(path+"."+key, ".") }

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
			f.add(below(path, key), child)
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
		return
	}
	f[path] = text("status")
	if text("reason") != "" {
		f[path] += " (" + text("reason") + ")"
	}
}

func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
