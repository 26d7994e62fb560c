package allocate

import (
	"context"
	"path"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/model/servicerange"
	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/store"
)

// A Service's reservation is what makes an address its own. The IPAddress only shows that, and follows it.

// IPAddressOf returns the IPAddress that shows a Service's address.
func IPAddressOf(address string, service kube.Key) *networkingv1.IPAddress {
	family := corev1.IPv4Protocol
	if strings.Contains(address, ":") {
		family = corev1.IPv6Protocol
	}
	return &networkingv1.IPAddress{
		ObjectMeta: metav1.ObjectMeta{Name: address, Labels: map[string]string{
			networkingv1.LabelIPAddressFamily: string(family), networkingv1.LabelManagedBy: servicerange.Allocator,
		}},
		Spec: networkingv1.IPAddressSpec{ParentRef: &networkingv1.ParentReference{Resource: kinds.Services.Plural, Namespace: service.Namespace, Name: service.Name}},
	}
}

// ShowAddresses returns a step that makes and removes IPAddresses before the write to their Service is answered.
func ShowAddresses(r *registry.Registry) registry.Step {
	return func(ctx context.Context, a *registry.Admission) error {
		if a.Resource != kinds.Services || a.Subresource != "" || a.Caller.Bootstrap {
			return nil
		}
		a.OnFinish(func(stored bool) {
			for _, o := range [...]metav1.Object{a.Old, a.Object} {
				if service, ok := o.(*corev1.Service); ok && stored {
					for _, address := range service.Spec.ClusterIPs {
						_, _ = show(ctx, r, kinds.CanonicalAddress(address)) // KeepAddresses makes up for a failure
					}
				}
			}
		})
		return nil
	}
}

// KeepAddresses adds the loop that puts IPAddresses right: after a crash, in the folder of an earlier
// release, and when someone has deleted one.
func KeepAddresses(loops *runner.Runner, r *registry.Registry) {
	const workers = 32
	queue := loops.Queue(workers, func(ctx context.Context, key kube.Key) (time.Duration, error) { return show(ctx, r, key.Name) })
	r.Store.Table(store.Reservations).Follow(func(c *store.Change) {
		if address, ok := strings.CutPrefix(c.Latest().Name, kinds.AddressReservation("")); ok {
			queue.Add(kube.Key{Name: address})
		}
	})
	r.Table(kinds.IPAddresses).Follow(func(c *store.Change) { queue.Add(c.Latest().Key()) })
}

// show makes the IPAddress of an address say which Service has it, or removes it if none does.
func show(ctx context.Context, r *registry.Registry, address string) (again time.Duration, err error) {
	op := registry.Own(kinds.IPAddresses, kube.Key{Name: address})
	op.Caller.Bootstrap = true
	record := r.Table(kinds.IPAddresses).Get(address)
	var wanted *networkingv1.IPAddress
	if reservation := r.Store.Table(store.Reservations).Get(kinds.AddressReservation(address)); reservation != nil {
		if reservation.Damage() != nil {
			return 0, nil //nolint:nilerr // it no longer says whose the address is
		}
		holder := string(reservation.Object) // the Service's key in the store
		wanted = IPAddressOf(address, kube.Key{Namespace: path.Base(path.Dir(holder)), Name: path.Base(holder)})
	}
	if record != nil {
		stored, err := registry.Shared[*networkingv1.IPAddress](ctx, kinds.IPAddresses, record)
		if err != nil || stored.Labels[networkingv1.LabelManagedBy] != servicerange.Allocator || stored.DeletionTimestamp != nil ||
			wanted != nil && stored.Spec.ParentRef != nil && *stored.Spec.ParentRef == *wanted.Spec.ParentRef {
			return 0, nil //nolint:nilerr // one that is damaged stays until someone deletes it
		}
		// One that someone else has made may be ahead of its Service, as when a backup is restored.
		if left := stored.CreationTimestamp.Add(time.Minute).Sub(r.Clock.Now()); left > 0 && wanted == nil && record.Stamp().User != identity.APIServer {
			return left, nil
		}
		if _, err := r.Delete(ctx, op, metav1.NewRVDeletionPrecondition(stored.ResourceVersion)); kube.IgnoreNotFound(err) != nil {
			return 0, err
		}
	}
	if wanted == nil {
		return 0, nil
	}
	if _, err = r.Create(ctx, op, wanted); apierrors.IsAlreadyExists(err) {
		return 0, nil // its arrival has the loop look again
	}
	return 0, err
}
