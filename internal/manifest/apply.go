package manifest

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Applier applies objects as `kubectl apply --server-side --force-conflicts` does.
type Applier struct {
	Client *kube.Client
	// Settle lets a definition take effect, when a kind is not served yet.
	Settle func(context.Context) error
}

// Apply applies objects in order. Those that name no namespace go to "default".
func (a Applier) Apply(ctx context.Context, objects []*unstructured.Unstructured) error {
	known := map[schema.GroupVersionKind]metav1.APIResource{}
	for _, o := range objects {
		if err := a.apply(ctx, o, known); err != nil {
			return fmt.Errorf("applying %s %s: %w", o.GetKind(), cmp.Or(o.GetName(), o.GetGenerateName()), err)
		}
	}
	return nil
}

func (a Applier) apply(ctx context.Context, o *unstructured.Unstructured, known map[schema.GroupVersionKind]metav1.APIResource) (err error) {
	kind := o.GroupVersionKind()
	resource, ok := known[kind]
	if !ok {
		if resource, err = a.resource(ctx, kind); err != nil {
			return err
		}
		known[kind] = resource
	}
	key := kube.Key{Name: o.GetName()}
	if resource.Namespaced {
		key.Namespace = cmp.Or(o.GetNamespace(), metav1.NamespaceDefault)
	}
	request := kube.Request{
		Method: http.MethodPost, Path: kube.Path(kind.GroupVersion().WithResource(resource.Name), key), ContentType: runtime.ContentTypeJSON,
		Query: url.Values{"fieldManager": {"miniplane"}, "fieldValidation": {metav1.FieldValidationStrict}},
	}
	if key.Name != "" {
		request.Method, request.ContentType = http.MethodPatch, string(types.ApplyYAMLPatchType)
		request.Query.Set("force", "true")
	}
	if request.Body, err = o.MarshalJSON(); err != nil {
		return err
	}
	return a.Client.Do(ctx, request, nil)
}

func (a Applier) resource(ctx context.Context, kind schema.GroupVersionKind) (metav1.APIResource, error) {
	path := strings.TrimSuffix(kube.Path(kind.GroupVersion().WithResource(""), kube.Key{}), "/")
	for settled := false; ; settled = true {
		list, err := kube.JSON[metav1.APIResourceList](ctx, a.Client, kube.Request{Path: path})
		if kube.IgnoreNotFound(err) != nil {
			return metav1.APIResource{}, err
		}
		for _, resource := range list.APIResources {
			if resource.Kind == kind.Kind && !strings.Contains(resource.Name, "/") {
				return resource, nil
			}
		}
		if settled {
			return metav1.APIResource{}, fmt.Errorf("the cluster has no kind %s in %s: check the spelling, or install its CRD first", kind.Kind, kind.GroupVersion())
		}
		if err := a.Settle(ctx); err != nil {
			return metav1.APIResource{}, err
		}
	}
}
