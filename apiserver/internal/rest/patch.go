package rest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/mergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kjson "sigs.k8s.io/json"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/later"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/panics"
)

const maxPatchOperations = 10000

// A short patch can double a document again and again. The library has only this one limit for a
// whole process, which so holds for the patches of webhooks too.
func init() { jsonpatch.AccumulatedCopySizeLimit = maxBodySize }

func (a *API) patch(c *Call, res *resource.Resource) error {
	w, err := a.beginWrite(c, res)
	if err != nil {
		return err
	}
	accepted := []string{string(types.JSONPatchType), string(types.MergePatchType), string(types.ApplyYAMLPatchType)}
	if res.Custom == nil {
		accepted = append(accepted, string(types.StrategicMergePatchType))
	}
	if !slices.Contains(accepted, c.mediaType()) {
		return unsupportedMedia(accepted...)
	}
	patchType := types.PatchType(c.mediaType())
	options := &metav1.PatchOptions{}
	if err := metav1.Convert_url_Values_To_v1_PatchOptions(&c.Query, options, nil); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	if err := invalidOptions("PatchOptions", metavalidation.ValidatePatchOptions(options, patchType)); err != nil {
		return err
	}
	body, err := c.Body()
	if err != nil {
		return err
	}
	if patchType == types.ApplyYAMLPatchType {
		return w.apply(body, options)
	}
	body = bytes.TrimPrefix(body, byteOrderMark)
	if checkDepth(body) != nil {
		return checkDepth(body)
	}
	return w.store(false, w.patchEdit(patchType, body))
}

func (w write) patchEdit(patchType types.PatchType, patch []byte) registry.Edit {
	return func(old resource.Object) (resource.Object, error) {
		complaints, err := w.checkPatch(patchType, patch)
		if err != nil {
			return nil, err
		}
		document, err := json.Marshal(old)
		if err != nil {
			return nil, err
		}
		patched, err := applyPatch(patchType, document, patch, old)
		if err != nil {
			return nil, err
		}
		o := w.blank()
		more, err := decodeJSON(patched, w.bodyKind(), o, w.resource.Custom)
		if err == nil {
			err = w.applyFieldValidation(append(complaints, more...))
		}
		if err != nil {
			return nil, w.invalidPatch(patchType, patch, patched, err)
		}
		if err := w.complete(o); err != nil {
			return nil, err
		}
		return w.updateManagedFields(o, old), nil
	}
}

// jsonPatchOp has the keys that a step of a JSON patch may have. Errors show its name.
type jsonPatchOp struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	From  string `json:"from"`
	Value any    `json:"value"`
}

// checkPatch refuses a patch of the wrong shape, and returns its unknown and repeated keys as complaints.
func (w write) checkPatch(patchType types.PatchType, patch []byte) (complaints []string, err error) {
	var strict []error
	var prefix string
	switch {
	case patchType == types.StrategicMergePatchType:
		if strict, err = kjson.UnmarshalStrict(patch, &map[string]any{}); err != nil {
			return nil, apierrors.NewBadRequest(err.Error())
		}
	case w.Query.Get("fieldValidation") == metav1.FieldValidationIgnore:
	case patchType == types.JSONPatchType:
		prefix = "json patch "
		strict, err = kjson.UnmarshalStrict(patch, &[]jsonPatchOp{})
	default:
		strict, err = kjson.UnmarshalStrict(patch, &map[string]any{})
	}
	if err != nil {
		return nil, apierrors.NewBadRequest("error decoding patch: " + err.Error())
	}
	for _, complaint := range strict {
		complaints = append(complaints, prefix+complaint.Error())
	}
	return complaints, nil
}

// invalidPatch is the error for a patch that applies, but does not give an object of the kind.
func (w write) invalidPatch(patchType types.PatchType, patch, patched []byte, cause error) error {
	shown := string(patched)
	if patchType == types.StrategicMergePatchType {
		// Upstream merges maps, and so has other words for a value of the wrong type.
		var changes, result map[string]any
		_ = kjson.UnmarshalCaseSensitivePreserveInts(patch, &changes) // both have been read before
		_ = kjson.UnmarshalCaseSensitivePreserveInts(patched, &result)
		shown = fmt.Sprintf("%+v", changes)
		cause = cmp.Or(runtime.DefaultUnstructuredConverter.FromUnstructured(result, w.blank()), cause)
	}
	return apierrors.NewInvalid(schema.GroupKind{}, "", field.ErrorList{field.Invalid(field.NewPath("patch"), shown, cause.Error())})
}

