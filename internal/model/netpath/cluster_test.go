package netpath_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/miniplane/miniplane/internal/model/netpath"
)

// world has the namespaces x, y and z, each with the pods a, b and c, which are on the nodes of those names.
// Pod b of y is at 10.128.2.2, and node b at 10.0.0.2. Nodes a and b are in the zone east.
type world struct {
	t        *testing.T
	nodes    []*corev1.Node
	pods     []*corev1.Pod
	services []*corev1.Service
	slices   []*discoveryv1.EndpointSlice
	policies []*networkingv1.NetworkPolicy
}

func newWorld(t *testing.T) *world {
	w := &world{t: t}
	for i, name := range []string{"a", "b", "c"} {
		nodeIP := fmt.Sprint("10.0.0.", i+1)
		w.nodes = append(w.nodes, parse[corev1.Node](t, `{metadata: {name: %s, labels: {topology.kubernetes.io/zone: %s}}, status: {addresses: [{address: %s}]}}`,
			name, []string{"east", "east", "west"}[i], nodeIP))
		for j, namespace := range []string{"x", "y", "z"} {
			// The name web is port 80, but in each pod c it is 81.
			w.pods = append(w.pods, parse[corev1.Pod](t, `{metadata: {namespace: %q, name: %s, labels: {pod: %[2]s}}, status: {podIP: 10.128.%d.%d, hostIP: %s},
 spec: {nodeName: %[2]s, containers: [{ports: [{name: web, containerPort: %[6]d, protocol: TCP}]}]}}`, namespace, name, j+1, i+1, nodeIP, 80+i/2))
		}
	}
	return w
}

func parse[T any](t *testing.T, format string, args ...any) *T {
	t.Helper()
	o := new(T)
	if err := yaml.UnmarshalStrict(fmt.Appendf(nil, format, args...), o); err != nil {
		t.Fatal(err)
	}
	return o
}

func keep[T any](all []T, such func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(o T) bool { return !such(o) })
}

func firstOf[T any](all []*T) *T { return append(all, nil)[0] }

func (w *world) pod(key string) *corev1.Pod {
	return keep(w.pods, func(p *corev1.Pod) bool { return p.Namespace+"/"+p.Name == key })[0]
}

// policy adds one, given as "NAMESPACE SPEC".
func (w *world) policy(text string) {
	namespace, spec, _ := strings.Cut(text, " ")
	w.policies = append(w.policies, parse[networkingv1.NetworkPolicy](w.t, `{metadata: {namespace: %q, name: p%d}, spec: {%s}}`, namespace, len(w.policies), spec))
}

func (w *world) Namespace(name string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"ns": "ns-" + name}}}
}

func (w *world) Policies(namespace string) []*networkingv1.NetworkPolicy {
	return keep(w.policies, func(p *networkingv1.NetworkPolicy) bool { return p.Namespace == namespace })
}

func (w *world) Node(name string) *corev1.Node {
	return firstOf(keep(w.nodes, func(n *corev1.Node) bool { return n.Name == name }))
}

func (w *world) NodeAt(a netip.Addr) *corev1.Node {
	return firstOf(keep(w.nodes, func(n *corev1.Node) bool { return slices.Contains(netpath.NodeAddresses(n), a.String()) }))
}

func (w *world) PodsAt(a netip.Addr) []*corev1.Pod {
	return keep(w.pods, func(p *corev1.Pod) bool { return slices.Contains(netpath.PodAddresses(p), a.String()) })
}

func (w *world) ServicesAt(key string) []*corev1.Service {
	return keep(w.services, func(s *corev1.Service) bool { return slices.Contains(netpath.ServiceKeys(s), key) })
}

func (w *world) Slices(*corev1.Service) []*discoveryv1.EndpointSlice { return w.slices }

// walk takes ADDRESS:PORT, perhaps with /PROTOCOL.
func (w *world) walk(from, to string, a netpath.Attempt) netpath.Outcome {
	to, protocol, named := strings.Cut(to, "/")
	if !named {
		protocol = "TCP"
	}
	a.To, a.Protocol = netip.MustParseAddrPort(to), corev1.Protocol(protocol)
	return netpath.Walk(w, w.pod(from), a)
}
