package address

import (
	"fmt"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
)

// ownRange returns the IPv4 range that a node came with, unless that is the one that the pool gave it.
func (p *Pool) ownRange(node *corev1.Node) (netip.Prefix, bool) {
	for _, cidr := range node.Spec.PodCIDRs {
		if given := p.byNode[node.Name]; len(given) > 0 && cidr == given[0].cidr() {
			break
		}
		if prefix, err := netip.ParsePrefix(cidr); err == nil && prefix.Addr().Is4() {
			return prefix.Masked(), true
		}
	}
	return netip.Prefix{}, false
}

// takeFrom returns the next free address of a node's own range. It leaves out the network, the gateway
// and the broadcast, and like a real node has no more once the range is used up.
func (p *Pool) takeFrom(own netip.Prefix, node string) (string, error) {
	gateway := own.Addr().Next()
	usable := func(ip netip.Addr) bool { return gateway.Less(ip) && own.Contains(ip.Next()) }
	last := gateway
	// An address rests before it is used again.
	for _, start := range [...]netip.Addr{p.lastOwn[node].Next(), gateway.Next()} {
		for ip := start; usable(ip); ip = ip.Next() {
			if s, host := p.locate(ip.String()); !p.takenOwn.Has(ip.String()) && (s == nil || !s.taken[host]) {
				p.takenOwn.Insert(ip.String())
				p.lastOwn[node] = ip
				return ip.String(), nil
			}
			last = ip
		}
	}
	return "", fmt.Errorf("failed to allocate for range 0: no IP addresses available in range set: %s-%s", gateway, last)
}
