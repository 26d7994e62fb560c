package play

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/manifest"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/sim/internal/scenario"
)

// An actor performs steps. It lets the cluster settle after each write, so that no two race.
type actor struct {
	client    *kube.Client
	discovery discovery.DiscoveryInterface
	settle    func(context.Context) error
}

func newActor(config *rest.Config, settle func(context.Context) error) (a *actor, err error) {
	config.UserAgent, a = "scenario", &actor{settle: settle}
	if a.client, err = kube.NewClient(config); err == nil {
		a.discovery, err = discovery.NewDiscoveryClientForConfig(config)
	}
	return a, err
}

// perform returns what it has done, in a few words.
func (a *actor) perform(ctx context.Context, step *scenario.Step) (string, error) {
	switch {
	case step.Patch != nil:
		return "patch " + step.Patch.Object, a.patch(ctx, step.Patch)
	case step.Delete != nil:
		options := &metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
		if step.Delete.Force {
			options.GracePeriodSeconds = new(int64(0))
		}
		return "delete " + step.Delete.Object, a.send(ctx, step.Delete.Object, step.Delete.Namespace, kube.Request{Method: http.MethodDelete, Object: options})
	case step.Fail != nil:
		names, err := a.setFault(ctx, &step.Fail.Nodes, miniplanev1.NodeFault(step.Fail.As))
		return step.Fail.As + ": " + names, err
	case step.Recover != nil:
		names, err := a.setFault(ctx, step.Recover, "")
		return "recover " + names, err
	}
	var names []string
	for i, o := range step.Objects {
		names = append(names, strings.ToLower(o.GetKind())+"/"+o.GetName())
		if err := cmp.Or(manifest.Applier{Client: a.client, Settle: a.settle}.Apply(ctx, step.Objects[i:i+1]), a.settle(ctx)); err != nil {
			return "", err
		}
	}
	return "apply " + strings.Join(names, ", "), nil
}

func (a *actor) patch(ctx context.Context, p *scenario.Patch) (err error) {
	for _, kind := range []types.PatchType{types.StrategicMergePatchType, types.MergePatchType} {
		err = a.send(ctx, p.Object, p.Namespace, kube.Request{
			Method: http.MethodPatch, Body: p.JSON, ContentType: string(kind), Query: url.Values{"fieldValidation": {metav1.FieldValidationStrict}},
		})
		if !apierrors.IsUnsupportedMediaType(err) {
			break
		}
	}
	return err
}

// send aims a request at KIND/NAME.
func (a *actor) send(ctx context.Context, object, namespace string, request kube.Request) error {
	groups, err := restmapper.GetAPIGroupResources(a.discovery)
	if err != nil {
		return err
	}
	mapper := restmapper.NewShortcutExpander(restmapper.NewDiscoveryRESTMapper(groups), a.discovery, nil)
	word, name, _ := strings.Cut(object, "/")
	kind, err := mapper.KindFor(schema.ParseGroupResource(strings.ToLower(word)).WithVersion(""))
	if err != nil {
		return fmt.Errorf("the cluster has no kind %q", word)
	}
	mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return err
	}
	key := kube.Key{Name: name}
	if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
		key.Namespace = cmp.Or(namespace, metav1.NamespaceDefault)
	}
	request.Path = kube.Path(mapping.Resource, key)
	return cmp.Or(a.client.Do(ctx, request, nil), a.settle(ctx))
}

// setFault gives nodes a fault or, with "", ends theirs. It returns their names.
func (a *actor) setFault(ctx context.Context, which *scenario.Nodes, fault miniplanev1.NodeFault) (string, error) {
	nodes, names := kube.For(a.client, kube.Nodes), []string{which.Node}
	switch {
	case which.NodeOf != "":
		pod, err := kube.For(a.client, kube.Pods).Get(ctx, kube.Key{Namespace: cmp.Or(which.Namespace, corev1.NamespaceDefault), Name: which.NodeOf})
		if err != nil {
			return "", err
		}
		names[0] = pod.Spec.NodeName
		if names[0] == "" {
			return "", fmt.Errorf("pod %s has no node", pod.Name)
		}
	case which.Selector.Selector != nil:
		picked, err := nodes.List(ctx, "", metav1.ListOptions{LabelSelector: which.Selector.String()})
		if err != nil || len(picked) == 0 {
			return "", cmp.Or(err, fmt.Errorf("no node matches %s", which.Selector))
		}
		names = nil
		for _, node := range picked {
			names = append(names, node.Name)
		}
	}
	for _, name := range names {
		if _, err := nodes.Patch(ctx, kube.Key{Name: name}, types.MergePatchType, behaviour.FaultPatch(fault)); err != nil {
			return "", err
		}
		if err := a.settle(ctx); err != nil {
			return "", err
		}
	}
	return strings.Join(names, ", "), nil
}
