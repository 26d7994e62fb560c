// Package allocate gives Services their cluster IPs and node ports, and shows each address as an IPAddress.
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
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/defaults"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/model/servicerange"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Services returns the registry's Allocate step.
func Services(r *registry.Registry, ranges servicerange.Ranges) registry.Step {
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
		taken := func(reservation string) bool { return r.Reserved(reservation) || setAside(r, reservation) }
		var refusal *field.Error
		for _, address := range service.Spec.ClusterIPs {
			if refusal == nil && !slices.Contains(held, kinds.AddressReservation(address)) {
				refusal = checkAddress(r, ranges, &service.Spec, address, a.DryRun, taken)
			}
		}
		if refusal == nil {
			refusal = checkPorts(portPool(ranges), &service.Spec, a.DryRun, func(reservation string) bool { return taken(reservation) && !slices.Contains(held, reservation) })
		}
		if refusal != nil {
			return apierrors.NewInvalid(kinds.Services.GVK().GroupKind(), service.Name, field.ErrorList{refusal})
		}
		return fill(service, ranges, r.Seed.Draw("service", service.Namespace, service.Name), taken)
	}
}

// setAside reports whether a reservation is of an address for which someone else has made an IPAddress.
func setAside(r *registry.Registry, reservation string) bool {
	address, isAddress := strings.CutPrefix(reservation, kinds.AddressReservation(""))
	o, exists := registry.Cached[*networkingv1.IPAddress](r, kinds.IPAddresses, kube.Key{Name: address})
	return isAddress && exists && o.Labels[networkingv1.LabelManagedBy] != servicerange.Allocator
}

// checkAddress refuses an address that the Service names but can't have.
func checkAddress(r *registry.Registry, own servicerange.Ranges, spec *corev1.ServiceSpec, address string, dryRun bool, taken func(reservation string) bool) *field.Error {
	chosen, err := netip.ParseAddr(kinds.CanonicalAddress(address))
	if err != nil {
		return nil // there is none
	}
	ranges := own.CIDRs()
	for _, cidr := range registry.List[*networkingv1.ServiceCIDR](r, kinds.ServiceCIDRs, "") {
		if servicerange.Open(cidr) {
			ranges = append(ranges, cidr.Spec.CIDRs...)
		}
	}
	var why string
	switch inRange := servicerange.Contains(ranges, chosen); {
	case !inRange && dryRun:
		why = fmt.Sprintf("the provided IP (%s) is not in the valid range. The range of valid IPs is %s", chosen, own.Of(servicerange.FamilyOf(chosen)))
	case !inRange:
		why = "the provided network does not match the current range"
	case !dryRun && taken(kinds.AddressReservation(address)): // upstream finds that out only by writing
		why = "provided IP is already allocated"
	default:
		return nil
	}
	return field.Invalid(field.NewPath("spec", "clusterIPs"), spec.ClusterIPs, fmt.Sprintf("failed to allocate IP %s: %s", address, why))
}

// checkPorts refuses a node port that the Service names but can't have.
func checkPorts(nodePorts pool, spec *corev1.ServiceSpec, dryRun bool, taken func(reservation string) bool) *field.Error {
	at := field.NewPath("spec")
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
func fill(service *corev1.Service, ranges servicerange.Ranges, start uint64, reserved func(reservation string) bool) error {
	spec, own := &service.Spec, kinds.Services.Reservations(service)
	taken := func(reservation string) bool { return reserved(reservation) || slices.Contains(own, reservation) }
	for i := len(spec.ClusterIPs); i < len(spec.IPFamilies) && spec.ClusterIP != corev1.ClusterIPNone; i++ {
		prefix := ranges.Of(spec.IPFamilies[i])
		n, ok := addressPool(prefix).draw(start, taken)
		if !ok {
			return apierrors.NewInternalError(fmt.Errorf("failed to allocate a serviceIP: range %s is full", prefix))
		}
		spec.ClusterIPs = append(spec.ClusterIPs, address(prefix, n))
		spec.ClusterIP = spec.ClusterIPs[0]
	}
	nodePorts := portPool(ranges)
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
