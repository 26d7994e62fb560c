package resource

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"time"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/later"
	"github.com/miniplane/miniplane/internal/runtime/wire"
)

// Declare turns a declaration into the resource that the server serves. In the result, the
// functions that were left out do nothing; only Changed, Reservations and Grace stay nil.
func Declare[T Object](s Spec[T]) *Resource {
	r := &Resource{New: func() Object { return reflect.New(reflect.TypeFor[T]().Elem()).Interface().(Object) }}
	_, r.Protobuf = r.New().(wire.Message)
	r.Names, r.Rules, r.Custom = s.Names, s.Rules, s.Custom
	r.Singular = cmp.Or(s.Singular, strings.ToLower(s.Kind))
	r.ListKind = cmp.Or(s.ListKind, s.Kind+"List")
	if r.Verbs == nil {
		r.Verbs = []string{"create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"}
	}
	if r.ValidName == nil {
		r.ValidName = apivalidation.NameIsDNSSubdomain
	}

	fill := change(s.Default)
	r.Default = func(o Object) {
		later.Drop(o)
		fill(o)
	}
	r.Trim, r.Restore = change(s.Trim), change(s.Restore)
	r.PrepareCreate, r.PrepareDelete = prepareOne(s.PrepareCreate), prepareOne(s.PrepareDelete)
	r.PrepareUpdate = prepareTwo(s.PrepareUpdate)
	r.Validate, r.Warnings, r.Held = ofOne(s.Validate), ofOne(s.Warnings), ofOne(s.Held)
	r.ValidateCreate, r.ValidateUpdate = ofOne(s.ValidateCreate), ofTwo(s.ValidateUpdate)
	r.EarlyWarnings, r.UpdateWarnings = ofOne(s.EarlyWarnings), ofTwo(s.UpdateWarnings)
	if s.UpdateWarnings == nil {
		r.UpdateWarnings = func(o, old Object) []string {
			if r.Changed != nil && o.GetGeneration() == old.GetGeneration() {
				return nil
			}
			return r.Warnings(o)
		}
	}
	if s.Changed != nil {
		r.Changed = ofTwo(s.Changed)
	}
	if s.Grace != nil {
		r.Grace = func(o Object, requested *int64) int64 { return s.Grace(o.(T), requested) }
	}
	r.Fields = map[string]func(Object) string{}
	for name, value := range s.Fields {
		r.Fields[name] = ofOne(value)
	}
	r.ID, r.FieldNames = rand.Uint64(), slices.Sorted(maps.Keys(s.Fields))
	if s.Reservations != nil {
		r.Reservations = ofOne(s.Reservations)
	}
	r.Columns, r.RowConditions = columns(s.Columns), ofOne(s.RowConditions)
	r.Status, r.Scale, r.View = s.Status.erased(), s.Scale.erased(), s.View.erased()
	for _, sub := range s.Subresources {
		if sub.Verbs == nil {
			sub.Verbs = []string{"get", "patch", "update"}
		}
		r.Subresources = append(r.Subresources, Subresource[Object]{
			Name: sub.Name, Verbs: sub.Verbs, Copy: prepareTwo(sub.Copy), Validate: ofTwo(sub.Validate),
		})
	}
	return r
}

func columns[T Object](declared []Column[T]) []Column[Object] {
	if declared == nil {
		declared = []Column[T]{NameColumn[T](), {
			Name: "Created At", Type: "date", Description: metav1.ObjectMeta{}.SwaggerDoc()["creationTimestamp"],
			Cell: func(o T, _ time.Time) Cell { return o.GetCreationTimestamp().UTC().Format(time.RFC3339) },
		}}
	}
	erased := make([]Column[Object], len(declared))
	for i, c := range declared {
		erased[i] = Column[Object]{
			Name: c.Name, Type: cmp.Or(c.Type, "string"), Format: c.Format, Description: c.Description, Wide: c.Wide,
			Cell: func(o Object, now time.Time) Cell { return c.Cell(o.(T), now) },
		}
	}
	return erased
}

func (s *Status[T]) erased() *Status[Object] {
	if s == nil {
		return nil
	}
	erased := &Status[Object]{KeepsLabels: s.KeepsLabels, Prepare: prepareTwo(s.Prepare), Validate: ofTwo(s.Validate), Warnings: ofOne(s.Warnings)}
	if s.Copy != nil {
		erased.Copy = func(dst, src Object) { s.Copy(dst.(T), src.(T)) }
		return erased
	}
	status, ok := reflect.TypeFor[T]().Elem().FieldByName("Status")
	if !ok {
		panic(reflect.TypeFor[T]().String() + " has no field Status: declare Status.Copy")
	}
	erased.Copy = func(dst, src Object) {
		reflect.ValueOf(dst).Elem().FieldByIndex(status.Index).Set(reflect.ValueOf(src).Elem().FieldByIndex(status.Index))
	}
	return erased
}

func (s *Scale[T]) erased() *Scale[Object] {
	if s == nil {
		return nil
	}
	erased := &Scale[Object]{
		Get:  func(o Object) (int32, int32, string, error) { return s.Get(o.(T)) },
		Set:  func(o Object, replicas int32) error { return s.Set(o.(T), replicas) },
		Path: s.Path,
	}
	if erased.Path == nil {
		erased.Path = []string{"spec", "replicas"}
	}
	return erased
}

func (v *View[T]) erased() *View[Object] {
	if v == nil {
		return nil
	}
	return &View[Object]{
		Of:         v.Of,
		FromStored: func(ctx context.Context, stored Object) (Object, error) { return v.FromStored(ctx, stored) },
		ToStored:   func(ctx context.Context, o Object) (Object, error) { return v.ToStored(ctx, o.(T)) },
	}
}

func change[T Object](f func(T)) func(Object) {
	return func(o Object) {
		if f != nil {
			f(o.(T))
		}
	}
}

func prepareOne[T Object](f func(T, time.Time)) func(Object, time.Time) {
	return func(o Object, now time.Time) {
		if f != nil {
			f(o.(T), now)
		}
	}
}

func prepareTwo[T Object](f func(T, T, time.Time)) func(Object, Object, time.Time) {
	return func(a, b Object, now time.Time) {
		if f != nil {
			f(a.(T), b.(T), now)
		}
	}
}

func ofOne[T Object, R any](f func(T) R) func(Object) R {
	return func(o Object) (result R) {
		if f != nil {
			result = f(o.(T))
		}
		return result
	}
}

func ofTwo[T Object, R any](f func(T, T) R) func(Object, Object) R {
	return func(a, b Object) (result R) {
		if f != nil {
			result = f(a.(T), b.(T))
		}
		return result
	}
}
