package kinds

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
)

// What stands in a cell that has no value.
const (
	none    = "<none>"
	unknown = "<unknown>"
	unset   = "<unset>"
)

// table puts Name before the columns, and Age after those that are always shown.
func table[T resource.Object](columns ...resource.Column[T]) []resource.Column[T] {
	at := slices.IndexFunc(columns, func(c resource.Column[T]) bool { return c.Wide })
	if at < 0 {
		at = len(columns)
	}
	return named(slices.Insert(columns, at, age[T]())...)
}

// named puts Name before the columns.
func named[T resource.Object](columns ...resource.Column[T]) []resource.Column[T] {
	return slices.Insert(columns, 0, resource.NameColumn[T]())
}

func age[T resource.Object]() resource.Column[T] {
	return timed("Age", func(o T, now time.Time) string { return since(o.GetCreationTimestamp(), now) })
}

func timed[T resource.Object](name string, cell func(T, time.Time) string) resource.Column[T] {
	return resource.Column[T]{Name: name, Cell: func(o T, now time.Time) resource.Cell { return cell(o, now) }}
}

func text[T resource.Object, S ~string](name string, cell func(T) S) resource.Column[T] {
	return timed(name, func(o T, _ time.Time) string { return string(cell(o)) })
}

func number[T resource.Object, N int | int32 | int64](name string, cell func(T) N) resource.Column[T] {
	return resource.Column[T]{Name: name, Type: "integer", Cell: func(o T, _ time.Time) resource.Cell { return int64(cell(o)) }}
}

// count is a number in a column whose declared type is string, as several of upstream's are.
func count[T resource.Object, N int | int32 | int64](name string, cell func(T) N) resource.Column[T] {
	column := number(name, cell)
	column.Type = "string"
	return column
}

func flag[T resource.Object](name string, cell func(T) *bool) resource.Column[T] {
	return resource.Column[T]{Name: name, Type: "boolean", Cell: func(o T, _ time.Time) resource.Cell {
		value := cell(o)
		return value != nil && *value
	}}
}

func wide[T resource.Object](column resource.Column[T]) resource.Column[T] {
	column.Wide = true
	return column
}

// containerColumns lists the names and the images of a template's containers.
func containerColumns[T resource.Object](template func(T) *corev1.PodTemplateSpec) (names, images resource.Column[T]) {
	column := func(name string, part func(corev1.Container) string) resource.Column[T] {
		return text(name, func(o T) string { return join(template(o).Spec.Containers, part) })
	}
	return column("Containers", func(c corev1.Container) string { return c.Name }),
		column("Images", func(c corev1.Container) string { return c.Image })
}

// workloadTable is a table with wide columns for the template and, if given, the selector.
func workloadTable[T resource.Object](template func(T) *corev1.PodTemplateSpec, selector func(T) *metav1.LabelSelector, columns ...resource.Column[T]) []resource.Column[T] {
	names, images := containerColumns(template)
	columns = append(columns, wide(names), wide(images))
	if selector != nil {
		columns = append(columns, wide(text("Selector", func(o T) string { return metav1.FormatLabelSelector(selector(o)) })))
	}
	return table(columns...)
}

func since(t metav1.Time, now time.Time) string {
	if t.IsZero() {
		return unknown
	}
	return duration.HumanDuration(now.Sub(t.Time))
}

func each[E, P any](items []E, part func(E) P) []P {
	parts := make([]P, len(items))
	for i, item := range items {
		parts[i] = part(item)
	}
	return parts
}

func join[E any](items []E, part func(E) string) string { return strings.Join(each(items, part), ",") }

// firstThree lists three items and counts the rest.
func firstThree(items []string, empty string) string {
	if len(items) > 3 {
		return fmt.Sprintf("%s + %d more...", strings.Join(items[:3], ","), len(items)-3)
	}
	return cmp.Or(strings.Join(items, ","), empty)
}

// optional prints a value that may be absent.
func optional[V any](value *V, absent string) string {
	if value == nil {
		return absent
	}
	own := *value // a Quantity caches its text as it prints
	if printer, ok := any(&own).(fmt.Stringer); ok {
		return printer.String()
	}
	return fmt.Sprint(own)
}

func ratio(some, all int32) string { return fmt.Sprintf("%d/%d", some, all) }
