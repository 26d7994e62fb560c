package forward

import (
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
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Endpoints returns the subresources that lead to a kubelet, and those that would lead to a process.
func (k *Kubelets) Endpoints() []rest.Endpoint {
	endpoint := func(of *resource.Resource, subresource, body string, verbs []string, handle rest.Handler) rest.Endpoint {
		names := of.Names
		names.Verbs = verbs
		return rest.Endpoint{Names: names, Subresource: subresource, Body: corev1.SchemeGroupVersion.WithKind(body), Handle: handle}
	}
	const noProcess = "no process stands behind a simulated pod"
	connect, every := []string{"create", "get"}, []string{"create", "delete", "get", "patch", "update"}
	proxy := func(of *resource.Resource) rest.Endpoint {
		return endpoint(of, "proxy", of.Kind+"ProxyOptions", every,
			k.refuse(of, "proxy is refused: the address of a "+of.Kind+" is simulated, and nobody listens at it"))
	}
	return []rest.Endpoint{
		endpoint(kinds.Pods, "log", "Pod", []string{"get"}, k.logs),
		endpoint(kinds.Pods, "exec", "PodExecOptions", connect, k.stream(kubeletapi.PathExec)),
		endpoint(kinds.Pods, "attach", "PodAttachOptions", connect, k.stream(kubeletapi.PathAttach)),
		endpoint(kinds.Pods, "portforward", "PodPortForwardOptions", connect,
			k.refuse(kinds.Pods, noProcess+", so no port can be forwarded")),
		proxy(kinds.Pods), proxy(kinds.Services), proxy(kinds.Nodes),
	}
}

func (k *Kubelets) refuse(of *resource.Resource, why string) rest.Handler {
	return func(c *rest.Call) error {
		if c.Subresource != "proxy" { // whose name may carry a scheme and a port
			if _, err := registry.Find[resource.Object](c.Context(), k.registry, of, c.Key()); err != nil {
				return err
			}
		}
		return apierrors.NewBadRequest(why)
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
	return k.relay(c, pod, kubeletapi.PathLogs, container)
}

// stream returns the handler of an exec or an attach.
func (k *Kubelets) stream(path string) rest.Handler {
	return func(c *rest.Call) error {
		pod, container, err := k.container(c)
		if err != nil {
			return err
		}
		if pod.Spec.NodeName == "" {
			return apierrors.NewBadRequest(fmt.Sprintf("pod %s does not have a host assigned", pod.Name))
		}
		return k.relay(c, pod, path, container)
	}
}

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

// relay passes a call to the kubelet of the pod's node, and streams the answer back.
func (k *Kubelets) relay(c *rest.Call, pod *corev1.Pod, path, container string) (failure error) {
	node, err := registry.Find[*corev1.Node](c.Context(), k.registry, kinds.Nodes, kube.Key{Name: pod.Spec.NodeName})
	if err != nil {
		return err
	}
	endpoint, ok := kubeletapi.EndpointOf(node)
	if !ok {
		return unreachable(node.Name, errors.New("none has registered"))
	}
	proxy := httputil.ReverseProxy{
		Transport: k.transport(endpoint), FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL = &url.URL{
				Scheme: "https", Host: endpoint.Address, Path: path + pod.Namespace + "/" + pod.Name + "/" + container, RawQuery: c.Query.Encode(),
			}
			maps.DeleteFunc(r.Out.Header, func(name string, _ []string) bool { return !slices.Contains(passedHeaders, name) })
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) { failure = unreachable(node.Name, err) },
	}
	proxy.ServeHTTP(c.W, c.R)
	return failure
}
