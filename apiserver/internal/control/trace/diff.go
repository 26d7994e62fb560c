package trace

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
)

const hidden = "(hidden)"

// An edit is one thing that a write has changed. Its values are whole, and "" stands for absent.
type edit struct {
	// path is such as spec.containers[web].image.
	path, from, to string
	form           form
	// list and label name the item that has been added or removed, and fields are what it holds.
	list, label string
	fields      []field
}

type form int

const (
	fieldSet form = iota
	conditionSet
	itemAdded
	itemRemoved
	listReordered
)

// diff returns what differs between two versions of an object, by path. The record of who owns which field
// changes with most writes, and is told of only if nothing else has changed.
func diff(old, o resource.Object) []edit {
	var d differ
	d.compare("", tree(old), tree(o))
	if len(d.edits) == 0 {
		return ownership(old, o)
	}
	slices.SortStableFunc(d.edits, func(a, b edit) int { return cmp.Compare(a.path, b.path) })
	if _, secret := o.(*corev1.Secret); secret {
		hideValues(d.edits)
	}
	return d.edits
}

func hideValues(edits []edit) {
	for i := range edits {
		// An annotation may hold a copy of the Secret, as kubectl's does.
		if e := &edits[i]; strings.HasPrefix(e.path, "data") || strings.HasPrefix(e.path, "metadata.annotations") {
			for _, value := range []*string{&e.from, &e.to} {
				if *value != "" {
					*value = hidden
				}
			}
		}
	}
}

// changesOf gives edits field by field.
func changesOf(edits []edit) (changes []controlapi.Change) {
	add := func(path, from, to string) {
		from, to = contrast(from, to, 200)
		changes = append(changes, controlapi.Change{Path: path, From: from, To: to})
	}
	for _, e := range edits {
		if len(e.fields) == 0 {
			add(e.path, e.from, e.to)
		}
		for _, f := range e.fields {
			if e.form == itemAdded {
				add(f.path, "", f.value)
			} else {
				add(f.path, f.value, "")
			}
		}
	}
	return changes
}

// tree returns an object as JSON values, which may share memory with it.
func tree(o resource.Object) map[string]any {
	values, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(o) // what has no JSON form has no fields to show
	return values
}

type differ struct{ edits []edit }

// compare takes two JSON values apart, but for what is the same in both, which is most of an object. nil is absent.
func (d *differ) compare(path string, old, value any) {
	switch path {
	case "metadata.managedFields", "metadata.resourceVersion", "metadata.generation":
		return
	}
	had, wasMap := old.(map[string]any)
	has, isMap := value.(map[string]any)
	listed, wasList := old.([]any)
	lists, isList := value.([]any)
	switch {
	case wasMap && isMap, len(had) > 0 && value == nil, old == nil && len(has) > 0:
		d.compareMaps(path, had, has)
	case reflect.DeepEqual(old, value):
	case (wasList || old == nil) && (isList || value == nil) && len(listed)+len(lists) > 0:
		d.compareLists(path, listed, lists)
	default:
		d.set(path, old, value)
	}
}

func (d *differ) compareMaps(path string, had, has map[string]any) {
	for key, old := range had {
		if value, kept := has[key]; old == nil && !kept {
			d.edits = append(d.edits, edit{path: below(path, key), from: null})
		} else {
			d.compare(below(path, key), old, value)
		}
	}
	for key, value := range has {
		if _, known := had[key]; !known && value == nil {
			d.edits = append(d.edits, edit{path: below(path, key), to: null})
		} else if !known {
			d.compare(below(path, key), nil, value)
		}
	}
}

func (d *differ) set(path string, old, value any) {
	from, to := text(old), text(value)
	if slices.Equal(strings.Fields(from), strings.Fields(to)) { // as with 80 and "80", or a last line break
		from, to = literal(old), literal(value)
	}
	d.edits = append(d.edits, edit{path: path, from: from, to: to})
}

func (d *differ) compareLists(path string, old, list []any) {
	before, after := itemsOf(path, old), itemsOf(path, list)
	if len(before) < len(old) || len(after) < len(list) {
		d.compareScalars(path, old, list)
		return
	}
	pair(before, after)
	var order []int
	for _, it := range after {
		if it.twin == nil {
			d.cameOrWent(path, it, itemAdded)
			continue
		}
		order = append(order, it.twin.index)
		if !d.compareConditions(it.path, it.twin.value, it.value) {
			d.compare(it.path, it.twin.value, it.value)
		}
	}
	for _, it := range before {
		if it.twin == nil {
			d.cameOrWent(path, it, itemRemoved)
		}
	}
	if !slices.IsSorted(order) {
		from, to := orders(before, after)
		d.edits = append(d.edits, edit{path: path, from: from, to: to, form: listReordered})
	}
}

func (d *differ) cameOrWent(list string, it *item, how form) {
	var old, value map[string]any
	if how == itemAdded {
		value = it.value
	} else {
		old = it.value
	}
	switch {
	case d.compareConditions(it.path, old, value):
	case how == itemAdded && strings.HasSuffix(list, "ontainerStatuses"): // the news is the container's state, not that it has one
		d.compareMaps(it.path, nil, value)
	default:
		d.edits = append(d.edits, edit{path: it.path, form: how, list: list, label: it.label, fields: fieldsOf(it.path, it.value)})
	}
}

// compareConditions reports whether two items are a condition whose status or reason differs. Its times and
// message then go without saying.
func (d *differ) compareConditions(path string, old, value map[string]any) bool {
	if !strings.Contains(path, "conditions[") {
		return false
	}
	from, to := verdict(old), verdict(value)
	if from != to {
		d.edits = append(d.edits, edit{path: path, from: from, to: to, form: conditionSet})
	}
	return from != to
}

func verdict(condition map[string]any) string {
	status, reason := word(condition, "status"), word(condition, "reason")
	if status == "" || reason == "" {
		return status
	}
	return status + " (" + reason + ")"
}

// compareScalars keeps a list of plain values whole, but names those that are all that has come or gone.
func (d *differ) compareScalars(path string, old, list []any) {
	e := edit{path: path, list: path}
	if len(old) > 0 {
		e.from = text(old)
	}
	if len(list) > 0 {
		e.to = text(list)
	}
	if added := surplus(list, old); added != nil {
		e.form, e.label = itemAdded, text(added)
	} else if removed := surplus(old, list); removed != nil {
		e.form, e.label = itemRemoved, text(removed)
	} else if e.from == e.to {
		e.from, e.to = literal(old), literal(list)
	}
	d.edits = append(d.edits, e)
}

// surplus returns what a list has beside all of another in its order, or nil if it lacks some of that.
func surplus(list, other []any) (more []any) {
	for _, value := range list {
		if len(other) > 0 && reflect.DeepEqual(value, other[0]) {
			other = other[1:]
		} else {
			more = append(more, value)
		}
	}
	if len(other) > 0 {
		return nil
	}
	return more
}

func below(path, key string) string { return strings.TrimPrefix(path+"."+key, ".") }
