// Package address hands out the simulated addresses of nodes and pods. Nothing listens on them.
//
// The address space is cut into numbered subnets: number n is the node address 10.0.0.0 + n and the
// n-th /24 of 10.128.0.0/9. A host takes subnets a block at a time by creating the Lease named after
// the block, so hosts never clash and need no controller. The last /16 is for fixed addresses.
package address

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"sync"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

const (
	blockSize = 128
	blocks    = 254
	// In a subnet, .0 is the network, .1 the gateway and .255 the broadcast.
	firstHost, lastHost = 2, 254
)

// Pool holds the addresses of one host.
type Pool struct {
	host   string
	leases kube.CachedClient[*coordinationv1.Lease]

	mu      sync.Mutex
	subnets map[int]*subnet // every subnet of the host's blocks
	free    []*subnet       // longest free first, so that an address rests before it is used again
	byNode  map[string][]*subnet
	// takenOwn holds the addresses given from ranges that nodes came with, and lastOwn each node's latest.
	takenOwn sets.Set[string]
	lastOwn  map[string]netip.Addr
}

type subnet struct {
	number int
	node   string // empty once the node is gone, though its pods may still hold addresses
	taken  [256]bool
	pods   int
	last   int
}

// NewPool returns an empty pool.
func NewPool(host string, leases kube.CachedClient[*coordinationv1.Lease]) *Pool {
	return &Pool{host: host, leases: leases, subnets: map[int]*subnet{}, byNode: map[string][]*subnet{}, takenOwn: sets.New[string](), lastOwn: map[string]netip.Addr{}}
}

// Restore takes back the blocks that the host has claimed, and what its nodes and pods have of them.
func (p *Pool) Restore(nodes []*corev1.Node, pods []*corev1.Pod) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, lease := range p.leases.InNamespace(metav1.NamespaceSystem) {
		if suffix, ok := strings.CutPrefix(lease.Name, machine.AddressBlockLease); ok && holder(lease) == p.host {
			if block, err := strconv.Atoi(suffix); err == nil {
				p.addBlock(block)
			}
		}
	}
	names := sets.New[string]()
	for _, node := range nodes {
		names.Insert(node.Name)
		if behaviour.Dumped(node) {
			continue // its address only looks like one of ours
		}
		for _, a := range node.Status.Addresses {
			if ip, err := netip.ParseAddr(a.Address); err == nil && ip.Is4() && ip.As4()[0] == 10 && ip.As4()[1] == 0 {
				p.assign(p.subnets[int(ip.As4()[2])<<8|int(ip.As4()[3])], node.Name)
			}
		}
	}
	for _, pod := range pods {
		if s, host := p.locate(pod.Status.PodIP); s != nil && !s.taken[host] {
			s.take(host)
		} else if s == nil && pod.Status.PodIP != "" && !pod.Spec.HostNetwork && (names.Has(pod.Spec.NodeName) || behaviour.Dumped(pod)) {
			p.takenOwn.Insert(pod.Status.PodIP)
		}
	}
}

// Node returns a node's address and its pods' range, which it keeps until ReleaseNode.
func (p *Pool) Node(ctx context.Context, node string) (ip, podCIDR string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.byNode[node]) == 0 {
		if err := p.grow(ctx, node); err != nil {
			return "", "", err
		}
	}
	s := p.byNode[node][0]
	return netip.AddrFrom4([4]byte{10, 0, byte(s.number >> 8), byte(s.number)}).String(), s.cidr(), nil
}

// ReleaseNode frees a node's subnets, each as soon as no pod has an address in it.
func (p *Pool) ReleaseNode(node string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.byNode[node] {
		s.node = ""
		p.free = append(p.free, s)
	}
	delete(p.byNode, node)
	delete(p.lastOwn, node)
}

// Pod returns the next free address on a node. A node with more pods than its range has addresses
// gets a further range, unless it came with its own.
func (p *Pool) Pod(ctx context.Context, node *corev1.Node) (string, error) {
	const hosts = lastHost - firstHost + 1
	p.mu.Lock()
	defer p.mu.Unlock()
	if own, ok := p.ownRange(node); ok {
		return p.takeFrom(own, node.Name)
	}
	for {
		for _, s := range p.byNode[node.Name] {
			for step := range hosts {
				host := firstHost + (max(s.last+1, firstHost)-firstHost+step)%hosts
				if !s.taken[host] && !p.takenOwn.Has(s.address(host)) {
					s.take(host)
					return s.address(host), nil
				}
			}
		}
		if err := p.grow(ctx, node.Name); err != nil {
			return "", err
		}
	}
}

// ReleasePod frees a pod's address. One that is not of this pool is ignored.
func (p *Pool) ReleasePod(ip string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.takenOwn.Delete(ip)
	if s, host := p.locate(ip); s != nil && s.taken[host] {
		s.taken[host] = false
		s.pods--
	}
}

// grow gives a node one more subnet.
func (p *Pool) grow(ctx context.Context, node string) error {
	for {
		for i := 0; i < len(p.free); i++ {
			s := p.free[i]
			if s.pods > 0 {
				continue
			}
			p.free[i] = p.free[0]
			p.free = p.free[1:]
			i--
			if s.node == "" { // Restore assigns subnets without taking them off this list
				p.assign(s, node)
				return nil
			}
		}
		if err := p.claimBlock(ctx); err != nil {
			return err
		}
	}
}

func (p *Pool) assign(s *subnet, node string) {
	if s == nil || s.node != "" {
		return
	}
	s.node = node
	p.byNode[node] = append(p.byNode[node], s)
}

func (p *Pool) claimBlock(ctx context.Context) error {
	for block := range blocks {
		if p.subnets[block*blockSize+1] != nil {
			continue
		}
		won, err := Claim(ctx, p.leases, machine.AddressBlockLease+strconv.Itoa(block), p.host)
		if err != nil {
			return fmt.Errorf("claiming addresses: %w", err)
		}
		if won {
			p.addBlock(block)
			return nil
		}
	}
	return errors.New("every block of addresses is claimed: delete the " + machine.AddressBlockLease + "* Leases of hosts that have left")
}

func (p *Pool) addBlock(block int) {
	for number := block * blockSize; number < (block+1)*blockSize; number++ {
		if last := byte(number); last != 0 && last != 255 {
			p.subnets[number] = &subnet{number: number}
			p.free = append(p.free, p.subnets[number])
		}
	}
}

// locate returns the subnet of a pod's address, if it is the host's, and the address's place in it.
func (p *Pool) locate(address string) (*subnet, int) {
	ip, err := netip.ParseAddr(address)
	if err != nil || !ip.Is4() || ip.As4()[0] != 10 {
		return nil, 0
	}
	b := ip.As4()
	return p.subnets[(int(b[1])-128)<<8|int(b[2])], int(b[3])
}

func (s *subnet) take(host int) {
	s.taken[host], s.last = true, host
	s.pods++
}

func (s *subnet) cidr() string { return s.address(0) + "/24" }

func (s *subnet) address(host int) string {
	return netip.AddrFrom4([4]byte{10, byte(128 + s.number>>8), byte(s.number), byte(host)}).String()
}
