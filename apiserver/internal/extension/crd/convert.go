package crd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/extension/backend"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

const conversionTimeout = 30 * time.Second

// converter moves objects between the versions of one definition.
type converter struct {
	crd    *definition
	caller *backend.Caller
	shapes map[string]func() *versionSchema
	stored *resource.Resource
	// webhook is nil where the versions differ only in name.
	webhook *backend.Target
	// skips says that the webhook has no real address. It holds for the converter's life, so that
	// what was read without the webhook is never written, or served again, as if read with it.
	skips bool
}

// read gives a stored object in a version, as today's schemas have it.
func (c *converter) read(ctx context.Context, o object, version string) (object, error) {
	if shape := c.shapes[o.GroupVersionKind().Version]; shape != nil {
		pruning.Prune(o.Object, shape().structure, true)
		shape().dropNulls(o)
		shape().fill(o)
	}
	return c.convert(ctx, o, version)
}

// translate converts for a webhook or a field's owner, who know an object in another version. As upstream's
// it prunes nothing, so an apply fails while an owner's version lacks a field that the object has.
func (c *converter) translate(o object, to schema.GroupVersion) (object, error) {
	switch {
	case c.shapes[to.Version] == nil || to.Group != c.crd.Spec.Group:
		return nil, fmt.Errorf("request to convert CR to an invalid group/version: %s", to)
	case c.skips:
		return c.convertWhole(context.Background(), o, to.Version)
	}
	return c.convertUnpruned(context.Background(), o, to.Version)
}

// convert may change and return the object that it is given.
func (c *converter) convert(ctx context.Context, o object, version string) (object, error) {
	if o.GetAPIVersion() == c.crd.Spec.Group+"/"+version {
		return o, nil
	}
	o, err := c.convertUnpruned(ctx, o, version)
	if err != nil {
		return nil, err
	}
	if c.skips {
		c.prune(o, version)
	} else {
		pruning.Prune(o.Object, c.shapes[version]().structure, true)
	}
	return o, nil
}

func (c *converter) convertUnpruned(ctx context.Context, o object, version string) (object, error) {
	apiVersion := c.crd.Spec.Group + "/" + version
	if o.GetAPIVersion() == apiVersion {
		return o, nil
	}
	from := o.GroupVersionKind()
	var err error
	if c.webhook != nil && !c.skips {
		o, err = c.ask(ctx, *c.webhook, o, apiVersion)
	} else if err = c.whySkipped(); err == nil || errors.Is(err, backend.ErrSimulated) {
		o.SetAPIVersion(apiVersion)
		err = nil
	}
	if err != nil {
		return nil, fmt.Errorf("conversion webhook for %s failed: %w", from, err)
	}
	return o, nil
}

// whySkipped says why the webhook is not called, if it is not.
func (c *converter) whySkipped() error {
	if !c.skips {
		return nil
	}
	_, err := c.caller.Locate(*c.webhook)
	return err
}

// webhookOf returns a definition's conversion webhook, or nil if it has none.
func webhookOf(crd *definition) *backend.Target {
	conversion := crd.Spec.Conversion
	if conversion == nil || conversion.Strategy != apiextensionsv1.WebhookConverter {
		return nil
	}
	config := conversion.Webhook.ClientConfig
	target := &backend.Target{URL: ptr.Deref(config.URL, ""), CABundle: config.CABundle}
	if service := config.Service; service != nil {
		target.Service = kube.Key{Namespace: service.Namespace, Name: service.Name}
		target.Port, target.Path = ptr.Deref(service.Port, backend.DefaultPort), ptr.Deref(service.Path, "")
	}
	return target
}

func (c *converter) ask(ctx context.Context, target backend.Target, o object, apiVersion string) (object, error) {
	version := backend.ReviewVersion(c.crd.Spec.Conversion.Webhook.ConversionReviewVersions)
	review := &apiextensionsv1.ConversionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: apiextensionsv1.GroupName + "/" + version, Kind: "ConversionReview"},
		Request:  &apiextensionsv1.ConversionRequest{UID: uuid.NewUUID(), DesiredAPIVersion: apiVersion, Objects: []runtime.RawExtension{{Object: o}}},
	}
	answer, err := backend.Exchange(ctx, c.caller, target, conversionTimeout, review, nil)
	if err != nil {
		return nil, err
	}
	return converted(review.Request, answer.Response, o)
}

// converted checks a webhook's answer. Of the metadata it may change only labels and annotations.
func converted(request *apiextensionsv1.ConversionRequest, response *apiextensionsv1.ConversionResponse, original object) (object, error) {
	switch {
	case response == nil || response.UID != request.UID:
		return nil, errors.New("its response is absent, or does not repeat the request's uid")
	case response.Result.Status != metav1.StatusSuccess:
		return nil, errors.New(cmp.Or(response.Result.Message, fmt.Sprintf("response.result.status was '%s', not 'Success'", response.Result.Status)))
	case len(response.ConvertedObjects) != 1:
		return nil, fmt.Errorf("it returned %d objects for one", len(response.ConvertedObjects))
	}
	o := &unstructured.Unstructured{}
	if err := o.UnmarshalJSON(response.ConvertedObjects[0].Raw); err != nil {
		return nil, err
	}
	if o.GetAPIVersion() != request.DesiredAPIVersion || o.GetKind() != original.GetKind() || kube.KeyOf(o) != kube.KeyOf(original) {
		return nil, fmt.Errorf("it returned %s %s %s, not the same object in %s", o.GetAPIVersion(), o.GetKind(), kube.KeyOf(o), request.DesiredAPIVersion)
	}
	labels, annotations := o.GetLabels(), o.GetAnnotations()
	path := field.NewPath("metadata")
	errs := append(metavalidation.ValidateLabels(labels, path.Child("labels")), apivalidation.ValidateAnnotations(annotations, path.Child("annotations"))...)
	if len(errs) > 0 {
		return nil, fmt.Errorf("it returned invalid metadata: %w", errs.ToAggregate())
	}
	o.Object["metadata"] = original.Object["metadata"]
	o.SetLabels(labels)
	o.SetAnnotations(annotations)
	return o, nil
}
