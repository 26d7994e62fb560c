package why

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/model/netpath"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// network is netpath.Cluster, read through the API as it is needed. A user who may not read nodes, or what
// is in other namespaces, still gets an answer about their own. Policies they must be able to read.
type network struct {
	q *inquiry
	// home is the namespace of the Service or the pod that is asked about.
	home string

	nodes      []*corev1.Node
	pods       []*corev1.Pod
	services   []*corev1.Service
	namespaces map[string]*corev1.Namespace
	policies   map[string][]*networkingv1.NetworkPolicy
	// everywhere says that the pods are those of all namespaces.
	everywhere bool
}

func (q *inquiry) network(home string) *network {
	return &network{
		q: q, home: home, nodes: listIfAllowed(q, kube.Nodes, ""),
		pods: list(q, kube.Pods, home, metav1.ListOptions{}), services: list(q, kube.Services, home, metav1.ListOptions{}),
		namespaces: map[string]*corev1.Namespace{}, policies: map[string][]*networkingv1.NetworkPolicy{},
	}
}

func (n *network) Namespace(name string) *corev1.Namespace {
	if _, read := n.namespaces[name]; read {
		return n.namespaces[name]
	}
	namespace, err := kube.For(n.q.client, kube.Namespaces).Get(n.q.ctx, kube.Key{Name: name})
	if apierrors.IsForbidden(err) && name == metav1.NamespaceSystem {
		// Few may read it, and its one label is known.
		namespace, err = &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{corev1.LabelMetadataName: name}}}, nil
	}
	n.q.note(err)
	if err != nil {
		namespace = nil
	}
	n.namespaces[name] = namespace
	return namespace
}

func (n *network) Policies(namespace string) []*networkingv1.NetworkPolicy {
	if _, read := n.policies[namespace]; read {
		return n.policies[namespace]
	}
	if namespace == metav1.NamespaceSystem && n.home != namespace {
		n.policies[namespace] = listIfAllowed(n.q, kube.NetworkPolicies, namespace)
	} else {
		n.policies[namespace] = list(n.q, kube.NetworkPolicies, namespace, metav1.ListOptions{})
	}
	return n.policies[namespace]
}

func (n *network) Node(name string) *corev1.Node {
	return first(n.nodes, func(node *corev1.Node) bool { return node.Name == name })
}

func (n *network) NodeAt(address netip.Addr) *corev1.Node {
	return first(n.nodes, func(node *corev1.Node) bool { return slices.Contains(netpath.NodeAddresses(node), address.String()) })
}

func (n *network) PodsAt(address netip.Addr) []*corev1.Pod {
	pods := having(n.pods, netpath.PodAddresses, address.String())
	if len(pods) == 0 && !n.everywhere {
		// A Service without a selector may lead anywhere.
		n.everywhere = true
		n.pods = append(n.pods, slices.DeleteFunc(listIfAllowed(n.q, kube.Pods, ""), func(pod *corev1.Pod) bool { return pod.Namespace == n.home })...)
		return n.PodsAt(address)
	}
	return pods
}

func (n *network) ServicesAt(key string) []*corev1.Service {
	return having(n.services, netpath.ServiceKeys, key)
}

func (n *network) Slices(service *corev1.Service) []*discoveryv1.EndpointSlice {
	return list(n.q, kube.EndpointSlices, service.Namespace, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + service.Name})
}

func having[T kube.Object](objects []T, keysOf func(T) []string, key string) (matching []T) {
	for _, o := range objects {
		if slices.Contains(keysOf(o), key) {
			matching = append(matching, o)
		}
	}
	return matching
}

func first[T kube.Object](objects []T, such func(T) bool) (none T) {
	if at := slices.IndexFunc(objects, such); at >= 0 {
		return objects[at]
	}
	return none
}
