package profiles

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// create makes a container's objects. It returns why the apiserver refused some, or an error if it should be asked again.
func (p *Profiles) create(ctx context.Context, pod *corev1.Pod, container string) (refusals []string, err error) {
	var client *kube.Client
	if err = p.checkAccess(ctx, pod, container); err == nil {
		client, err = p.clientOf(ctx, pod)
	}
	if err != nil {
		if passing(err) {
			return nil, err
		}
		return []string{fmt.Sprintf("Container %s can create nothing for its PodProfiles: %v", container, err)}, nil
	}
	// Where two profiles name one object, that of the last is made, and the other finds it there.
	for _, profile := range slices.Backward(p.creating(pod, container)) {
		for _, item := range profile.Spec.Creates {
			o, err := behaviour.Created(item, pod, containerOf(pod, container))
			if err == nil {
				err = submit(ctx, client, o, pod.Namespace)
			}
			switch {
			case err == nil:
				p.r.Normal(runner.Reference(kube.Pods, pod), behaviour.ReasonCreated, fmt.Sprintf("Created %s %s for PodProfile %s", o.GetKind(), o.GetName(), profile.Name))
			case apierrors.IsAlreadyExists(err):
			case passing(err):
				return nil, err
			default:
				refusals = append(refusals, fmt.Sprintf("PodProfile %s: %v", profile.Name, err))
			}
		}
	}
	return refusals, nil
}

// errNoAnswer marks a request that got no status.
var errNoAnswer = errors.New("the apiserver did not answer")

func asked(err error) error {
	var status apierrors.APIStatus
	if err != nil && !errors.As(err, &status) {
		return fmt.Errorf("%w: %w", errNoAnswer, err)
	}
	return err
}

// passing reports whether an error says nothing about the request. A 500 does: a failed webhook gives one.
func passing(err error) bool {
	return errors.Is(err, errNoAnswer) || apierrors.IsTooManyRequests(err) || apierrors.IsTimeout(err)
}

// clientOf returns a client that has a token of the pod, and none of the kubelet's credentials.
func (p *Profiles) clientOf(ctx context.Context, pod *corev1.Pod) (*kube.Client, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: kube.Pods.Name, Name: pod.Name, UID: pod.UID},
	}}
	account := kube.Key{Namespace: pod.Namespace, Name: cmp.Or(pod.Spec.ServiceAccountName, "default")}
	var granted authenticationv1.TokenRequest
	if err := p.r.Client.Do(ctx, kube.Request{Method: http.MethodPost, Path: kube.ServiceAccounts.Path(account, "token"), Object: request}, &granted); err != nil {
		return nil, asked(err)
	}
	config := kube.WithToken(p.r.Config, granted.Status.Token)
	config.UserAgent = "podprofile"
	return kube.NewClient(config)
}

func submit(ctx context.Context, client *kube.Client, o *unstructured.Unstructured, namespace string) error {
	kind := o.GroupVersionKind()
	served, err := kube.JSON[metav1.APIResourceList](ctx, client, kube.Request{Path: strings.TrimSuffix(kube.Path(kind.GroupVersion().WithResource(""), kube.Key{}), "/")})
	if kube.IgnoreNotFound(err) != nil {
		return asked(err)
	}
	at := slices.IndexFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Kind == kind.Kind && !strings.Contains(r.Name, "/") })
	if at < 0 {
		return fmt.Errorf("the cluster has no kind %s in %s", kind.Kind, kind.GroupVersion())
	}
	var key kube.Key
	if served.APIResources[at].Namespaced {
		key.Namespace = cmp.Or(o.GetNamespace(), namespace)
	}
	body, err := o.MarshalJSON()
	if err != nil {
		return err
	}
	return asked(client.Do(ctx, kube.Request{
		Method: http.MethodPost, Path: kube.Path(kind.GroupVersion().WithResource(served.APIResources[at].Name), key),
		Query: url.Values{"fieldValidation": {metav1.FieldValidationStrict}}, Body: body, ContentType: runtime.ContentTypeJSON,
	}, nil))
}
