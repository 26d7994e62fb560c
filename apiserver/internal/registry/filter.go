package registry

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/store"
)

// Filter picks objects by namespace, name, labels and fields.
type Filter struct {
	// Visible, if set, hides the objects for which it is false.
	Visible func(*store.Record) bool
	// Damaged, if set, is told of the objects that might pass but can't be read.
	Damaged func(*store.Record)

	resource *resource.Resource
	key      kube.Key
	labels   labels.Selector
	fields   []fieldTest
}

type fieldTest struct {
	index int // in the resource's FieldNames, or one of the two below
	value string
	equal bool
}

func (t fieldTest) passes(value string) bool { return (value == t.value) == t.equal }

const (
	nameField      = -1
	namespaceField = -2
)

// NewFilter parses selectors. An empty part of the key matches everything.
func NewFilter(res *resource.Resource, key kube.Key, labelSelector, fieldSelector string) (*Filter, error) {
	f := &Filter{resource: res, key: key}
	var err error
	if f.labels, err = labels.Parse(labelSelector); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	parsed, err := fields.ParseSelector(fieldSelector)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	for _, r := range parsed.Requirements() {
		test := fieldTest{index: slices.Index(res.FieldNames, r.Field), value: r.Value, equal: r.Operator != selection.NotEquals}
		switch {
		case r.Field == "metadata.name":
			test.index = nameField
		case r.Field == "metadata.namespace" && (res.Namespaced || len(res.Fields) == 0):
			test.index = namespaceField
		case test.index < 0 && len(res.Fields) == 0 && res.Custom == nil:
			_, _, err := runtime.DefaultMetaV1FieldSelectorConversion(r.Field, r.Value)
			return nil, apierrors.NewBadRequest(err.Error())
		case test.index < 0:
			return nil, apierrors.NewBadRequest("field label not supported: " + r.Field)
		}
		f.fields = append(f.fields, test)
	}
	return f, nil
}

// Selects reports whether the filter does more than pick a namespace.
func (f *Filter) Selects() bool {
	return f.key.Name != "" || !f.labels.Empty() || len(f.fields) > 0 || f.Visible != nil
}

// Matches reports whether a record passes. Nil does not, nor does one that is damaged.
func (f *Filter) Matches(ctx context.Context, record *store.Record) (bool, error) {
	if record == nil {
		return false, nil
	}
	key := record.Key()
	if f.key.Namespace != "" && key.Namespace != f.key.Namespace || f.key.Name != "" && key.Name != f.key.Name {
		return false, nil
	}
	for _, test := range f.fields {
		if test.index == nameField && !test.passes(key.Name) || test.index == namespaceField && !test.passes(key.Namespace) {
			return false, nil
		}
	}
	if Verify(f.resource, record) != nil {
		if f.Damaged != nil && f.Visible == nil {
			f.Damaged(record)
		}
		return false, nil
	}
	for _, test := range f.fields {
		if test.index < 0 {
			continue
		}
		s, err := Selectable(ctx, f.resource, record)
		if err != nil || !test.passes(s.Fields[test.index]) {
			return false, err
		}
	}
	if !f.labels.Empty() {
		s, err := Selectable(ctx, f.resource, record)
		if err != nil || !f.labels.Matches(labels.Set(s.Labels)) {
			return false, err
		}
	}
	return f.Visible == nil || f.Visible(record), nil
}

// Page returns the records of a view that pass, from a name on. With a limit it returns no more
// than that, and whether the view goes on after them.
func (f *Filter) Page(ctx context.Context, view store.View, from string, limit int64) (page []*store.Record, more bool, err error) {
	single := f.key.Name != "" && (f.key.Namespace != "" || !f.resource.Namespaced)
	if single {
		from = max(from, store.Name(f.key))
	}
	view.Range(f.key.Namespace, from, func(record *store.Record) bool {
		more = limit > 0 && int64(len(page)) == limit
		if more {
			return false
		}
		var matches bool
		matches, err = f.Matches(ctx, record)
		if matches {
			page = append(page, record)
		}
		return err == nil && !single
	})
	return page, more, err
}

// Selectable returns a record's labels, and its fields in the order of the resource's FieldNames.
func Selectable(ctx context.Context, res *resource.Resource, record *store.Record) (*store.Selectable, error) {
	if s := record.Selectable.Load(); s != nil && s.For == res.ID {
		return s, nil
	}
	o, err := Decode(ctx, res, record)
	if err != nil {
		return nil, err
	}
	s := &store.Selectable{For: res.ID, Labels: o.GetLabels(), Fields: make([]string, len(res.FieldNames))}
	for i, name := range res.FieldNames {
		s.Fields[i] = res.Fields[name](o)
	}
	record.Selectable.Store(s)
	return s, nil
}
