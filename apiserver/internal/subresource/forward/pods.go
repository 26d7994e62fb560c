package forward

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Endpoints returns the subresources that lead to a kubelet.
func (k *Kubelets) Endpoints() []rest.Endpoint {
	endpoint := func(of *resource.Resource, subresource, body string, verbs []string, handle rest.Handler) rest.Endpoint {
		names := of.Names
		names.Verbs = verbs
		return rest.Endpoint{Names: names, Subresource: subresource, Body: corev1.SchemeGroupVersion.WithKind(body), Handle: handle}
	}
	connect, every := []string{"create", "get"}, []string{"create", "delete", "get", "patch", "update"}
	return []rest.Endpoint{
		endpoint(kinds.Pods, "log", "Pod", []string{"get"}, k.logs),
		endpoint(kinds.Pods, "exec", "PodExecOptions", connect, k.stream(kubeletapi.PathExec)),
		endpoint(kinds.Pods, "attach", "PodAttachOptions", connect, k.stream(kubeletapi.PathAttach)),
		endpoint(kinds.Pods, "portforward", "PodPortForwardOptions", connect, k.portForward),
		endpoint(kinds.Pods, "proxy", "PodProxyOptions", every, k.proxyPod),
		endpoint(kinds.Services, "proxy", "ServiceProxyOptions", every, k.proxyService),
		endpoint(kinds.Nodes, "proxy", "NodeProxyOptions", every, func(*rest.Call) error {
			return apierrors.NewBadRequest("proxy is refused: the address of a Node is simulated, and nobody listens at it")
		}),
	}
}

func (k *Kubelets) logs(c *rest.Call) error {
	if err := checkLogOptions(c.Name, c.Query); err != nil {
		return err
	}
	pod, container, err := k.container(c)
	if err != nil {
		return err
	}
	if pod.Spec.NodeName == "" {
		c.W.WriteHeader(http.StatusNoContent)
		return nil
	}
	return k.relay(c, pod, podPath(kubeletapi.PathLogs, pod)+"/"+container)
}

// stream returns the handler of an exec or an attach.
func (k *Kubelets) stream(path string) rest.Handler {
	return func(c *rest.Call) error {
		pod, container, err := k.container(c)
		if err != nil {
			return err
		}
		if pod.Spec.NodeName == "" {
			return noHost(pod)
		}
		return k.relay(c, pod, podPath(path, pod)+"/"+container)
	}
}

func (k *Kubelets) portForward(c *rest.Call) error {
	pod, err := registry.Find[*corev1.Pod](c.Context(), k.registry, kinds.Pods, c.Key())
	if err != nil {
		return err
	}
	if pod.Spec.NodeName == "" {
		return noHost(pod)
	}
	if node, ok := registry.Cached[*corev1.Node](k.registry, kinds.Nodes, kube.Key{Name: pod.Spec.NodeName}); ok && behaviour.Silent(node) {
		return unreachable(node.Name, fmt.Errorf("its fault is %q", behaviour.Fault(node)))
	}
	return k.relay(c, pod, podPath(kubeletapi.PathPortForward, pod))
}

func noHost(pod *corev1.Pod) error {
	return apierrors.NewBadRequest(fmt.Sprintf("pod %s does not have a host assigned", pod.Name))
}

func podPath(prefix string, pod *corev1.Pod) string { return prefix + pod.Namespace + "/" + pod.Name }

// container returns the pod of a call, and the container that the call names or implies.
func (k *Kubelets) container(c *rest.Call) (*corev1.Pod, string, error) {
	pod, err := registry.Find[*corev1.Pod](c.Context(), k.registry, kinds.Pods, c.Key())
	if err != nil {
		return nil, "", err
	}
	var names []string
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		names = append(names, container.Name)
	}
	for _, container := range pod.Spec.EphemeralContainers {
		names = append(names, container.Name)
	}
	switch name := c.Query.Get("container"); {
	case slices.Contains(names, name):
		return pod, name, nil
	case name != "":
		return nil, "", apierrors.NewBadRequest(fmt.Sprintf("container %s is not valid for pod %s", name, pod.Name))
	case len(pod.Spec.Containers) == 1:
		return pod, pod.Spec.Containers[0].Name, nil
	}
	return nil, "", apierrors.NewBadRequest(fmt.Sprintf("a container name must be specified for pod %s, choose one of: %v", pod.Name, names))
}

// passedHeaders are those of an upgrade. The user's credentials are not the kubelet's business.
var passedHeaders = []string{
	"Connection", "Upgrade", "X-Stream-Protocol-Version", "Sec-Websocket-Key", "Sec-Websocket-Version", "Sec-Websocket-Protocol",
}

// kubeletOf returns a pod's node, and where its kubelet listens.
func (k *Kubelets) kubeletOf(ctx context.Context, pod *corev1.Pod) (*corev1.Node, kubeletapi.Endpoint, error) {
	node, err := registry.Find[*corev1.Node](ctx, k.registry, kinds.Nodes, kube.Key{Name: pod.Spec.NodeName})
	if err != nil {
		return nil, kubeletapi.Endpoint{}, err
	}
	endpoint, ok := kubeletapi.EndpointOf(node)
	if !ok {
		return nil, endpoint, unreachable(node.Name, errors.New("none has registered"))
	}
	return node, endpoint, nil
}

// relay passes a call to the kubelet of the pod's node, and streams the answer back.
func (k *Kubelets) relay(c *rest.Call, pod *corev1.Pod, path string) error {
	return k.pass(c, pod, url.URL{Path: path, RawQuery: c.Query.Encode()}, func(header string) bool { return slices.Contains(passedHeaders, header) }, nil)
}

// pass is relay with a choice of the headers that the kubelet is sent, and with a function that may change its answer.
func (k *Kubelets) pass(c *rest.Call, pod *corev1.Pod, to url.URL, passes func(header string) bool, amend func(*http.Response) error) (failure error) {
	node, endpoint, err := k.kubeletOf(c.Context(), pod)
	if err != nil {
		return err
	}
	to.Scheme, to.Host = "https", endpoint.Address
	proxy := httputil.ReverseProxy{
		Transport: k.transport(endpoint), FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0), ModifyResponse: amend,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL = &to
			maps.DeleteFunc(r.Out.Header, func(name string, _ []string) bool { return !passes(name) })
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) { failure = unreachable(node.Name, err) },
	}
	proxy.ServeHTTP(c.W, c.R)
	return failure
}
