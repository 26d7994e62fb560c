package cloud

import (
	"context"
	"encoding/binary"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/model/netpath"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/kubelet/internal/host"
)

// balancers gives each Service of type LoadBalancer an address. Nothing has to be released, so it sets no finalizer.
type balancers struct {
	r        *runner.Runner
	host     *host.Host
	services kube.CachedClient[*corev1.Service]
}

func registerBalancers(r *runner.Runner, h *host.Host) {
	b := &balancers{r: r, host: h, services: runner.CachedClient(r, kube.Services)}
	queue := r.Queue(1, b.reconcile) // one worker, so that no address is given twice
	b.services.OnChange(func(_, current *corev1.Service) {
		if current != nil && needsAddress(current) {
			queue.AddObject(current)
		}
	})
}

// needsAddress leaves alone a Service that names another implementation, or that someone else has given an address.
func needsAddress(service *corev1.Service) bool {
	spec, ingress := &service.Spec, service.Status.LoadBalancer.Ingress
	if spec.Type != corev1.ServiceTypeLoadBalancer || spec.LoadBalancerClass != nil || service.DeletionTimestamp != nil {
		return false
	}
	if len(ingress) == 0 {
		return true
	}
	given, _ := netip.ParseAddr(ingress[0].IP)
	wanted, err := netip.ParseAddr(spec.LoadBalancerIP)
	return err == nil && wanted != given && netpath.LoadBalancers.Contains(given)
}

func (b *balancers) reconcile(ctx context.Context, key kube.Key) (time.Duration, error) {
	service, ok := b.services.Get(key)
	if !ok || !b.host.First() || !needsAddress(service) {
		return 0, nil
	}
	address, err := netip.ParseAddr(service.Spec.LoadBalancerIP)
	if err != nil {
		address = b.freeAddress(key)
	}
	updated := *service
	updated.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: address.String(), IPMode: new(corev1.LoadBalancerIPModeVIP)}}
	_, err = b.services.UpdateStatus(ctx, &updated)
	return 0, kube.IgnoreNotFound(err)
}

// freeAddress starts from the seed and the Service's name, so that the order in which Services come does not matter.
// There are twice as many addresses as Services can have cluster IPs.
func (b *balancers) freeAddress(key kube.Key) netip.Addr {
	first, size := netpath.LoadBalancers.Addr().As4(), uint64(1)<<(32-netpath.LoadBalancers.Bits())
	var address netip.Addr
	for draw, tried := b.r.Seed.Draw("load balancer", key.String()), uint64(0); tried < size; tried++ {
		var octets [4]byte
		binary.BigEndian.PutUint32(octets[:], binary.BigEndian.Uint32(first[:])+uint32((draw+tried)%size))
		address = netip.AddrFrom4(octets)
		if !slices.Contains([]byte{0, 255}, octets[3]) && b.services.Count(netpath.ServicesByKey, address.String()) == 0 {
			break
		}
	}
	return address
}
