package trace

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// An item is an object in a list.
type item struct {
	value map[string]any
	index int
	// label is what identifies it, if anything does. Others of its list may have the same.
	label string
	// key tells it from all others of its list, and is the last part of its path.
	key, path string
	// twin is the same item in the other version of the list.
	twin *item
}

// itemsOf returns those elements of a list that are objects.
func itemsOf(path string, list []any) (items []*item) {
	seen := map[string]int{}
	for i, element := range list {
		value, ok := element.(map[string]any)
		if !ok {
			continue
		}
		it := &item{value: value, index: i, label: labelOf(lastKey(path), value)}
		seen[it.label]++
		it.key = cmp.Or(it.label, strconv.Itoa(i))
		if n := seen[it.label]; n > 1 && it.label != "" {
			it.key += "#" + strconv.Itoa(n)
		}
		it.path = path + "[" + it.key + "]"
		items = append(items, it)
	}
	return items
}

func lastKey(path string) string { return path[strings.LastIndex(path, ".")+1:] }

// labelOf goes by the name of the list, so that it also serves custom kinds that embed Kubernetes' types.
func labelOf(list string, value map[string]any) string {
	get := func(keys ...string) string { return word(value, keys...) }
	label := ""
	switch list {
	case "taints":
		label = joined(":", get("key"), get("effect"))
	case "tolerations":
		label = joined(":", joined("=", cmp.Or(get("key"), "*"), get("value")), get("effect"))
	case "ports":
		label = cmp.Or(get("name"), joined("/", cmp.Or(get("containerPort"), get("port")), get("protocol")))
	case "ownerReferences", "subjects":
		label = joined("/", strings.ToLower(get("kind")), get("namespace"), get("name"))
	case "addresses":
		label = joined(":", get("type"), get("address"))
	case "endpoints":
		label = get("addresses")
	case "volumeMounts", "volumeDevices":
		label = cmp.Or(get("mountPath"), get("devicePath"))
	case "matchExpressions", "matchFields":
		label = joined(" ", get("key"), get("operator"))
	case "topologySpreadConstraints":
		label = joined(":", get("topologyKey"), get("whenUnsatisfiable"))
	case "envFrom":
		label = cmp.Or(get("configMapRef", "name"), get("secretRef", "name"))
	case "metrics", "currentMetrics":
		label = cmp.Or(get("resource", "name"), joined("/", get("containerResource", "container"), get("containerResource", "name")),
			get("pods", "metric", "name"), get("object", "metric", "name"), get("external", "metric", "name"))
	}
	return cmp.Or(label, get("name"), get("type"), get("key"), get("ip"), get("host"), get("path"))
}

// word returns the text of a field, or of one below it, or "" if that is absent, empty or an object.
func word(value map[string]any, keys ...string) string {
	child, isMap := value[keys[0]].(map[string]any)
	switch {
	case len(keys) > 1:
		return word(child, keys[1:]...)
	case isMap, value[keys[0]] == "":
		return ""
	}
	return text(value[keys[0]])
}

func joined(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

// pair finds the twins in two versions of a list. Only items with one label can be twins.
func pair(before, after []*item) {
	had, has := byLabel(before), byLabel(after)
	for label, items := range has {
		if old := had[label]; len(old) == 1 && len(items) == 1 {
			link(old[0], items[0])
		} else {
			pairEqual(old, items)
			pairChanged(old, items)
		}
	}
}

func byLabel(items []*item) map[string][]*item {
	groups := map[string][]*item{}
	for _, it := range items {
		groups[it.label] = append(groups[it.label], it)
	}
	return groups
}

func link(a, b *item) { a.twin, b.twin = b, a }

func pairEqual(before, after []*item) {
	single := map[string][]*item{}
	for _, it := range before {
		content := literal(it.value)
		single[content] = append(single[content], it)
	}
	for _, it := range after {
		if content := literal(it.value); len(single[content]) > 0 {
			link(single[content][0], it)
			single[content] = single[content][1:]
		}
	}
}

// pairChanged takes an item for a changed one only if it stands in its place, as a diff of lines does.
func pairChanged(before, after []*item) {
	had := gaps(before)
	for place, more := range gaps(after) {
		fewer := had[place]
		if len(fewer) > len(more) {
			fewer, more = more, fewer
		}
		for i, it := range fewer {
			// Those that follow need a twin too, and a long list is not worth a search of all its length.
			const reach = 16
			candidates := more[:min(len(more)-(len(fewer)-i-1), reach)]
			best := slices.MaxFunc(candidates, func(a, b *item) int { return cmp.Compare(likeness(it, a), likeness(it, b)) })
			link(it, best)
			more = more[slices.Index(more, best)+1:]
		}
	}
}

// gaps groups the items without a twin by how many with one come before them.
func gaps(items []*item) map[int][]*item {
	groups, place := map[int][]*item{}, 0
	for _, it := range items {
		if it.twin != nil {
			place++
		} else {
			groups[place] = append(groups[place], it)
		}
	}
	return groups
}

func likeness(a, b *item) (same int) {
	for key, value := range a.value {
		if reflect.DeepEqual(value, b.value[key]) {
			same++
		}
	}
	return same
}

// orders lists the items that both versions have, in the order of each, by the keys that they had before.
func orders(before, after []*item) (from, to string) {
	var was, is []string
	for _, it := range before {
		if it.twin != nil {
			was = append(was, it.key)
		}
	}
	for _, it := range after {
		if it.twin != nil {
			is = append(is, it.twin.key)
		}
	}
	return strings.Join(was, ","), strings.Join(is, ",")
}
