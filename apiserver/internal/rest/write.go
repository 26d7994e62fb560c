package rest

import (
	"cmp"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/identity"
)

// Op returns the write that the call makes to a resource.
func (c *Call) Op(res *resource.Resource) registry.Op {
	return registry.Op{Caller: c.Info, Resource: res, Subresource: c.Subresource, Key: c.Key(), DryRun: len(c.Query["dryRun"]) > 0}
}

// write is a create, an update or a patch in progress.
type write struct {
	presenter
	op registry.Op
}

func (a *API) beginWrite(c *Call, res *resource.Resource) (write, error) {
	w := write{presenter: presenter{Call: c, api: a, resource: res}, op: c.Op(res)}
	dryRun, manager, validation := c.Query["dryRun"], c.Query.Get("fieldManager"), c.Query.Get("fieldValidation")
	var err error
	if c.Verb == "create" {
		options := &metav1.CreateOptions{TypeMeta: optionsType("CreateOptions"), DryRun: dryRun, FieldManager: manager, FieldValidation: validation}
		w.op.Options, err = options, invalidOptions(options.Kind, metavalidation.ValidateCreateOptions(options))
	} else {
		options := &metav1.UpdateOptions{TypeMeta: optionsType("UpdateOptions"), DryRun: dryRun, FieldManager: manager, FieldValidation: validation}
		w.op.Options = options
		if c.Verb == "update" {
			err = invalidOptions(options.Kind, metavalidation.ValidateUpdateOptions(options))
		}
	}
	if err == nil && !w.scaling() {
		w.presenter, err = a.present(c, res, offer{metadata: asMetadata})
	}
	return w, err
}

func optionsType(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: metav1.SchemeGroupVersion.String(), Kind: kind}
}

func (w write) scaling() bool { return w.Subresource == "scale" }

// bodyKind returns the kind of what is written.
func (w write) bodyKind() schema.GroupVersionKind {
	if w.scaling() {
		return registry.ScaleKind
	}
	return w.resource.GVK()
}

// blank returns an empty object of that kind.
func (w write) blank() resource.Object {
	o := w.resource.New()
	if w.scaling() {
		o = &autoscalingv1.Scale{}
	}
	o.GetObjectKind().SetGroupVersionKind(w.bodyKind())
	return o
}

// read decodes a body, and completes it.
func (w write) read(body []byte) (resource.Object, error) {
	o := w.blank()
	o.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	if err := w.decode(body, w.bodyKind(), o, w.resource.Custom); err != nil {
		return nil, err
	}
	namespace := o.GetNamespace()
	if err := w.complete(o); err != nil {
		return o, err
	}
	o.SetNamespace(namespace) // the audit log has the defaults, but the namespace as it was sent
	w.showBody(w.bodyKind(), o)
	o.SetNamespace(w.op.Key.Namespace)
	return o, nil
}

// complete gives an object its defaults, and holds it to the name and namespace in the path.
func (w write) complete(o resource.Object) error {
	key := w.op.Key
	if key.Name != "" && o.GetName() == "" {
		return apierrors.NewBadRequest(fmt.Sprintf("the name of the object (%s based on URL) was undeterminable: name must be provided", key.Name))
	} else if key.Name != "" && o.GetName() != key.Name {
		return apierrors.NewBadRequest(fmt.Sprintf("the name of the object (%s) does not match the name on the URL (%s)", o.GetName(), key.Name))
	}
	if w.resource.Namespaced && cmp.Or(o.GetNamespace(), key.Namespace) != key.Namespace {
		return apierrors.NewBadRequest("the namespace of the provided object does not match the namespace sent on the request")
	}
	o.SetNamespace(key.Namespace)
	w.dropRepeatedOwners(o)
	if !w.scaling() {
		w.resource.Default(o)
	}
	return nil
}

