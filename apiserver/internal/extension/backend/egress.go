package backend

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
)

// EgressPolicy allows loopback, and the names, addresses and CIDR ranges that it lists.
type EgressPolicy []string

// Check returns why a HOST:PORT may not be called, if it may not. It resolves no name.
func (p EgressPolicy) Check(address string) error {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return err
	}
	ip, _ := netip.ParseAddr(host)
	if ip.IsLoopback() || strings.EqualFold(host, "localhost") || slices.ContainsFunc(p, func(allowed string) bool {
		prefix, _ := netip.ParsePrefix(allowed)
		return strings.EqualFold(allowed, host) || prefix.Contains(ip)
	}) {
		return nil
	}
	return fmt.Errorf("%s is not on loopback: name it in --allow-hosts to have it called", host)
}

// Dial connects to an address that Check allows.
func (p EgressPolicy) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	if err := p.Check(address); err != nil {
		return nil, err
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}
