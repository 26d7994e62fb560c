// Package resource is the form in which a resource is declared. Routes, discovery, OpenAPI, storage,
// validation and tables all come from that one declaration; a handler never asks which kind it has.
package resource

import (
	"context"
	"errors"
	"time"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Object is an API object: a pointer to its Go struct, or Unstructured for a custom resource.
type Object = kube.Object

// Names is what a resource is called and where it is served.
type Names struct {
	Group, Version, Kind, Plural string
	// Singular and ListKind are derived from Kind unless given.
	Singular, ListKind string
	Namespaced         bool
	ShortNames         []string
	Categories         []string
	// Verbs are all the standard ones unless given.
	Verbs []string
	// Deprecation is a warning that every request gets.
	Deprecation string
}

// GVK returns the group, version and kind.
func (n Names) GVK() schema.GroupVersionKind { return n.GroupVersion().WithKind(n.Kind) }

// GVR returns the group, version and plural.
func (n Names) GVR() schema.GroupVersionResource { return n.GroupVersion().WithResource(n.Plural) }

// GroupVersion returns the group and version.
func (n Names) GroupVersion() schema.GroupVersion {
	return schema.GroupVersion{Group: n.Group, Version: n.Version}
}

// GroupResource returns the group and plural.
func (n Names) GroupResource() schema.GroupResource {
	return schema.GroupResource{Group: n.Group, Resource: n.Plural}
}

// Rules are the ways in which a resource departs from the usual create, update and delete.
type Rules struct {
	// ValidName checks names. The default is a DNS subdomain.
	ValidName apivalidation.ValidateNameFunc
	// CreateOnUpdate lets a PUT make a missing object.
	CreateOnUpdate bool
	// RequireVersion refuses a PUT that names no resourceVersion.
	RequireVersion bool
	// ReturnDeleted answers a DELETE with the object instead of a Status.
	ReturnDeleted bool
	// OrphanByDefault leaves dependents be when a DELETE names no policy.
	OrphanByDefault bool
	// AnyFinalizer allows a finalizer without a domain, in a group that does not.
	AnyFinalizer bool
	// KeepStatusOnCreate stores the status that a POST sends.
	KeepStatusOnCreate bool
}

// Spec declares a resource whose Go type is T. Only Names is required. Metadata is validated, and
// uid, timestamps and generation are kept, by the server; the functions here see to the rest.
//
// A create runs Default, mutating admission, PrepareCreate, Validate, ValidateCreate and validating admission.
// An update runs Default, mutating admission, PrepareUpdate, Validate, ValidateUpdate and
// validating admission. The functions must not change old. An update is not refused for a fault that the
// stored object has too, which a release with fewer rules let in.
type Spec[T Object] struct {
	Names
	Rules

	Default func(o T)
	// Trim clears the fields whose feature gate is off, before PrepareCreate or PrepareUpdate.
	Trim func(o T)
	// Restore puts back what protobuf does not carry, once an object has been read from the store.
	Restore        func(o T)
	PrepareCreate  func(o T, now time.Time)
	PrepareUpdate  func(o, old T, now time.Time)
	Validate       func(o T) field.ErrorList
	ValidateCreate func(o T) field.ErrorList
	ValidateUpdate func(o, old T) field.ErrorList
	// EarlyWarnings see a new object before PrepareCreate has changed it.
	EarlyWarnings func(o T) []string
	// Warnings are for a create and, without UpdateWarnings, for an update but one that keeps the generation.
	Warnings       func(o T) []string
	UpdateWarnings func(o, old T) []string
	// Changed says whether an update raises the generation. Without it the kind has none.
	Changed func(o, old T) bool

	// Reservations are the names, such as "ip/10.96.0.7", that no other object may hold while this one
	// does. They are taken and freed in the transaction that writes the object. If one turns out to
	// be taken, the write starts again from admission, which can then see that it is.
	Reservations func(o T) []string

	// Grace returns the seconds that an object stays after a DELETE that asks for so many, or for
	// nothing in particular. Without it an object goes at once.
	Grace func(o T, requested *int64) int64
	// PrepareDelete changes an object as its deletion starts.
	PrepareDelete func(o T, now time.Time)
	// Held keeps a deleted object, as a finalizer does.
	Held func(o T) bool

	// Fields are the field selectors beside name and namespace.
	Fields map[string]func(o T) string
	// Columns is the whole table. The default is Name and Created At.
	Columns []Column[T]
	// RowConditions mark an object's row, for example as that of something which has finished.
	RowConditions func(o T) []metav1.TableRowCondition

	// Status gives the kind a status subresource, and keeps other writes from changing its status.
	Status *Status[T]
	Scale  *Scale[T]
	// Subresources are those beside status and scale, which update a part of the object, such as resize.
	Subresources []Subresource[T]

	// View makes the resource another form of objects that are stored as something else.
	View *View[T]
	// Custom is set for what a CustomResourceDefinition declares.
	Custom *Custom
}

// Column is one column of a table.
type Column[T Object] struct {
	Name string
	// Type is string unless given.
	Type, Format, Description string
	// Wide shows it only with -o wide.
	Wide bool
	Cell func(o T, now time.Time) Cell
}

// Cell is a table's value: a string, an int64, a float64, a bool or nil.
type Cell = any

// Status is the status subresource. A write to it takes status and metadata from the request, and
// all else from the stored object.
type Status[T Object] struct {
	// Copy gives dst the status of src, and may share memory with it. The default copies the Go
	// field Status.
	Copy func(dst, src T)
	// KeepsLabels leaves the stored labels as they are.
	KeepsLabels bool
	// Prepare then adjusts the result.
	Prepare  func(o, old T, now time.Time)
	Validate func(o, old T) field.ErrorList
	Warnings func(o T) []string
}

// ErrNoReplicas is what a Scale's Get wraps for an object that leaves them unset. Its scale can be written, and not read.
var ErrNoReplicas = errors.New("does not exist")

// Scale is the scale subresource.
type Scale[T Object] struct {
	Get func(o T) (wanted, observed int32, selector string, err error)
	Set func(o T, replicas int32) error
	// Path is where the wanted replicas stand. The default is spec.replicas.
	Path []string
}

// Subresource is one beside status and scale. It reads the whole object and writes a part of it.
type Subresource[T Object] struct {
	Name string
	// Verbs are get, patch and update unless given.
	Verbs []string
	// Copy takes the part from the request's object into o, which is a copy of the stored one.
	Copy     func(o, requested T, now time.Time)
	Validate func(o, old T) field.ErrorList
}

// View converts between a resource and the one that its objects are stored as. A view has its own
// defaults, validation, fields and columns, which see objects in the view's form.
type View[T Object] struct {
	// Of is the stored resource. Only its names and its Go type matter.
	Of *Resource
	// FromStored and ToStored may change or return what they are given.
	FromStored func(ctx context.Context, stored Object) (T, error)
	ToStored   func(ctx context.Context, o T) (Object, error)
}

// Custom is what a custom resource has in place of a Go type. Its objects are Unstructured.
type Custom struct {
	// Prune drops the fields that the schema does not know, and returns their paths.
	Prune func(o Object) (unknown []string, err error)
	// DropNulls removes the nulls that the schema has neither room nor a default for. A body that is decoded
	// loses them. Those that an apply or a webhook brings stay, and fail validation.
	DropNulls func(o Object)
	// Schema returns the OpenAPI schema of the kind, in version 3 or cut down to version 2.
	Schema func(v2 bool) *spec.Schema
	// TypeConverter returns what server-side apply needs to know of the schema.
	TypeConverter func() (managedfields.TypeConverter, error)
	// Convert gives a copy of an object in another version, for fields owned through that version.
	Convert func(o Object, to schema.GroupVersion) (Object, error)
	// Versions returns the resource in each version of its definition, served or not.
	Versions func() []*Resource
	// Terminating is set while the definition is being deleted, and refuses creates.
	Terminating bool
}

// Resource is a declaration with its Go type erased, and its defaults filled in.
type Resource struct {
	Spec[Object]
	// New returns an empty object.
	New func() Object
	// Protobuf says that the type has a protobuf form.
	Protobuf bool
	// ID tells this declaration from all others, for what is worked out once and kept.
	ID uint64
	// FieldNames are the keys of Fields, sorted.
	FieldNames []string
}

// Stored returns the resource under whose name and type the objects are stored.
func (r *Resource) Stored() *Resource {
	if r.View != nil {
		return r.View.Of
	}
	return r
}

// NameColumn is the first column of nearly every table.
func NameColumn[T Object]() Column[T] {
	return Column[T]{
		Name: "Name", Format: "name", Description: metav1.ObjectMeta{}.SwaggerDoc()["name"],
		Cell: func(o T, _ time.Time) Cell { return o.GetName() },
	}
}
