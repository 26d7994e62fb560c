package netpath

import (
	"cmp"
	"fmt"
	"iter"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	netutils "k8s.io/utils/net"
	"k8s.io/utils/ptr"
)

// Rules is the part of a Cluster that policies need.
type Rules interface {
	Namespace(name string) *corev1.Namespace
	Policies(namespace string) []*networkingv1.NetworkPolicy
}

// Peer is one end of a connection.
type Peer struct {
	Address netip.Addr
	// Pod is nil for a node, for a pod in its node's network, and for what is outside the cluster.
	Pod *corev1.Pod
	// Node is the node that it is, or is on.
	Node string
}

// PeerOf returns a pod as policies see it.
func PeerOf(pod *corev1.Pod) Peer {
	peer := Peer{Address: parse(pod.Status.PodIP), Node: pod.Spec.NodeName}
	if !pod.Spec.HostNetwork {
		peer.Pod = pod
	}
	return peer
}

// Port is the server's port.
type Port struct {
	Number   int32
	Protocol corev1.Protocol
}

// String is as in "53/UDP".
func (p Port) String() string { return fmt.Sprintf("%d/%s", p.Number, p.Protocol) }

// Verdict is what the policies at one end say.
type Verdict struct {
	// Isolating are the policies that select the pod for this direction. Without any, all is allowed.
	Isolating []*networkingv1.NetworkPolicy
	// AllowedBy is the first of them that has a rule for the connection.
	AllowedBy *networkingv1.NetworkPolicy
	// OtherPorts says that a rule has the peer, but not the port.
	OtherPorts bool
}

// Allowed reports whether the connection passes.
func (v Verdict) Allowed() bool { return len(v.Isolating) == 0 || v.AllowedBy != nil }

// Egress returns the verdict of the client's policies.
func Egress(c Rules, client, server Peer, port Port) Verdict {
	return judge(c, networkingv1.PolicyTypeEgress, client, server, server.Pod, port)
}

// Ingress returns the verdict of the server's policies.
func Ingress(c Rules, client, server Peer, port Port) Verdict {
	return judge(c, networkingv1.PolicyTypeIngress, server, client, server.Pod, port)
}

func judge(c Rules, direction networkingv1.PolicyType, own, other Peer, server *corev1.Pod, port Port) (v Verdict) {
	if own.Pod == nil || exempt(own, other) {
		return v
	}
	for _, policy := range c.Policies(own.Pod.Namespace) {
		if !slices.Contains(policy.Spec.PolicyTypes, direction) || !selects(&policy.Spec.PodSelector, own.Pod.Labels) {
			continue
		}
		v.Isolating = append(v.Isolating, policy)
		for peers, ports := range rulesOf(policy, direction) {
			if len(peers) > 0 && !slices.ContainsFunc(peers, func(p networkingv1.NetworkPolicyPeer) bool { return hasPeer(c, policy, p, other) }) {
				continue
			}
			if len(ports) == 0 || slices.ContainsFunc(ports, func(p networkingv1.NetworkPolicyPort) bool { return hasPort(p, server, port) }) {
				v.AllowedBy = cmp.Or(v.AllowedBy, policy)
			} else {
				v.OtherPorts = true
			}
		}
	}
	return v
}

// exempt holds between a pod and itself, and between a pod and its own node. No policy can part those.
func exempt(own, other Peer) bool {
	if other.Pod == nil {
		return other.Node != "" && other.Node == own.Node
	}
	return other.Pod.Namespace == own.Pod.Namespace && other.Pod.Name == own.Pod.Name && other.Address == own.Address
}

func rulesOf(policy *networkingv1.NetworkPolicy, direction networkingv1.PolicyType) iter.Seq2[[]networkingv1.NetworkPolicyPeer, []networkingv1.NetworkPolicyPort] {
	return func(yield func([]networkingv1.NetworkPolicyPeer, []networkingv1.NetworkPolicyPort) bool) {
		if direction == networkingv1.PolicyTypeIngress {
			for _, rule := range policy.Spec.Ingress {
				if !yield(rule.From, rule.Ports) {
					return
				}
			}
			return
		}
		for _, rule := range policy.Spec.Egress {
			if !yield(rule.To, rule.Ports) {
				return
			}
		}
	}
}

func hasPeer(c Rules, policy *networkingv1.NetworkPolicy, rule networkingv1.NetworkPolicyPeer, peer Peer) bool {
	switch {
	case rule.IPBlock != nil && peer.Address == Internet:
		// The name may have any public address.
		block, err := netip.ParsePrefix(rule.IPBlock.CIDR)
		return err != nil || block.Bits() < 8 || !block.Addr().IsPrivate()
	case rule.IPBlock != nil:
		return within(peer.Address, rule.IPBlock.CIDR) && !within(peer.Address, rule.IPBlock.Except...)
	case peer.Pod == nil, rule.PodSelector != nil && !selects(rule.PodSelector, peer.Pod.Labels):
		return false
	case rule.NamespaceSelector == nil:
		return peer.Pod.Namespace == policy.Namespace
	}
	namespace := c.Namespace(peer.Pod.Namespace)
	return namespace != nil && selects(rule.NamespaceSelector, namespace.Labels)
}

// hasPort looks a port's name up in the server, in both directions.
func hasPort(rule networkingv1.NetworkPolicyPort, server *corev1.Pod, port Port) bool {
	switch {
	case ptr.Deref(rule.Protocol, corev1.ProtocolTCP) != port.Protocol:
		return false
	case rule.Port == nil:
		return true
	case rule.Port.Type == intstr.Int:
		return rule.Port.IntVal <= port.Number && port.Number <= ptr.Deref(rule.EndPort, rule.Port.IntVal)
	case server == nil:
		return false
	}
	for declared := range DeclaredPorts(server) {
		if declared.Name == rule.Port.StrVal && declared.ContainerPort == port.Number && declared.Protocol == port.Protocol {
			return true
		}
	}
	return false
}

// DeclaredPorts yields the ports of a pod's containers and sidecars.
func DeclaredPorts(pod *corev1.Pod) iter.Seq[corev1.ContainerPort] {
	return func(yield func(corev1.ContainerPort) bool) {
		for kind, containers := range [...][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
			for i := range containers {
				if kind > 0 && ptr.Deref(containers[i].RestartPolicy, "") != corev1.ContainerRestartPolicyAlways {
					continue
				}
				for _, port := range containers[i].Ports {
					if !yield(port) {
						return
					}
				}
			}
		}
	}
}

func selects(selector *metav1.LabelSelector, set map[string]string) bool {
	// Most selectors have only labels, which need no parsing.
	if len(selector.MatchExpressions) == 0 {
		return labels.ValidatedSetSelector(selector.MatchLabels).Matches(labels.Set(set))
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(labels.Set(set))
}

// within reads ranges as the API does, which lets an octet begin with a zero.
func within(address netip.Addr, ranges ...string) bool {
	return slices.ContainsFunc(ranges, func(text string) bool {
		_, network, err := netutils.ParseCIDRSloppy(text)
		return err == nil && network.Contains(address.AsSlice())
	})
}
