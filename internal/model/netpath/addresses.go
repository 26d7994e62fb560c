package netpath

import (
	"net/netip"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/model/podstate"
)

var (
	// DNS is the address of cluster DNS.
	DNS = netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 96, 0, 10}), 53)
	// APIServer stands for all apiservers, as a load balancer's address would. It is among the nodes'
	// simulated addresses, beyond those that they are given.
	APIServer = netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 0, 255, 1}), 6443)
	// NodeDNS is the server of the nodes themselves, which knows no name in the cluster.
	NodeDNS = netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 0, 255, 2}), 53)
	// Internet stands for the address of any name outside the cluster. It is IPv4's dummy address.
	Internet = netip.AddrFrom4([4]byte{192, 0, 0, 8})
	// LoadBalancers holds the addresses that the simulated cloud gives to Services. The internet does not route it.
	LoadBalancers = netip.PrefixFrom(netip.AddrFrom4([4]byte{198, 18, 0, 0}), 15)

	// dnsPodAddress is what policies see of cluster DNS, since DNS is the address of its Service.
	dnsPodAddress = netip.AddrFrom4([4]byte{10, 255, 255, 254})

	simulated = [...]netip.Prefix{
		netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 0, 0, 0}), 16),
		netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 96, 0, 0}), 16),
		netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 128, 0, 0}), 9),
		LoadBalancers,
	}
)

// inCluster reports whether an address is in the ranges of nodes, Services, pods or load balancers.
func inCluster(address netip.Addr) bool {
	return slices.ContainsFunc(simulated[:], func(p netip.Prefix) bool { return p.Contains(address) })
}

// dnsPod is what policies take cluster DNS for. It is on no node, so no fault but the client's cuts it off.
func dnsPod() *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "kube-dns", Labels: map[string]string{"k8s-app": "kube-dns"}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Ports: []corev1.ContainerPort{
			{Name: "dns", ContainerPort: 53, Protocol: corev1.ProtocolUDP}, {Name: "dns-tcp", ContainerPort: 53, Protocol: corev1.ProtocolTCP},
		}}}},
	}
}

// parse returns an address, or one that is not valid.
func parse(text string) netip.Addr {
	address, _ := netip.ParseAddr(text)
	return address
}

// PodAddresses returns where a pod can be reached: at its own address and, if it has a host port, at its node's.
func PodAddresses(pod *corev1.Pod) []string {
	if pod.Status.PodIP == "" || podstate.Terminal(pod) {
		return nil
	}
	if !pod.Spec.HostNetwork {
		for port := range DeclaredPorts(pod) {
			if port.HostPort != 0 {
				return []string{pod.Status.PodIP, pod.Status.HostIP}
			}
		}
	}
	return []string{pod.Status.PodIP}
}

// NodeAddresses returns a node's addresses and names.
func NodeAddresses(node *corev1.Node) (addresses []string) {
	for _, address := range node.Status.Addresses {
		addresses = append(addresses, address.Address)
	}
	return addresses
}

// ServiceKeys returns a Service's addresses, and a key for each of its node ports.
func ServiceKeys(service *corev1.Service) []string {
	keys := slices.Concat([]string{service.Spec.ClusterIP}, service.Spec.ClusterIPs, service.Spec.ExternalIPs, balancerAddresses(service))
	for _, port := range service.Spec.Ports {
		if port.NodePort != 0 {
			keys = append(keys, nodePortKey(port.NodePort))
		}
	}
	if port := service.Spec.HealthCheckNodePort; port != 0 {
		keys = append(keys, nodePortKey(port))
	}
	return keys
}

func nodePortKey(port int32) string { return ":" + strconv.Itoa(int(port)) }

func balancerAddresses(service *corev1.Service) (addresses []string) {
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		if ingress.IP != "" {
			addresses = append(addresses, ingress.IP)
		}
	}
	return addresses
}

// ResolverOf returns the DNS server that a pod asks: DNS, NodeDNS, or none that is valid if it names only others.
func ResolverOf(pod *corev1.Pod) netip.AddrPort {
	switch spec := &pod.Spec; {
	case spec.DNSPolicy == corev1.DNSDefault, spec.DNSPolicy == corev1.DNSClusterFirst && spec.HostNetwork:
		return NodeDNS
	case spec.DNSPolicy == corev1.DNSNone && spec.DNSConfig != nil && !slices.Contains(spec.DNSConfig.Nameservers, DNS.Addr().String()):
		return netip.AddrPort{}
	}
	return DNS
}
