// Package allocate gives Services their cluster IPs and node ports.
//
// It keeps no state. What a Service holds is reserved in the transaction that stores it, so nothing
// leaks or is given out twice, across restarts or among several apiservers: the loser of a race is
// admitted again, and sees the reservation.
package allocate

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/defaults"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
)

// pool is a range of numbers. Those below dynamic are given out last, so that people who choose
// their own rarely collide with one that was drawn.
type pool struct {
	first, dynamic, last int
	reservation          func(int) string
}

var (
	serviceRange = netip.MustParsePrefix("10.96.0.0/16")

	addresses = pool{first: 1, dynamic: 257, last: 1<<16 - 2, reservation: func(n int) string { return kinds.AddressReservation(address(n)) }}
	nodePorts = pool{first: 30000, dynamic: 30086, last: 32767, reservation: func(n int) string { return kinds.PortReservation(int32(n)) }}
)

func address(n int) string {
	bytes := serviceRange.Addr().As4()
	bytes[2], bytes[3] = byte(n>>8), byte(n)
	return netip.AddrFrom4(bytes).String()
}

// draw returns a free number, looking from a place that depends on start.
func (p pool) draw(start uint64, taken func(reservation string) bool) (int, bool) {
	for _, band := range [][2]int{{p.dynamic, p.last}, {p.first, p.dynamic - 1}} {
		size := band[1] - band[0] + 1
		for i := range size {
			if n := band[0] + (int(start%uint64(size))+i)%size; !taken(p.reservation(n)) {
				return n, true
			}
		}
	}
	return 0, false
}

// Services returns the registry's Allocate step.
func Services(r *registry.Registry) registry.Step {
	return func(ctx context.Context, a *registry.Admission) error {
		service, ok := a.Object.(*corev1.Service)
		if !ok || a.Subresource != "" || service.Spec.Type == corev1.ServiceTypeExternalName {
			return nil
		}
		var held []string
		if a.Old != nil {
			held = kinds.Services.Reservations(a.Old)
		}
		if slices.ContainsFunc(kinds.Services.Reservations(service), func(reservation string) bool { return !slices.Contains(held, reservation) }) {
			// What it asks for may have been freed through another apiserver a moment ago.
			if err := r.Sync(ctx); err != nil {
				return err
			}
		}
		others := func(reservation string) bool { return r.Reserved(reservation) && !slices.Contains(held, reservation) }
		if err := checkChosen(&service.Spec, others, a.DryRun); err != nil {
			return apierrors.NewInvalid(kinds.Services.GVK().GroupKind(), service.Name, field.ErrorList{err})
		}
		return fill(service, r.Seed.Draw("service", service.Namespace, service.Name), r.Reserved)
	}
}

// checkChosen refuses an address or a port that the Service names but can't have.
func checkChosen(spec *corev1.ServiceSpec, taken func(reservation string) bool, dryRun bool) *field.Error {
	at := field.NewPath("spec")
	if chosen, err := netip.ParseAddr(spec.ClusterIP); err == nil {
		refuse := func(why string) *field.Error {
			return field.Invalid(at.Child("clusterIPs"), spec.ClusterIPs, fmt.Sprintf("failed to allocate IP %s: %s", chosen, why))
		}
		if !serviceRange.Contains(chosen) || chosen == serviceRange.Addr() || !serviceRange.Contains(chosen.Next()) {
			return refuse("the provided IP is not in the valid range. The range of valid IPs is " + serviceRange.String())
		} else if taken(kinds.AddressReservation(spec.ClusterIP)) {
			return refuse("provided IP is already allocated")
		}
	}
	port := func(at *field.Path, port int32) *field.Error {
		switch {
		case port == 0:
		case !dryRun && (int(port) < nodePorts.first || int(port) > nodePorts.last): // upstream finds out only as it takes the port
			return field.Invalid(at, port, fmt.Sprintf("provided port is not in the valid range. The range of valid ports is %d-%d", nodePorts.first, nodePorts.last))
		case taken(kinds.PortReservation(port)):
			return field.Invalid(at, port, "provided port is already allocated")
		}
		return nil
	}
	for i, p := range spec.Ports {
		if err := port(at.Child("ports").Index(i).Child("nodePort"), p.NodePort); err != nil {
			return err
		}
	}
	return port(at.Child("healthCheckNodePort"), spec.HealthCheckNodePort)
}

// fill draws what a Service lacks.
func fill(service *corev1.Service, start uint64, reserved func(reservation string) bool) error {
	spec, own := &service.Spec, kinds.Services.Reservations(service)
	taken := func(reservation string) bool { return reserved(reservation) || slices.Contains(own, reservation) }
	if spec.ClusterIP == "" {
		n, ok := addresses.draw(start, taken)
		if !ok {
			return apierrors.NewInternalError(fmt.Errorf("failed to allocate a serviceIP: range %s is full", serviceRange))
		}
		spec.ClusterIP, spec.ClusterIPs = address(n), []string{address(n)}
	}
	drawPort := func(into *int32) error {
		if *into != 0 {
			return nil
		}
		n, ok := nodePorts.draw(start, taken)
		if !ok {
			return apierrors.NewInternalError(fmt.Errorf("failed to allocate a nodePort: range %d-%d is full", nodePorts.first, nodePorts.last))
		}
		*into, own = int32(n), append(own, nodePorts.reservation(n))
		return nil
	}
	for i := range spec.Ports {
		if !defaults.HasNodePorts(spec) || !ptr.Deref(spec.AllocateLoadBalancerNodePorts, true) {
			break
		}
		port := &spec.Ports[i]
		// One port number has one node port, whatever its protocols.
		if twin := slices.IndexFunc(spec.Ports, func(p corev1.ServicePort) bool { return p.Port == port.Port && p.NodePort != 0 }); twin >= 0 && port.NodePort == 0 {
			port.NodePort = spec.Ports[twin].NodePort
		}
		if err := drawPort(&port.NodePort); err != nil {
			return err
		}
	}
	if defaults.HasHealthCheck(spec) {
		return drawPort(&spec.HealthCheckNodePort)
	}
	return nil
}
