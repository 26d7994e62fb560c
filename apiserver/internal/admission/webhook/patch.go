package webhook

import (
	"cmp"
	"fmt"
	"reflect"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/managedfields"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/internal/runtime/panics"
)

// apply puts the patched object in place of the admitted one, and reports whether it differs. A patch
// that does not apply refuses the write, whatever the failure policy.
func (c *call) apply(patch jsonpatch.Patch) (changed bool, err error) {
	a, shown := c.request.Write, c.review.Request.Object.Raw
	if len(patch) == 0 {
		return false, nil
	} else if shown == nil {
		return false, apierrors.NewInternalError(fmt.Errorf("admission webhook %q attempted to modify the object, which is not supported for this operation", c.Name))
	}
	var o runtime.Object
	err = panics.Catch(func() error { // the library panics at some nulls
		patched, err := patch.Apply(shown)
		if err == nil {
			o, err = c.decode(patched)
		}
		return err
	})
	if err != nil {
		return false, apierrors.NewInternalError(err)
	}
	if a.Connection != nil {
		changed, a.Connection = !resource.SemanticEqual(a.Connection, o), o
		return changed, nil
	}
	object := o.(resource.Object)
	if namespace := a.Key.Namespace; namespace != "" && cmp.Or(object.GetNamespace(), namespace) != namespace {
		return false, apierrors.NewBadRequest("the namespace of the provided object does not match the namespace sent on the request")
	}
	object.SetNamespace(a.Key.Namespace)
	if err := managedfields.ValidateManagedFields(object.GetManagedFields()); err != nil {
		object.SetManagedFields(a.Object.GetManagedFields())
		a.Caller.Warn(".metadata.managedFields was in an invalid state after admission; this could be caused by an outdated " +
			"mutating admission controller; please fix your requests: " + err.Error())
	}
	changed, a.Object = !resource.SemanticEqual(a.Object, object), object
	return changed, nil
}

// decode returns a patched object in the request's version, pruned and with its defaults.
func (c *call) decode(patched []byte) (runtime.Object, error) {
	if !c.request.Whole() {
		o := reflect.New(reflect.TypeOf(c.request.GetObject()).Elem()).Interface().(runtime.Object)
		err := kjson.Unmarshal(patched, o)
		o.GetObjectKind().SetGroupVersionKind(c.request.GetKind())
		return o, err
	}
	o := c.as.New()
	err := kjson.Unmarshal(patched, o)
	if err == nil && c.as.Custom != nil {
		_, err = c.as.Custom.Prune(o)
	}
	if err != nil {
		return nil, err
	}
	o.GetObjectKind().SetGroupVersionKind(c.as.GVK())
	c.as.Default(o)
	return c.request.Convert(o, c.as, c.request.Write.Resource)
}