// repeatedFields returns a complaint for each key that a JSON document has twice.
func repeatedFields(document []byte) (complaints []string) {
	var tree any
	repeats, _ := kjson.UnmarshalStrict(document, &tree, kjson.DisallowDuplicateFields) // others say what is malformed
	for _, repeat := range repeats {
		complaints = append(complaints, repeat.Error())
	}
	return complaints
}

// applyPatch patches a JSON document. prototype tells a strategic merge how its lists merge.
func applyPatch(patchType types.PatchType, document, patch []byte, prototype resource.Object) (patched []byte, err error) {
	switch patchType {
	case types.JSONPatchType:
		patched, err = applyJSONPatch(document, patch)
	case types.MergePatchType:
		if patched, err = jsonpatch.MergePatch(document, patch); errors.Is(err, jsonpatch.ErrBadJSONPatch) {
			err = apierrors.NewBadRequest(err.Error())
		}
	default:
		patched, err = strategicpatch.StrategicMergePatch(document, patch, prototype)
		err = strategicFailure(err)
	}
	if err != nil {
		return nil, err
	}
	return patched, checkDepth(patched)
}

// strategicFailure gives some of a strategic merge's errors a status. The rest are upstream's 500.
func strategicFailure(err error) error {
	among := func(known ...error) bool { return slices.Contains(known, err) }
	switch {
	case among(mergepatch.ErrBadJSONDoc, mergepatch.ErrBadPatchFormatForPrimitiveList, mergepatch.ErrBadPatchFormatForRetainKeys,
		mergepatch.ErrBadPatchFormatForSetElementOrderList, mergepatch.ErrUnsupportedStrategicMergePatchFormat):
		return apierrors.NewBadRequest(err.Error())
	case among(mergepatch.ErrNoListOfLists, mergepatch.ErrPatchContentNotMatchRetainKeys):
		return unprocessable(err)
	}
	return err
}

func applyJSONPatch(document, patch []byte) ([]byte, error) {
	operations, err := jsonpatch.DecodePatch(patch)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	if len(operations) > maxPatchOperations {
		return nil, apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("The allowed maximum operations in a JSON patch is %d, got %d", maxPatchOperations, len(operations)))
	}
	err = panics.Catch(func() (err error) { // the library panics at some nulls
		document, err = operations.Apply(document)
		return err
	})
	if err != nil {
		return nil, unprocessable(err)
	}
	return document, nil
}

// unprocessable is the error for a patch that does not apply. As upstream's, it does not say why.
func unprocessable(cause error) error {
	return apierrors.NewGenericServerResponse(http.StatusUnprocessableEntity, "", schema.GroupResource{}, "", cause.Error(), 0, false)
}

// apply is server-side apply.
func (w write) apply(body []byte, options *metav1.PatchOptions) error {
	data, complaints, err := yamlToJSON(body)
	if err != nil {
		return err
	}
	if err := w.applyFieldValidation(append(complaints, repeatedFields(data)...)); err != nil {
		return apierrors.NewBadRequest("error strict decoding YAML: " + err.Error())
	}
	manager, err := w.fieldManager()
	if err != nil {
		return err
	}
	return w.store(true, func(live resource.Object) (resource.Object, error) {
		applied := &unstructured.Unstructured{}
		if err := kjson.UnmarshalCaseSensitivePreserveInts(data, &applied.Object); err != nil {
			return nil, apierrors.NewBadRequest("error decoding YAML: " + err.Error())
		}
		if live == nil {
			live = w.blank()
		}
		merged, err := manager.Apply(live.DeepCopyObject(), applied, options.FieldManager, options.Force != nil && *options.Force)
		if err != nil {
			return nil, namingField(err, w.bodyKind(), data, live)
		}
		o := merged.(resource.Object)
		if unknown := later.Drop(o); unknown != nil {
			return nil, fmt.Errorf("failed to create typed patch object (%s/%s; %s): .%s: field not declared in schema", applied.GetNamespace(), applied.GetName(), w.bodyKind(), unknown[0])
		}
		if o.GetName() == "" {
			o.SetName(w.Name)
		}
		if w.resource.Custom != nil && !w.scaling() {
			if _, err := w.resource.Custom.Prune(o); err != nil {
				return nil, undecodable(w.bodyKind(), err)
			}
		}
		return o, w.complete(o)
	})
}
