package backend

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// DefaultPort is the port of a Service that a target means unless it names another.
const DefaultPort = 443

// ErrSimulated means that a target would answer in Kubernetes, and that here a simulated pod stands for it.
var ErrSimulated = errors.New("has only simulated pods, which run no programs")

// Forwards reports whether a target has a real address.
func (c *Caller) Forwards(t Target) bool {
	service, ok := registry.Cached[*corev1.Service](c.Registry, kinds.Services, t.Service)
	return t.URL != "" || ok && service.Annotations[miniplanev1.AnnotationForwardTo] != ""
}

// forwardedTo returns the HOST:PORT behind a target's Service. Its errors start with upstream's words.
func (c *Caller) forwardedTo(t Target) (string, error) {
	service, ok := registry.Cached[*corev1.Service](c.Registry, kinds.Services, t.Service)
	if !ok {
		return "", fmt.Errorf("service %q not found: create it, and %s", t.Service.Name, t.HowToForward())
	}
	port := slices.IndexFunc(service.Spec.Ports, func(port corev1.ServicePort) bool { return port.Port == t.Port && port.Protocol == corev1.ProtocolTCP })
	switch {
	case service.Annotations[miniplanev1.AnnotationForwardTo] != "":
		return service.Annotations[miniplanev1.AnnotationForwardTo], nil
	case service.Spec.ClusterIP == corev1.ClusterIPNone:
		return "", fmt.Errorf(`cannot route to service with ClusterIP "None": give %q an address, or %s`, t.Service.Name, t.HowToForward())
	case port < 0:
		return "", fmt.Errorf("no service port %d found for service %q: add it, or %s", t.Port, t.Service.Name, t.HowToForward())
	case !c.hasReadyPod(t.Service, service.Spec.Ports[port].Name):
		return "", fmt.Errorf("no endpoints available for service %q: give it a Ready pod with that port (`minictl why` says what one waits for), or %s", t.Service.Name, t.HowToForward())
	}
	return "", fmt.Errorf("the Service %s %w: %s", t.Service, ErrSimulated, t.HowToForward())
}

// HowToForward tells a user how to have a target's Service lead to a server of theirs.
func (t Target) HowToForward() string {
	return fmt.Sprintf("run its server and forward to that with `kubectl -n %s annotate service %s %s=HOST:PORT`",
		t.Service.Namespace, t.Service.Name, miniplanev1.AnnotationForwardTo)
}

func (c *Caller) hasReadyPod(service kube.Key, port string) bool {
	ready := func(endpoint discoveryv1.Endpoint) bool {
		ref := endpoint.TargetRef
		if ref == nil || ref.Kind != kinds.Pods.Kind || !ptr.Deref(endpoint.Conditions.Ready, true) {
			return false
		}
		// A Service may publish pods that are not Ready, and a slice may be behind.
		pod, ok := registry.Cached[*corev1.Pod](c.Registry, kinds.Pods, kube.Key{Namespace: ref.Namespace, Name: ref.Name})
		return ok && podstate.Ready(pod)
	}
	all := registry.List[*discoveryv1.EndpointSlice](c.Registry, kinds.EndpointSlices, service.Namespace)
	return slices.ContainsFunc(all, func(slice *discoveryv1.EndpointSlice) bool {
		return slice.Labels[discoveryv1.LabelServiceName] == service.Name && slices.ContainsFunc(slice.Endpoints, ready) &&
			slices.ContainsFunc(slice.Ports, func(p discoveryv1.EndpointPort) bool { return ptr.Deref(p.Name, "") == port })
	})
}
