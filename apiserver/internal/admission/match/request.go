// Package match is what webhooks and admission policies have in common: which requests they select,
// and how a request looks to them. It puts a write in the form that upstream's libraries take.
package match

import (
	"context"
	"log/slog"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/miniplane/miniplane/apiserver/internal/access"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
)

// Cluster is what matching and expressions may ask.
type Cluster struct {
	Registry   *registry.Registry
	Catalog    *rest.Catalog
	Authorizer *access.Authorizer
	Log        *slog.Logger
}

// Request is a write as it stands at one moment: once its object has changed, it needs a new Request.
// It is for one goroutine.
type Request struct {
	admission.Attributes
	Write *registry.Admission

	cluster *Cluster
	ctx     context.Context // for the libraries' callbacks, which are given none
	values  map[*resource.Resource]*admission.VersionedAttributes
}

// Request describes a write.
func (c *Cluster) Request(ctx context.Context, a *registry.Admission) *Request {
	return &Request{Attributes: attributesOf(a), Write: a, cluster: c, ctx: ctx}
}

// attributesOf describes a write as upstream's handlers do.
func attributesOf(a *registry.Admission) admission.Attributes {
	namespace, name := a.Key.Namespace, a.Key.Name
	if a.Caller.Verb == "deletecollection" {
		name = "" // that of the request, though each object is shown by itself
	}
	if a.Resource == kinds.Namespaces {
		namespace = name
		if a.Operation == admissionv1.Create && a.Object.GetGenerateName() != "" && strings.HasPrefix(name, a.Object.GetGenerateName()) {
			namespace = a.Caller.Namespace // upstream settles it before the name is drawn
		}
	}
	kind := a.Resource.GVK()
	if o := a.Subject(); o != nil && !o.GetObjectKind().GroupVersionKind().Empty() {
		kind = o.GetObjectKind().GroupVersionKind()
	}
	return admission.NewAttributesRecord(a.Subject(), a.Old, kind, namespace, name, a.Resource.GVR(), a.Subresource,
		admission.Operation(a.Operation), optionsOf(a), a.DryRun, UserOf(a))
}

// IsReview holds for a question about a user or their rights, which changes nothing.
func IsReview(a *registry.Admission) bool {
	return a.Resource.Group == authenticationv1.GroupName || a.Resource.Group == authorizationv1.GroupName
}

// UserOf returns who makes a write.
func UserOf(a *registry.Admission) user.Info {
	caller := a.Caller.User
	return &user.DefaultInfo{Name: caller.Name, UID: caller.UID, Groups: caller.Groups, Extra: caller.Extra}
}

// optionsOf returns the options of the operation, which need not be the request's: a PUT may create.
func optionsOf(a *registry.Admission) runtime.Object {
	if _, given := a.Options.(*metav1.CreateOptions); given || a.Operation != admissionv1.Create {
		return a.Options
	}
	query := a.Caller.Query
	return &metav1.CreateOptions{
		TypeMeta: metav1.TypeMeta{APIVersion: metav1.SchemeGroupVersion.String(), Kind: "CreateOptions"},
		DryRun:   query["dryRun"], FieldManager: query.Get("fieldManager"), FieldValidation: query.Get("fieldValidation"),
	}
}

// Whole reports whether the request carries an object of its resource, and not a Scale or the like,
// which is the same in all versions.
func (r *Request) Whole() bool { return r.GetKind() == r.Write.Resource.GVK() }

// KindIn returns the kind that the request's object has in a version of its resource.
func (r *Request) KindIn(as *resource.Resource) schema.GroupVersionKind {
	if r.Whole() {
		return as.GVK()
	}
	return r.GetKind()
}

// Objects returns the new and the old object in a version of the resource. Either may be nil, and
// neither may be changed.
func (r *Request) Objects(as *resource.Resource) (o, old runtime.Object, err error) {
	if o, err = r.Convert(r.GetObject(), r.Write.Resource, as); err == nil {
		old, err = r.Convert(r.GetOldObject(), r.Write.Resource, as)
	}
	return o, old, err
}

// Convert gives an object of the request in another version of its resource.
func (r *Request) Convert(o runtime.Object, from, to *resource.Resource) (runtime.Object, error) {
	switch {
	case o == nil || from.GVK() == to.GVK() || !r.Whole():
		return o, nil
	case from.Custom != nil:
		return from.Custom.Convert(o.(resource.Object), to.GroupVersion())
	}
	return resource.Convert(r.ctx, o.(resource.Object), from, to)
}

// Values returns the request for expressions to read, with its objects in a version of the resource.
func (r *Request) Values(as *resource.Resource) (*admission.VersionedAttributes, error) {
	if known := r.values[as]; known != nil {
		return known, nil
	}
	o, old, err := r.Objects(as)
	if err != nil {
		return nil, err
	}
	values := &admission.VersionedAttributes{Attributes: r.Attributes, VersionedKind: r.KindIn(as)}
	for into, from := range map[*admission.LazyObject]runtime.Object{&values.VersionedObject: o, &values.VersionedOldObject: old} {
		if from == nil {
			continue
		}
		value, err := Value(from, values.VersionedKind)
		if err != nil {
			return nil, err
		}
		into.Set(value)
	}
	if r.values == nil {
		r.values = map[*resource.Resource]*admission.VersionedAttributes{}
	}
	r.values[as] = values
	return values, nil
}

// Value returns an object as the maps and lists that expressions read in Kubernetes 1.34. The library
// has since come to read Go values, for which its errors differ.
func Value(o runtime.Object, kind schema.GroupVersionKind) (runtime.Object, error) {
	if _, ok := o.(*unstructured.Unstructured); ok {
		return o, nil
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(o)
	if err != nil {
		return nil, err
	}
	value := &unstructured.Unstructured{Object: fields}
	value.SetGroupVersionKind(kind)
	return value, nil
}

// Audit adds an annotation to a request's audit event or, if it has none, to the cluster's log.
func (c *Cluster) Audit(a *registry.Admission, key, value string) {
	if a.Caller.Witness != nil {
		a.Caller.Witness.Annotate(key, value)
		return
	}
	c.Log.Warn("audit", "annotation", key, "value", value, "user", a.Caller.User.Name, "operation", a.Operation,
		"resource", a.Resource.GroupResource().String(), "subresource", a.Subresource, "namespace", a.Key.Namespace, "name", a.Key.Name, "dryRun", a.DryRun)
}
