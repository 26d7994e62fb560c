package forward

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/model/netpath"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

func (k *Kubelets) proxyPod(c *rest.Call) error {
	_, name, portText, valid := utilnet.SplitSchemeNamePort(c.Name)
	if !valid {
		return apierrors.NewBadRequest(fmt.Sprintf("invalid pod request %q", c.Name))
	}
	pod, err := registry.Find[*corev1.Pod](c.Context(), k.registry, kinds.Pods, kube.Key{Namespace: c.Namespace, Name: name})
	if err != nil {
		return err
	}
	for declared := range netpath.DeclaredPorts(pod) {
		portText = cmp.Or(portText, strconv.Itoa(int(declared.ContainerPort)))
	}
	port, err := strconv.ParseUint(cmp.Or(portText, "80"), 10, 16)
	switch {
	case err != nil:
		return apierrors.NewBadRequest(fmt.Sprintf("invalid port %q: a pod's is given by its number", portText))
	case pod.Status.PodIP == "":
		return apierrors.NewBadRequest("address not allowed")
	}
	return k.proxy(c, pod, int32(port))
}

func (k *Kubelets) proxyService(c *rest.Call) error {
	_, name, portName, valid := utilnet.SplitSchemeNamePort(c.Name)
	if !valid {
		return apierrors.NewBadRequest(fmt.Sprintf("invalid service request %q", c.Name))
	}
	service, err := registry.Find[*corev1.Service](c.Context(), k.registry, kinds.Services, kube.Key{Namespace: c.Namespace, Name: name})
	if err != nil {
		return err
	}
	if number, err := strconv.Atoi(portName); err == nil {
		at := slices.IndexFunc(service.Spec.Ports, func(port corev1.ServicePort) bool { return int(port.Port) == number })
		if at < 0 {
			return apierrors.NewServiceUnavailable(fmt.Sprintf("no service port %d found for service %q", number, name))
		}
		portName = service.Spec.Ports[at].Name
	}
	own := slices.DeleteFunc(registry.List[*discoveryv1.EndpointSlice](k.registry, kinds.EndpointSlices, c.Namespace), func(slice *discoveryv1.EndpointSlice) bool {
		return slice.Labels[discoveryv1.LabelServiceName] != name
	})
	endpoints := netpath.Endpoints(own, corev1.ServicePort{Name: portName, Protocol: corev1.ProtocolTCP})
	endpoints = slices.DeleteFunc(endpoints, func(e netpath.Endpoint) bool { return !e.Ready })
	turn := k.turn.Add(1)
	for i := range uint64(len(endpoints)) {
		// As upstream, it goes only to a pod of the same namespace that has the address.
		e := endpoints[(turn+i)%uint64(len(endpoints))]
		pod, ok := registry.Cached[*corev1.Pod](k.registry, kinds.Pods, e.Pod)
		if ok && pod.Namespace == c.Namespace && pod.Status.PodIP == e.Address.Addr().String() {
			return k.proxy(c, pod, int32(e.Address.Port()))
		}
	}
	return apierrors.NewServiceUnavailable(fmt.Sprintf("no endpoints available for service %q", c.Name))
}

// proxy passes a request to a pod, as a client at the apiserver's own simulated address.
func (k *Kubelets) proxy(c *rest.Call, pod *corev1.Pod, port int32) error {
	segments := strings.Split(strings.TrimSuffix(c.R.URL.EscapedPath(), "/"), "/")
	prefix := strings.Join(segments[:max(len(segments)-len(c.Rest), 0)], "/")
	path := strings.TrimPrefix(c.R.URL.EscapedPath(), prefix)
	query := strings.TrimSuffix("?"+c.R.URL.RawQuery, "?")
	if path == "" && (c.R.Method == http.MethodGet || c.R.Method == http.MethodHead) {
		c.W.Header().Set("Location", prefix+"/"+query) // so that a page's relative links work
		c.W.WriteHeader(http.StatusMovedPermanently)
		return nil
	}
	if obstacle := k.obstacle(pod, port); obstacle != "" {
		address := net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(int(port)))
		return apierrors.NewServiceUnavailable(fmt.Sprintf("error trying to reach service: dial tcp %s: i/o timeout: %s", address, obstacle))
	}
	to := url.URL{
		Path:     podPath(kubeletapi.PathProxy, pod),
		RawQuery: url.Values{"port": {strconv.Itoa(int(port))}, "uri": {cmp.Or(path, "/") + query}}.Encode(),
	}
	passes := func(header string) bool {
		return !slices.Contains([]string{"Authorization", "Connection", "Upgrade", "Sec-Websocket-Protocol"}, header) &&
			!strings.HasPrefix(header, "Impersonate-") && !strings.HasPrefix(header, "X-Remote-")
	}
	return k.pass(c, pod, to, passes, func(response *http.Response) error {
		if location := response.Header.Get("Location"); strings.HasPrefix(location, "/") {
			response.Header.Set("Location", prefix+location)
		}
		return nil
	})
}

// obstacle returns what would drop the apiserver's connection to a pod, or "".
func (k *Kubelets) obstacle(pod *corev1.Pod, port int32) string {
	if node, ok := registry.Cached[*corev1.Node](k.registry, kinds.Nodes, kube.Key{Name: pod.Spec.NodeName}); ok && netpath.Unreachable(node) {
		return fmt.Sprintf("node %s has the fault %q", node.Name, behaviour.Fault(node))
	}
	apiserver := netpath.Peer{Address: netpath.APIServer.Addr()}
	verdict := netpath.Ingress(storedRules{k.registry}, apiserver, netpath.PeerOf(pod), netpath.Port{Number: port, Protocol: corev1.ProtocolTCP})
	if verdict.Allowed() {
		return ""
	}
	return fmt.Sprintf("networkpolicy/%s isolates pod %s, and no rule admits the apiserver at %s", verdict.Isolating[0].Name, pod.Name, apiserver.Address)
}

// storedRules is netpath.Rules in the registry.
type storedRules struct{ objects *registry.Registry }

func (s storedRules) Namespace(name string) *corev1.Namespace {
	namespace, _ := registry.Cached[*corev1.Namespace](s.objects, kinds.Namespaces, kube.Key{Name: name})
	return namespace
}

func (s storedRules) Policies(namespace string) []*networkingv1.NetworkPolicy {
	return registry.List[*networkingv1.NetworkPolicy](s.objects, kinds.NetworkPolicies, namespace)
}
