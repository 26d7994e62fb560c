package rest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/mergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kjson "sigs.k8s.io/json"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
)

const maxPatchOperations = 10000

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
		document, err := json.Marshal(old)
		if err != nil {
			return nil, err
		}
		patched, err := applyPatch(patchType, document, patch, old)
		if err != nil {
			return nil, err
		}
		o := w.blank()
		complaints, err := decodeJSON(patched, w.bodyKind(), o, w.resource.Custom)
		if err == nil {
			err = w.applyFieldValidation(append(repeatedFields(patch), complaints...))
		}
		if apierrors.IsBadRequest(err) {
			return nil, err
		} else if err != nil {
			return nil, apierrors.NewInvalid(schema.GroupKind{}, "", field.ErrorList{field.Invalid(field.NewPath("patch"), field.OmitValueType{}, err.Error())})
		}
		if err := w.complete(o); err != nil {
			return nil, err
		}
		return w.updateManagedFields(o, old), nil
	}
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
		if patched, err = jsonpatch.MergePatch(document, patch); err != nil {
			err = apierrors.NewBadRequest("error decoding patch: " + err.Error())
		}
	default:
		patched, err = strategicpatch.StrategicMergePatch(document, patch, prototype)
		if errors.Is(err, mergepatch.ErrNoListOfLists) || errors.Is(err, mergepatch.ErrPatchContentNotMatchRetainKeys) {
			err = failure(http.StatusUnprocessableEntity, metav1.StatusReasonInvalid, err.Error())
		} else if err != nil && !strings.Contains(err.Error(), "does not contain declared merge key") { // upstream's 500
			err = apierrors.NewBadRequest(err.Error())
		}
	}
	if err != nil {
		return nil, err
	}
	return patched, checkDepth(patched)
}

func applyJSONPatch(document, patch []byte) ([]byte, error) {
	var operations jsonpatch.Patch
	if err := json.Unmarshal(patch, &operations); err != nil {
		return nil, apierrors.NewBadRequest("error decoding patch: " + err.Error())
	}
	if len(operations) > maxPatchOperations {
		return nil, apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("The allowed maximum operations in a JSON patch is %d, got %d", maxPatchOperations, len(operations)))
	}
	options := jsonpatch.NewApplyOptions()
	options.AccumulatedCopySizeLimit = maxBodySize
	operations, err := jsonpatch.DecodePatch(patch)
	if err == nil {
		document, err = operations.ApplyWithOptions(document, options)
	}
	if err != nil {
		return nil, failure(http.StatusUnprocessableEntity, metav1.StatusReasonInvalid, "the JSON patch cannot be applied: "+err.Error())
	}
	return document, nil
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
	return w.store(w.resource.Custom == nil || !w.resource.Custom.Terminating, func(live resource.Object) (resource.Object, error) {
		applied := &unstructured.Unstructured{}
		if err := kjson.UnmarshalCaseSensitivePreserveInts(data, &applied.Object); err != nil {
			return nil, apierrors.NewBadRequest("error decoding YAML: " + err.Error())
		}
		if live == nil {
			live = w.blank()
		}
		merged, err := manager.Apply(live.DeepCopyObject(), applied, options.FieldManager, options.Force != nil && *options.Force)
		if err != nil {
			return nil, err
		}
		o := merged.(resource.Object)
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
