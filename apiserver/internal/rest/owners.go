package rest

import (
	"context"
	"errors"
	"strings"
	"sync"
	"unicode"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/rest/openapi"
)

// TypeSource returns the schema by which the fields of a resource's objects are owned and merged.
type TypeSource func(...*resource.Resource) (managedfields.TypeConverter, error)

// fieldManagers keeps the field managers, which are made on first use.
type fieldManagers struct {
	mu       sync.Mutex
	managers map[endpointPath]*managedfields.FieldManager
}

func (w write) fieldManager() (*managedfields.FieldManager, error) {
	o, path := &w.api.owners, endpointPath{w.resource.GVR(), w.Subresource}
	served, custom := w.api.Catalog.contents().resource(path.GroupVersionResource)
	if served != w.resource {
		return w.newFieldManager() // its definition has just changed
	} else if custom != nil {
		o = &custom.owners
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.managers == nil {
		o.managers = map[endpointPath]*managedfields.FieldManager{}
	}
	if o.managers[path] == nil {
		manager, err := w.newFieldManager()
		if err != nil {
			return nil, err
		}
		o.managers[path] = manager
	}
	return o.managers[path], nil
}

func (w write) newFieldManager() (*managedfields.FieldManager, error) {
	res, kind := w.resource, w.bodyKind()
	converter := versionConverter{catalog: w.api.Catalog, resource: res, blank: w.blank().DeepCopyObject}
	construct := managedfields.NewDefaultFieldManager
	types := managedfields.NewDeducedTypeConverter()
	var err error
	switch {
	case w.scaling():
	case scheme.Scheme.Recognizes(kind) && res.Custom == nil:
		types = managedfields.NewSchemeTypeConverter(scheme.Scheme, openapi.MergeRules())
	case res.Custom != nil:
		construct = managedfields.NewDefaultCRDFieldManager
		types, err = res.Custom.TypeConverter()
	case w.api.Types != nil:
		types, err = w.api.Types(res)
	}
	if err != nil {
		return nil, err
	}
	return construct(types, converter, converter, converter, kind, kind.GroupVersion(), w.Subresource, w.unwritable())
}

// unwritable returns the fields that this write can't change, and so does not come to own.
func (w write) unwritable() map[fieldpath.APIVersion]fieldpath.Filter {
	ignored := fieldpath.NewSet()
	switch {
	case w.Subresource == "status" && w.resource.Status.KeepsLabels:
		ignored = fieldpath.NewSet(fieldpath.MakePathOrDie("spec"), fieldpath.MakePathOrDie("metadata", "labels"))
	case w.Subresource == "status":
		ignored.Insert(fieldpath.MakePathOrDie("spec"))
	case w.resource.Status != nil && !w.scaling():
		ignored.Insert(fieldpath.MakePathOrDie("status"))
	}
	return fieldpath.NewExcludeFilterSetMap(map[fieldpath.APIVersion]*fieldpath.Set{fieldpath.APIVersion(w.bodyKind().GroupVersion().String()): ignored})
}

// managerName returns the field manager of a client that names none.
func managerName(agent string) string {
	const maxLength = 128
	name := strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return -1
	}, agent)
	return strings.ToValidUTF8(name[:min(len(name), maxLength)], "")
}

// versionConverter is the scheme that a field manager works through. Fields may be owned through
// any version of a resource, and it converts between them by way of the stored one.
type versionConverter struct {
	catalog  *Catalog
	resource *resource.Resource
	blank    func() runtime.Object
}

func (c versionConverter) New(schema.GroupVersionKind) (runtime.Object, error) { return c.blank(), nil }

// Default does nothing: an object gets its defaults once it is merged.
func (versionConverter) Default(runtime.Object) {}

func (c versionConverter) ConvertToVersion(in runtime.Object, target runtime.GroupVersioner) (runtime.Object, error) {
	from := in.GetObjectKind().GroupVersionKind()
	to, _ := target.(schema.GroupVersion)
	if own := c.blank(); from == own.GetObjectKind().GroupVersionKind() && to == from.GroupVersion() {
		return retype(in, own)
	}
	source, destination := c.sibling(from.GroupVersion()), c.sibling(to)
	if custom := c.resource.Custom; custom != nil && custom.Convert != nil {
		return custom.Convert(in.(resource.Object), to)
	} else if source == nil || destination == nil {
		return nil, runtime.NewNotRegisteredGVKErrForTarget("miniplane", from, target)
	}
	typed, err := retype(in, source.New())
	if err != nil {
		return nil, err
	}
	return resource.Convert(context.Background(), typed.(resource.Object), source, destination)
}

// sibling returns the resource that serves the same objects in another version, or nil.
func (c versionConverter) sibling(version schema.GroupVersion) *resource.Resource {
	other := c.catalog.Resource(version.WithResource(c.resource.Plural))
	if other == nil || other.Stored().GroupResource() != c.resource.Stored().GroupResource() {
		return nil
	}
	return other
}

// retype gives an Unstructured the Go type of blank.
func retype(in, blank runtime.Object) (runtime.Object, error) {
	u, untyped := in.(*unstructured.Unstructured)
	if _, staysUntyped := blank.(*unstructured.Unstructured); !untyped || staysUntyped {
		return in, nil
	}
	return blank, runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, blank)
}

var errVersionsOnly = errors.New("this converter converts only to versions")

func (versionConverter) Convert(_, _, _ any) error { return errVersionsOnly }

func (versionConverter) ConvertFieldLabel(schema.GroupVersionKind, string, string) (string, string, error) {
	return "", "", errVersionsOnly
}
