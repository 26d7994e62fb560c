package crd

import (
	"reflect"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/client-go/util/jsonpath"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
)

func columns(declared []apiextensionsv1.CustomResourceColumnDefinition) []resource.Column[object] {
	if len(declared) == 0 {
		declared = []apiextensionsv1.CustomResourceColumnDefinition{{Name: "Age", Type: "date", JSONPath: ".metadata.creationTimestamp"}}
	}
	all := []resource.Column[object]{resource.NameColumn[object]()}
	for _, c := range declared {
		all = append(all, resource.Column[object]{
			Name: c.Name, Type: c.Type, Format: c.Format, Description: c.Description, Wide: c.Priority > 0,
			Cell: func(o object, now time.Time) resource.Cell { return cell(c, o, now) },
		})
	}
	return all
}

// cell is nil where the path leads to nothing of the column's type.
func cell(column apiextensionsv1.CustomResourceColumnDefinition, o object, now time.Time) resource.Cell {
	// A parsed path keeps state while it runs, so it can't be shared.
	path := jsonpath.New(column.Name).AllowMissingKeys(true)
	if path.Parse("{"+column.JSONPath+"}") != nil {
		return nil
	}
	found, err := path.FindResults(o.Object)
	if err != nil || len(found) == 0 || len(found[0]) == 0 || !found[0][0].IsValid() || found[0][0].Interface() == nil {
		return nil
	}
	value := found[0][0].Interface()
	if column.Type == "string" {
		var text strings.Builder
		if path.PrintResults(&text, []reflect.Value{reflect.ValueOf(value)}) != nil {
			return nil
		}
		return text.String()
	}
	switch value := value.(type) {
	case int64:
		return map[string]resource.Cell{"integer": value, "number": float64(value)}[column.Type]
	case float64:
		return map[string]resource.Cell{"integer": int64(value), "number": value}[column.Type]
	case bool:
		return map[string]resource.Cell{"boolean": value}[column.Type]
	case string:
		age := "<invalid>"
		if at, err := time.Parse(time.RFC3339, value); err == nil {
			age = duration.HumanDuration(now.Sub(at))
		}
		return map[string]resource.Cell{"date": age}[column.Type]
	}
	return nil
}
