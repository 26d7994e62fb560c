// Package netpath says where a connection from a pod goes: through a Service to one of its endpoints, and
// past the NetworkPolicies of both ends. The kubelet, the apiserver's proxy and `minictl why` all ask it.
// Whether anything listens at the end is for the kubelet to say.
//
// Services behave as under kube-proxy's IPVS mode. Policies see the client's and the endpoint's own
// addresses, whichever address of the Service was dialled, unless a third node's port hides the client.
package netpath

import (
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// ICMP is the protocol of ping. It has no ports, so only a rule without any lets it pass.
const ICMP corev1.Protocol = "ICMP"

// Cluster is what a walk reads. What does not exist is nil.
type Cluster interface {
	Rules
	Node(name string) *corev1.Node
	NodeAt(netip.Addr) *corev1.Node
	// PodsAt returns the pods for which PodAddresses has the address.
	PodsAt(netip.Addr) []*corev1.Pod
	// ServicesAt returns the Services for which ServiceKeys has the key.
	ServicesAt(key string) []*corev1.Service
	Slices(*corev1.Service) []*discoveryv1.EndpointSlice
}

// Result is what the client comes to see.
type Result string

// The results. For the last two, nothing in the cluster stands in the way, but nothing here can answer.
const (
	// Arrives is at a pod, which may or may not listen.
	Arrives Result = "arrives"
	// Answered is by a DNS server or, for a ping, by whoever has the address.
	Answered Result = "answered"
	Refused  Result = "refused"
	Dropped  Result = "dropped"
	// System is at a port of the apiserver or of a node's own programs.
	System Result = "system"
	// Outside is beyond the cluster.
	Outside Result = "outside"
)

// Attempt is a connection that a pod tries.
type Attempt struct {
	To       netip.AddrPort  `json:"to"`
	Protocol corev1.Protocol `json:"protocol"`
	// Turn chooses among a Service's endpoints, which take turns.
	Turn uint64 `json:"turn,omitempty"`
	// Last is where the pod's last connection to this address went, and Idle how long ago that was.
	Last netip.AddrPort `json:"last,omitzero"`
	Idle time.Duration  `json:"idle,omitempty"`
}

// Outcome is the end of a walk.
type Outcome struct {
	Result Result `json:"result"`
	// To is the address behind any Service or host port, and Source the one that the server sees.
	To     netip.AddrPort `json:"to,omitzero"`
	Source netip.Addr     `json:"source,omitzero"`
	// Pods are those that it arrives at: one, unless several share their node's network.
	Pods []kube.Key `json:"pods,omitempty"`
	Node string     `json:"node,omitempty"`
	// Targeted says that a Service led there.
	Targeted bool `json:"targeted,omitempty"`

	// Egress and Ingress are the verdicts of the policies at the two ends.
	Egress  Verdict `json:"-"`
	Ingress Verdict `json:"-"`
	// CutOff is the node whose fault drops the connection, if one does.
	CutOff *corev1.Node `json:"-"`
}

// Walk follows an attempt to its end.
func Walk(c Cluster, from *corev1.Pod, a Attempt) Outcome {
	route := RouteTo(c, from, a.To, a.Protocol)
	if len(route.Endpoints) == 0 {
		return Outcome{Result: route.Stop.Result()}
	}
	at := int(a.Turn % uint64(len(route.Endpoints)))
	if a.Idle < route.Affinity() {
		if last := slices.IndexFunc(route.Endpoints, func(e Endpoint) bool { return e.Address == a.Last }); last >= 0 {
			at = last
		}
	}
	return route.Reach(c, from, route.Endpoints[at])
}

// Reach follows a connection to one of the route's endpoints.
func (r Route) Reach(c Cluster, from *corev1.Pod, endpoint Endpoint) Outcome {
	backend := backendOf(c, endpoint, r.Protocol)
	client, server := PeerOf(from), Peer{Address: backend.address.Addr(), Node: backend.node}
	if len(backend.pods) > 0 && !backend.pods[0].Spec.HostNetwork {
		server.Pod = backend.pods[0]
	}
	if backend.address == DNS {
		server.Address = dnsPodAddress
	}
	port := Port{Number: int32(backend.address.Port()), Protocol: r.Protocol}
	o := Outcome{Result: backend.result, To: backend.address, Source: client.Address, Node: backend.node, Targeted: r.Service != nil}
	if r.masquerade.IsValid() {
		o.Source = r.masquerade
	}
	for _, pod := range backend.pods {
		o.Pods = append(o.Pods, kube.KeyOf(pod))
	}
	seen := client
	if r.masquerade.IsValid() && r.Node != client.Node && r.Node != server.Node {
		seen = Peer{Address: r.masquerade, Node: r.Node}
	}
	o.Egress, o.Ingress = Egress(c, client, server, port), Ingress(c, seen, server, port)
	o.CutOff = cutOff(c, client.Node, r.Node, server.Node)
	if !o.Egress.Allowed() || !o.Ingress.Allowed() || o.CutOff != nil {
		o.Result = Dropped
	}
	return o
}

// cutOff returns a node on the way that has no network, unless the connection stays on the client's.
// via is empty without a node port, and to is empty for what is on no node.
func cutOff(c Cluster, from, via, to string) *corev1.Node {
	if to == from && (via == "" || via == from) {
		return nil
	}
	for _, name := range [...]string{from, via, to} {
		if name == "" {
			continue
		}
		if node := c.Node(name); node != nil && Unreachable(node) {
			return node
		}
	}
	return nil
}

// Unreachable reports whether a node's fault keeps connections from reaching or leaving it.
func Unreachable(node *corev1.Node) bool {
	return behaviour.Silent(node) || behaviour.Fault(node) == miniplanev1.FaultNetworkUnavailable
}
