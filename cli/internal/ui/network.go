package ui

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/cli/internal/ui/mirror"
	"github.com/miniplane/miniplane/internal/model/netpath"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// network is a world as a netpath.Cluster.
type network struct {
	world      *mirror.World
	namespaces map[string][]*corev1.Namespace
	nodes      map[string][]*corev1.Node
	addresses  map[string][]*corev1.Node
	pods       map[string][]*corev1.Pod
	services   map[string][]*corev1.Service
	policies   map[string][]*networkingv1.NetworkPolicy
}

func networkOf(world *mirror.World) *network {
	n := &network{
		world:      world,
		namespaces: index(world, mirror.Namespace, func(o *corev1.Namespace) []string { return []string{o.Name} }),
		nodes:      index(world, mirror.Node, func(o *corev1.Node) []string { return []string{o.Name} }),
		addresses:  index(world, mirror.Node, netpath.NodeAddresses),
		pods:       index(world, mirror.Pod, netpath.PodAddresses),
		services:   index(world, mirror.Service, netpath.ServiceKeys),
		policies:   index(world, mirror.NetworkPolicy, func(o *networkingv1.NetworkPolicy) []string { return []string{o.Namespace} }),
	}
	if n.namespaces[metav1.NamespaceSystem] == nil { // few may read the namespace of DNS, and its one label is known
		n.namespaces[metav1.NamespaceSystem] = []*corev1.Namespace{{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{corev1.LabelMetadataName: metav1.NamespaceSystem}}}}
	}
	return n
}

func index[T kube.Object](world *mirror.World, kind string, keysOf func(T) []string) map[string][]T {
	byKey := map[string][]T{}
	for o := range world.Of(kind, "") {
		if o.UID == "" { // it is damaged
			continue
		}
		source := mirror.Source[T](o)
		for _, key := range keysOf(source) {
			byKey[key] = append(byKey[key], source)
		}
	}
	return byKey
}

func first[T any](all []T) (none T) {
	if len(all) == 0 {
		return none
	}
	return all[0]
}

func (n *network) Namespace(name string) *corev1.Namespace { return first(n.namespaces[name]) }

func (n *network) Policies(namespace string) []*networkingv1.NetworkPolicy {
	return n.policies[namespace]
}

func (n *network) Node(name string) *corev1.Node { return first(n.nodes[name]) }

func (n *network) NodeAt(address netip.Addr) *corev1.Node {
	return first(n.addresses[address.String()])
}

func (n *network) PodsAt(address netip.Addr) []*corev1.Pod { return n.pods[address.String()] }

func (n *network) ServicesAt(key string) []*corev1.Service { return n.services[key] }

func (n *network) Slices(service *corev1.Service) []*discoveryv1.EndpointSlice {
	return n.world.Slices(mirror.ID{Kind: mirror.Service, Namespace: service.Namespace, Name: service.Name})
}

// judges reports whether the user sees all that decides about a namespace's connections.
func (n *network) judges(namespace string) bool {
	return n.Namespace(namespace) != nil && n.world.Sees(mirror.ID{Kind: mirror.NetworkPolicy, Namespace: namespace}) &&
		n.world.Sees(mirror.ID{Kind: mirror.Pod, Namespace: namespace})
}
