package webhook

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/access/auth"
	"github.com/miniplane/miniplane/apiserver/internal/extension/backend"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// denial is a webhook's "no", as against a failure to get its answer.
type denial struct{ *apierrors.StatusError }

// call asks a webhook about a write, shown as the resource as, and applies its patch.
func (w *Webhooks) call(ctx context.Context, h *hook, a *registry.Admission, as *resource.Resource) (outcome, error) {
	request, err := newRequest(ctx, a, as)
	if err != nil {
		if _, absent := w.caller.Locate(h.target()); errors.Is(absent, backend.ErrSimulated) {
			return unchanged, absent // a simulated pod needs to be shown nothing
		}
		return unchanged, err
	}
	if holds, err := h.holds(ctx, request); !holds {
		return notMatched, err
	}
	review := &admissionv1.AdmissionReview{TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"}, Request: request}
	if !slices.Contains(h.AdmissionReviewVersions, "v1") {
		review.APIVersion += "beta1" // which has the same fields
	}
	answer, err := w.ask(ctx, h, review)
	if err == nil {
		err = h.checkAnswer(review, answer)
	}
	if err != nil {
		return unchanged, err
	}
	for _, warning := range answer.Response.Warnings {
		a.Caller.Warn(warning)
	}
	if !answer.Response.Allowed {
		return unchanged, h.denial(answer.Response.Result)
	}
	if patched, err := applyPatch(ctx, a, as, request.Object.Raw, answer.Response.Patch); !patched {
		return unchanged, err
	}
	return changed, nil
}

func (w *Webhooks) ask(ctx context.Context, h *hook, review *admissionv1.AdmissionReview) (*admissionv1.AdmissionReview, error) {
	target := h.target()
	if target.Service != (kube.Key{Namespace: metav1.NamespaceDefault, Name: controlapi.OwnService}) || target.Path != controlapi.PathVPA {
		return backend.Exchange(ctx, w.caller, target, time.Duration(*h.TimeoutSeconds)*time.Second, review, nil)
	}
	response, err := vpaWebhook{Registry: w.caller.Registry, Catalog: w.catalog}.Review(ctx, review.Request)
	return &admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: response}, err
}

func (h *hook) target() backend.Target {
	target := backend.Target{URL: ptr.Deref(h.ClientConfig.URL, ""), CABundle: h.ClientConfig.CABundle}
	if service := h.ClientConfig.Service; service != nil {
		target.Service = kube.Key{Namespace: service.Namespace, Name: service.Name}
		target.Port, target.Path = ptr.Deref(service.Port, backend.DefaultPort), ptr.Deref(service.Path, "")
	}
	return target
}

func newRequest(ctx context.Context, a *registry.Admission, as *resource.Resource) (*admissionv1.AdmissionRequest, error) {
	request := &admissionv1.AdmissionRequest{
		UID: uuid.NewUUID(), Name: a.Key.Name, Namespace: a.Key.Namespace, Operation: a.Operation, DryRun: &a.DryRun,
		Resource: metav1.GroupVersionResource(as.GVR()), RequestResource: ptr.To(metav1.GroupVersionResource(a.Resource.GVR())),
		SubResource: a.Subresource, RequestSubResource: a.Subresource,
		Options:  runtime.RawExtension{Object: a.Options},
		UserInfo: auth.UserInfo(a.Caller.User),
	}
	for into, o := range map[*runtime.RawExtension]resource.Object{&request.Object: a.Object, &request.OldObject: a.Old} {
		if o == nil {
			continue
		}
		shown, err := convert(ctx, o, a.Resource, as)
		if err == nil {
			into.Raw, err = json.Marshal(shown)
		}
		if err != nil {
			return nil, err
		}
		request.Kind = metav1.GroupVersionKind(shown.GetObjectKind().GroupVersionKind())
		request.RequestKind = ptr.To(metav1.GroupVersionKind(o.GetObjectKind().GroupVersionKind()))
	}
	return request, nil
}

// convert gives an object in another version. What is not of the resource's own kind, such as a
// Scale, is the same in all of them.
func convert(ctx context.Context, o resource.Object, from, to *resource.Resource) (resource.Object, error) {
	if from == to || o.GetObjectKind().GroupVersionKind() != from.GVK() {
		return o, nil
	}
	if from.Custom != nil {
		return from.Custom.Convert(o, to.GroupVersion())
	}
	return resource.Convert(ctx, o, from, to)
}

func (h *hook) checkAnswer(question, answer *admissionv1.AdmissionReview) error {
	response := answer.Response
	switch strict := question.APIVersion == admissionv1.SchemeGroupVersion.String(); {
	case response == nil:
		return errors.New("webhook response was absent")
	case !h.mutates && len(response.Patch) > 0:
		return errors.New("validating webhook may not return response.patch")
	case !strict:
	case answer.TypeMeta != question.TypeMeta:
		return fmt.Errorf("expected webhook response of %s, got %s", question.GroupVersionKind(), answer.GroupVersionKind())
	case response.UID != question.Request.UID:
		return fmt.Errorf("expected response.uid=%q, got %q", question.Request.UID, response.UID)
	case len(response.Patch) > 0 && ptr.Deref(response.PatchType, "") != admissionv1.PatchTypeJSONPatch:
		return errors.New("webhook returned response.patch without response.patchType JSONPatch")
	}
	return nil
}

func (h *hook) denial(result *metav1.Status) error {
	status := ptr.Deref(result, metav1.Status{})
	why := " without explanation"
	if given := cmp.Or(status.Message, string(status.Reason)); given != "" {
		why = ": " + given
	}
	status.Code, status.Status = max(status.Code, http.StatusBadRequest), metav1.StatusFailure
	status.Message = fmt.Sprintf("admission webhook %q denied the request%s", h.Name, why)
	return denial{&apierrors.StatusError{ErrStatus: status}}
}

// applyPatch puts the patched object, pruned and with its defaults, in place of the admitted one.
func applyPatch(ctx context.Context, a *registry.Admission, as *resource.Resource, shown, patch []byte) (bool, error) {
	if len(patch) == 0 {
		return false, nil
	}
	operations, err := jsonpatch.DecodePatch(patch)
	if err != nil {
		return false, fmt.Errorf("its patch is malformed: %w", err)
	} else if len(operations) == 0 {
		return false, nil
	} else if a.Object == nil {
		return false, errors.New("it patched an object that is being deleted")
	}
	options := jsonpatch.NewApplyOptions()
	options.AccumulatedCopySizeLimit = 3 << 20
	patched, err := operations.ApplyWithOptions(shown, options)
	if err != nil {
		return false, fmt.Errorf("its patch does not apply: %w", err)
	} else if jsonpatch.Equal(shown, patched) {
		return false, nil
	}

	kind := a.Object.GetObjectKind().GroupVersionKind()
	whole, o := kind == a.Resource.GVK(), as.New()
	if whole {
		kind = as.GVK()
	} else {
		o = reflect.New(reflect.TypeOf(a.Object).Elem()).Interface().(resource.Object)
	}
	if err = kjson.Unmarshal(patched, o); err == nil && whole && as.Custom != nil {
		_, err = as.Custom.Prune(o)
	}
	if err != nil {
		return false, fmt.Errorf("its patch does not give a %s: %w", kind.Kind, err)
	}
	o.GetObjectKind().SetGroupVersionKind(kind)
	if whole {
		as.Default(o)
	}
	if o, err = convert(ctx, o, as, a.Resource); err == nil {
		a.Object = o
	}
	return err == nil, err
}
