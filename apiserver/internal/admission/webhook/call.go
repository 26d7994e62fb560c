package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	admissioncel "k8s.io/apiserver/pkg/admission/plugin/cel"
	webhookerrors "k8s.io/apiserver/pkg/admission/plugin/webhook/errors"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/admission/match"
	"github.com/miniplane/miniplane/apiserver/internal/extension/backend"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// call is one question to one webhook, about a write in the form of the resource as.
type call struct {
	*hook
	request *match.Request
	as      *resource.Resource
	review  *admissionv1.AdmissionReview
}

func newCall(h *hook, request *match.Request, as *resource.Resource) (*call, error) {
	question := admissioncel.CreateAdmissionRequest(request, metav1.GroupVersionResource(as.GVR()), metav1.GroupVersionKind(request.KindIn(as)))
	question.UID = uuid.NewUUID()
	o, old, err := request.Objects(as)
	if err != nil {
		return nil, err
	}
	for into, shown := range map[*runtime.RawExtension]runtime.Object{&question.Object: o, &question.OldObject: old} {
		if shown == nil {
			continue
		}
		if into.Raw, err = json.Marshal(shown); err != nil {
			return nil, err
		}
	}
	kind := metav1.TypeMeta{APIVersion: admissionv1.GroupName + "/" + backend.ReviewVersion(h.AdmissionReviewVersions), Kind: "AdmissionReview"}
	return &call{hook: h, request: request, as: as, review: &admissionv1.AdmissionReview{TypeMeta: kind, Request: question}}, nil
}

// ask makes a call, and returns the webhook's patch or the error that refuses the write. The failure
// policy decides only where there is no answer that makes sense.
func (w *Webhooks) ask(ctx context.Context, c *call) (jsonpatch.Patch, error) {
	a := c.request.Write
	answer, err := w.send(ctx, c)
	if err != nil {
		return nil, w.failed(ctx, c, "failed to call webhook", err)
	}
	if err := c.check(answer); err != nil {
		return nil, w.failed(ctx, c, "received invalid webhook response", err)
	}
	response := answer.Response
	for _, key := range slices.Sorted(maps.Keys(response.AuditAnnotations)) {
		w.cluster.Audit(a, c.Name+"/"+key, response.AuditAnnotations[key])
	}
	for _, warning := range response.Warnings {
		a.Caller.Warn(warning)
	}
	if !response.Allowed {
		return nil, webhookerrors.ToStatusErr(c.Name, response.Result)
	}
	if !c.mutates || len(response.Patch) == 0 {
		return nil, nil
	}
	patch, err := jsonpatch.DecodePatch(response.Patch)
	if err != nil {
		return nil, w.failed(ctx, c, "received undecodable patch in webhook response", err)
	}
	if patchType := ptr.Deref(response.PatchType, ""); c.strict() && len(patch) > 0 && patchType != admissionv1.PatchTypeJSONPatch {
		return nil, w.failed(ctx, c, "received invalid webhook response", fmt.Errorf("unsupported patch type %q", patchType))
	}
	return patch, nil
}

// failed returns the error for a call that went wrong, or nil if the write goes on without the webhook.
func (w *Webhooks) failed(ctx context.Context, c *call, what string, cause error) error {
	switch {
	case errors.Is(cause, backend.ErrSimulated):
		warnOfSkip(c.hook, c.request.Write, cause)
		return nil
	case ptr.Deref(c.FailurePolicy, "") == registrationv1.Ignore:
		w.cluster.Log.Info("a webhook has failed, and is ignored", "webhook", c.Name, "error", cause)
		return ctx.Err()
	}
	return apierrors.NewInternalError(fmt.Errorf("failed calling webhook %q: %s: %w", c.Name, what, cause))
}

func (w *Webhooks) send(ctx context.Context, c *call) (*admissionv1.AdmissionReview, error) {
	target := c.target()
	if target.Service != (kube.Key{Namespace: metav1.NamespaceDefault, Name: controlapi.OwnService}) || target.Path != controlapi.PathVPA {
		return backend.Exchange(ctx, w.caller, target, time.Duration(*c.TimeoutSeconds)*time.Second, c.review, nil)
	}
	response, err := vpaWebhook{Registry: w.cluster.Registry, Catalog: w.cluster.Catalog}.Review(ctx, c.review.Request)
	return &admissionv1.AdmissionReview{TypeMeta: c.review.TypeMeta, Response: response}, err
}

// strict is false for v1beta1, which has the same fields as v1 and asks less of an answer.
func (c *call) strict() bool { return c.review.APIVersion == admissionv1.SchemeGroupVersion.String() }

func (c *call) check(answer *admissionv1.AdmissionReview) error {
	switch response := answer.Response; {
	case response == nil:
		return errors.New("webhook response was absent")
	case !c.strict():
	case response.UID != c.review.Request.UID:
		return fmt.Errorf("expected response.uid=%q, got %q", c.review.Request.UID, response.UID)
	case answer.TypeMeta != c.review.TypeMeta:
		return fmt.Errorf("expected webhook response of %s, got %s", c.review.GroupVersionKind(), answer.GroupVersionKind())
	case !c.mutates && len(response.Patch) > 0:
		return errors.New("validating webhook may not return response.patch")
	case !c.mutates && response.PatchType != nil:
		return errors.New("validating webhook may not return response.patchType")
	case len(response.Patch) > 0 && response.PatchType == nil:
		return errors.New("webhook returned response.patch but not response.patchType")
	case len(response.Patch) == 0 && response.PatchType != nil:
		return errors.New("webhook returned response.patchType but not response.patch")
	}
	return nil
}
