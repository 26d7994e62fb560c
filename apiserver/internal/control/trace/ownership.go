package trace

import (
	"bytes"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

const managedFields = "metadata.managedFields"

// ownership returns the edits of a write that has changed only what the apiserver notes about an object.
func ownership(old, o metav1.Object) (edits []edit) {
	had, has := managers(old), managers(o)
	all := maps.Clone(had)
	maps.Copy(all, has)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		path := managedFields + "[" + name + "]"
		before, after := owned(had[name]), owned(has[name])
		gained, lost := pathsIn(after.Difference(before)), pathsIn(before.Difference(after))
		if gained != "" {
			edits = append(edits, edit{path: path, to: gained, form: itemAdded, list: managedFields, label: name})
		}
		if lost != "" {
			edits = append(edits, edit{path: path, from: lost, form: itemRemoved, list: managedFields, label: name})
		}
		if from, to := timeOf(had[name]), timeOf(has[name]); gained+lost == "" && from != to {
			edits = append(edits, edit{path: path + ".time", from: from, to: to})
		}
		if from, to := had[name].APIVersion, has[name].APIVersion; gained+lost == "" && from != to {
			edits = append(edits, edit{path: path + ".apiVersion", from: from, to: to})
		}
	}
	if from, to := old.GetGeneration(), o.GetGeneration(); from != to {
		edits = append(edits, edit{path: "metadata.generation", from: strconv.FormatInt(from, 10), to: strconv.FormatInt(to, 10)})
	}
	return edits
}

func managers(o metav1.Object) map[string]metav1.ManagedFieldsEntry {
	entries := map[string]metav1.ManagedFieldsEntry{}
	for _, entry := range o.GetManagedFields() {
		entries[joined(" ", entry.Manager, "("+joined(" ", string(entry.Operation), entry.Subresource)+")")] = entry
	}
	return entries
}

func owned(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	set := &fieldpath.Set{}
	if entry.FieldsV1 == nil || set.FromJSON(bytes.NewReader(entry.FieldsV1.Raw)) != nil {
		return &fieldpath.Set{}
	}
	return set
}

func pathsIn(set *fieldpath.Set) string {
	var paths []string
	set.Leaves().Iterate(func(path fieldpath.Path) { paths = append(paths, strings.TrimPrefix(path.String(), ".")) })
	return firstOf(paths, 2)
}

func timeOf(entry metav1.ManagedFieldsEntry) string {
	if entry.Time == nil {
		return ""
	}
	return entry.Time.UTC().Format(time.RFC3339)
}
