package trace

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// width is how much of a value a summary shows.
const width = 60

// nouns are for the items of lists that an object has only one of, and which so need no path.
var nouns = map[string]string{"taints": "taint", "tolerations": "toleration", "ownerReferences": "owner", "finalizers": "finalizer"}

// phrase says an edit in a few words.
func phrase(e edit) string {
	switch {
	case e.list == managedFields && e.form == itemAdded:
		return "field manager " + e.label + " now owns " + e.to
	case e.list == managedFields:
		return "field manager " + e.label + " no longer owns " + e.from
	case e.form == itemAdded:
		return itemName(e) + " added" + gist(e)
	case e.form == itemRemoved && e.label == "":
		return itemName(e) + " removed" + gist(e)
	case e.form == itemRemoved:
		return itemName(e) + " removed"
	}
	name := shortPath(e.path)
	from, to := contrast(e.from, e.to, width)
	if condition, ok := strings.CutPrefix(e.path, "status.conditions["); ok && e.form == conditionSet {
		return strings.TrimSuffix(condition, "]") + "=" + cmp.Or(to, "unset")
	}
	if strings.HasSuffix(strings.ToLower(name), "replicas") && from+to != "0" {
		from, to = cmp.Or(from, "0"), cmp.Or(to, "0")
	}
	switch {
	case e.form == listReordered:
		return name + " reordered: " + from + " → " + to
	case to == "":
		return name + " removed"
	case to == hidden, from == "" && strings.HasSuffix(e.path, corev1.LastAppliedConfigAnnotation):
		return name + " set"
	case from == "":
		return name + " " + to
	}
	return name + " " + from + " → " + to
}

func shortPath(path string) string {
	for _, prefix := range []string{"status.", "metadata.", "spec.template.spec.", "spec.template.metadata."} {
		path = strings.TrimPrefix(path, prefix)
	}
	return path
}

func itemName(e edit) string {
	noun, known := nouns[lastKey(e.list)]
	switch {
	case known && e.label != "" && !strings.Contains(e.list, "["):
		return noun + " " + shorten(e.label, 2*width)
	case e.path == e.list: // a list of plain values
		return shortPath(e.list) + "[" + shorten(e.label, width) + "]"
	}
	return shortPath(e.path)
}

// gist gives the fields of an item that its label does not, those nearest the top first.
func gist(e edit) string {
	if lastKey(e.list) == "ownerReferences" {
		return ""
	}
	inLabel := strings.FieldsFunc(strings.ToLower(e.label), func(r rune) bool { return strings.ContainsRune(":=/ ", r) })
	var phrases []string
	fields := slices.Clone(e.fields)
	slices.SortStableFunc(fields, func(a, b field) int { return cmp.Compare(strings.Count(a.path, "."), strings.Count(b.path, ".")) })
	for _, f := range fields {
		name := strings.TrimPrefix(strings.TrimPrefix(f.path, e.path), ".")
		labelled := f.value == e.label || strings.HasPrefix(e.label, f.value+":") || slices.Contains(inLabel, strings.ToLower(f.value))
		if !labelled && name != "timeAdded" && !strings.HasPrefix(name, "targetRef.") {
			phrases = append(phrases, joined(" ", name, shorten(f.value, width)))
		}
	}
	if len(phrases) == 0 {
		return ""
	}
	return " (" + firstOf(phrases, 3) + ")"
}