func (w write) dropRepeatedOwners(o resource.Object) {
	var owners []metav1.OwnerReference
	var repeated []string
	for _, owner := range o.GetOwnerReferences() {
		if slices.ContainsFunc(owners, func(other metav1.OwnerReference) bool {
			return other.UID == owner.UID && reflect.DeepEqual(other, owner)
		}) {
			repeated = append(repeated, string(owner.UID))
		} else {
			owners = append(owners, owner)
		}
	}
	if repeated != nil {
		o.SetOwnerReferences(owners)
		w.Warn(".metadata.ownerReferences contains duplicate entries; API server dedups owner references in 1.20+, and may reject such requests " +
			"as early as 1.24; please fix your requests; duplicate UID(s) observed: " + strings.Join(repeated, ", "))
	}
}

func (w write) finish(result registry.Result, err error) error {
	code := http.StatusOK
	if result.Created {
		code = http.StatusCreated
	}
	switch {
	case err != nil:
		return err
	case w.scaling():
		return w.Reply(code, result.Object)
	case w.resource.View != nil && w.resource.Custom == nil: // as it will be read back
		if result.Object, err = resource.Convert(w.Context(), result.Object, w.resource, w.resource); err != nil {
			return err
		}
	}
	return w.reply(code, item{object: result.Object, record: result.Record})
}

func (a *API) create(c *Call, res *resource.Resource) error {
	w, err := a.beginWrite(c, res)
	if err != nil {
		return err
	}
	body, err := c.Body()
	if err != nil {
		return err
	}
	o, err := w.read(body)
	if err != nil {
		return err
	}
	// What only the server sets goes before a webhook sees it, or anyone comes to own it.
	o.SetUID("")
	o.SetCreationTimestamp(metav1.Time{})
	o.SetDeletionTimestamp(nil)
	o.SetDeletionGracePeriodSeconds(nil)
	return w.finish(a.Registry.Create(c.Context(), w.op, w.updateManagedFields(o, nil)))
}

func (a *API) update(c *Call, res *resource.Resource) error {
	w, err := a.beginWrite(c, res)
	if err != nil {
		return err
	}
	body, err := c.Body()
	if err != nil {
		return err
	}
	first, err := w.read(body)
	if err != nil {
		return err
	}
	return w.store(res.CreateOnUpdate, func(old resource.Object) (o resource.Object, err error) {
		// An attempt uses its object up.
		o, first = first, nil
		if o == nil {
			if o, err = w.read(body); err != nil {
				return nil, err
			}
		}
		return w.updateManagedFields(o, old), nil
	})
}

// store makes an update, or a create if that is allowed and the user may make one.
func (w write) store(mayCreate bool, edit registry.Edit) error {
	if !mayCreate || w.Subresource != "" {
		return w.finish(w.api.Registry.Update(w.Context(), w.op, edit))
	}
	return w.finish(w.api.Registry.Upsert(w.Context(), w.op, func(old resource.Object) (resource.Object, error) {
		if old == nil {
			err := w.api.Authorize(&request.Info{
				User: w.User, Verb: "create", Group: w.Group, Version: w.Version, Resource: w.Resource, Namespace: w.Namespace, Name: w.Name,
			})
			if err != nil {
				return nil, err
			}
		}
		return edit(old)
	}))
}

// updateManagedFields records in managedFields who set which of an object's fields. As upstream allows, what our
// own parts create starts without them, and stays so until someone applies to it.
func (w write) updateManagedFields(o, old resource.Object) resource.Object {
	var live runtime.Object = old
	switch {
	case old == nil && w.User.In(identity.Parts):
		return o
	case old == nil:
		live = w.blank()
	case len(old.GetManagedFields()) == 0 && w.Subresource != "":
		o.SetManagedFields(nil)
		return o
	case len(old.GetManagedFields()) == 0 && len(o.GetManagedFields()) == 0:
		return o
	}
	manager, err := w.fieldManager()
	if err != nil {
		return o // ownership never stands in the way of a write that is not an apply
	}
	name := cmp.Or(w.Query.Get("fieldManager"), managerName(w.Agent))
	if w.Subresource == "status" && w.resource.Custom == nil && w.resource.View == nil && updateStatusOwners(manager, o, old, name) {
		return o
	}
	tracked, err := manager.Update(live, o, name)
	if err != nil {
		// The object does not fit its schema, which validation says better.
		o.SetManagedFields(live.(resource.Object).GetManagedFields())
		return o
	}
	return tracked.(resource.Object)
}
