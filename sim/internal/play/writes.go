package play

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/restmapper"

	"github.com/miniplane/miniplane/internal/manifest"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/sim/internal/scenario"
)

func (a *actor) apply(ctx context.Context, objects []*unstructured.Unstructured) (string, error) {
	var names []string
	for i, o := range objects {
		names = append(names, strings.ToLower(o.GetKind())+"/"+o.GetName())
		if err := cmp.Or(manifest.Applier{Client: a.cluster.Client, Settle: a.settle}.Apply(ctx, objects[i:i+1]), a.settle(ctx)); err != nil {
			return "", err
		}
	}
	return "apply " + strings.Join(names, ", "), nil
}

var strict = url.Values{"fieldValidation": {metav1.FieldValidationStrict}}

func (a *actor) patch(ctx context.Context, p *scenario.Patch) (err error) {
	for _, kind := range []types.PatchType{types.StrategicMergePatchType, types.MergePatchType} {
		err = a.send(ctx, p.Object, p.Namespace, kube.Request{
			Method: http.MethodPatch, Body: p.JSON, ContentType: string(kind), Query: strict,
		})
		if !apierrors.IsUnsupportedMediaType(err) {
			break
		}
	}
	return err
}

func (a *actor) delete(ctx context.Context, target *scenario.Target) error {
	options := &metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	if target.Force {
		options.GracePeriodSeconds = new(int64(0))
	}
	return a.send(ctx, target.Object, target.Namespace, kube.Request{Method: http.MethodDelete, Object: options})
}

func (a *actor) change(ctx context.Context, change *scenario.Change) error {
	path, err := a.pathOf(change.Object, change.Namespace)
	if err != nil {
		return err
	}
	o, err := kube.JSON[unstructured.Unstructured](ctx, a.cluster.Client, kube.Request{Path: path})
	if err != nil {
		return fmt.Errorf("no step applies %s, and the cluster does not start with it: %w", change.Object, err)
	}
	if err := change.Make(&o); err != nil {
		return err
	}
	body, err := o.MarshalJSON()
	if err != nil {
		return err
	}
	before, _ := a.cluster.Groups.Named(o.GetName())
	known := a.cluster.Nodes.Len()
	err = a.send(ctx, change.Object, change.Namespace, kube.Request{Method: http.MethodPut, Body: body, ContentType: "application/json", Query: strict})
	if after, _ := a.cluster.Groups.Named(o.GetName()); before != nil && after != nil && a.cluster.Nodes.Len() <= known &&
		!equality.Semantic.DeepEqual(before.Spec.Template, after.Spec.Template) {
		a.untried.Store(after.Name, true)
	}
	return err
}

// send aims a request at KIND/NAME.
func (a *actor) send(ctx context.Context, object, namespace string, request kube.Request) (err error) {
	if request.Path, err = a.pathOf(object, namespace); err != nil {
		return err
	}
	return cmp.Or(a.cluster.Client.Do(ctx, request, nil), a.settle(ctx))
}

func (a *actor) patchNode(ctx context.Context, name string, patch []byte) error {
	_, err := kube.For(a.cluster.Client, kube.Nodes).Patch(ctx, kube.Key{Name: name}, types.MergePatchType, patch)
	return cmp.Or(err, a.settle(ctx))
}

// pathOf returns the path of KIND/NAME.
func (a *actor) pathOf(object, namespace string) (string, error) {
	groups, err := restmapper.GetAPIGroupResources(a.discovery)
	if err != nil {
		return "", err
	}
	mapper := restmapper.NewShortcutExpander(restmapper.NewDiscoveryRESTMapper(groups), a.discovery, nil)
	word, name, _ := strings.Cut(object, "/")
	kind, err := mapper.KindFor(schema.ParseGroupResource(strings.ToLower(word)).WithVersion(""))
	if err != nil {
		return "", fmt.Errorf("the cluster has no kind %q", word)
	}
	mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return "", err
	}
	key := kube.Key{Name: name}
	if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
		key.Namespace = cmp.Or(namespace, metav1.NamespaceDefault)
	}
	return kube.Path(mapping.Resource, key), nil
}
