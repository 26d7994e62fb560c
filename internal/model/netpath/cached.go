package netpath

import (
	"context"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Cached is the Cluster in a set of caches.
type Cached struct {
	namespaces *kube.Cache[*corev1.Namespace]
	nodes      *kube.Cache[*corev1.Node]
	pods       *kube.Cache[*corev1.Pod]
	services   *kube.Cache[*corev1.Service]
	slices     *kube.Cache[*discoveryv1.EndpointSlice]
	policies   *kube.Cache[*networkingv1.NetworkPolicy]
}

// NewCached adds the caches that the set lacks. They must be filled before the first walk.
func NewCached(caches *kube.Caches) *Cached {
	return &Cached{
		namespaces: kube.CacheOf(caches, kube.Namespaces), nodes: kube.CacheOf(caches, kube.Nodes), pods: kube.CacheOf(caches, kube.Pods),
		services: kube.CacheOf(caches, kube.Services), slices: kube.CacheOf(caches, kube.EndpointSlices), policies: kube.CacheOf(caches, kube.NetworkPolicies),
	}
}

// Fill waits until its caches are filled.
func (c *Cached) Fill(ctx context.Context) error {
	for _, cache := range []kube.Metadata{c.namespaces, c.nodes, c.pods, c.services, c.slices, c.policies} {
		if err := cache.Reach(ctx, 0); err != nil {
			return err
		}
	}
	return nil
}

// Namespace implements Cluster.
func (c *Cached) Namespace(name string) *corev1.Namespace {
	namespace, _ := c.namespaces.Named(name)
	return namespace
}

// Node implements Cluster.
func (c *Cached) Node(name string) *corev1.Node {
	node, _ := c.nodes.Named(name)
	return node
}

// NodeAt implements Cluster.
func (c *Cached) NodeAt(address netip.Addr) *corev1.Node {
	if nodes := c.nodes.By(kube.Index[*corev1.Node]{Name: "address", Values: NodeAddresses}, address.String()); len(nodes) > 0 {
		return nodes[0]
	}
	return nil
}

// PodsAt implements Cluster.
func (c *Cached) PodsAt(address netip.Addr) []*corev1.Pod {
	return c.pods.By(kube.Index[*corev1.Pod]{Name: "reached at", Values: PodAddresses}, address.String())
}

// ServicesAt implements Cluster.
func (c *Cached) ServicesAt(key string) []*corev1.Service { return c.services.By(ServicesByKey, key) }

// ServicesByKey finds Services by their ServiceKeys.
var ServicesByKey = kube.Index[*corev1.Service]{Name: "reached at", Values: ServiceKeys}

// Slices implements Cluster.
func (c *Cached) Slices(service *corev1.Service) []*discoveryv1.EndpointSlice {
	return c.slices.Select(service.Namespace, labels.SelectorFromValidatedSet(labels.Set{discoveryv1.LabelServiceName: service.Name}))
}

// Policies implements Cluster.
func (c *Cached) Policies(namespace string) []*networkingv1.NetworkPolicy {
	return c.policies.InNamespace(namespace)
}
