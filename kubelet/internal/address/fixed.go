package address

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/internal/runtime/seed"
)

const fixedCount = 1 << 16

// Fixed keeps the addresses of StatefulSet pods that ask for one. Each is a Lease named after the
// address and held by NAMESPACE/HOSTNAME, so any host finds it.
type Fixed struct {
	leases kube.CachedClient[*coordinationv1.Lease]
	pods   kube.CachedClient[*corev1.Pod]
	sets   kube.CachedClient[*appsv1.StatefulSet]
}

// fixedBySet finds the fixed addresses of a StatefulSet, and fixedByPod that of a pod.
var (
	fixedBySet = kube.Index[*coordinationv1.Lease]{Name: "set of fixed address", Values: func(lease *coordinationv1.Lease) []string {
		if pod, ok := fixedFor(lease); ok {
			set, _ := setAndOrdinal(pod)
			return []string{set.String()}
		}
		return nil
	}}
	fixedByPod = kube.Index[*coordinationv1.Lease]{Name: "pod of fixed address", Values: func(lease *coordinationv1.Lease) []string {
		if pod, ok := fixedFor(lease); ok {
			return []string{pod.String()}
		}
		return nil
	}}
)

// NewFixed returns the addresses, for a host that only claims them.
func NewFixed(r *runner.Runner) *Fixed {
	return &Fixed{leases: runner.CachedClient(r, kube.Leases), pods: runner.CachedClient(r, kube.Pods)}
}

// RegisterFreeing adds the loop that frees fixed addresses. It acts while inCharge says so.
func (f *Fixed) RegisterFreeing(r *runner.Runner, inCharge func() bool) {
	f.sets = runner.CachedClient(r, kube.StatefulSets)
	queue := r.Queue(4, func(ctx context.Context, set kube.Key) (time.Duration, error) {
		if !inCharge() {
			return 0, nil
		}
		return 0, f.free(ctx, set)
	})
	runner.Follow(queue, f.sets)
	f.leases.OnEach(func(lease *coordinationv1.Lease) {
		if pod, ok := fixedFor(lease); ok {
			set, _ := setAndOrdinal(pod)
			queue.Add(set)
		}
	})
	f.pods.OnChange(func(old, current *corev1.Pod) {
		if current == nil && strings.HasPrefix(old.Status.PodIP, "10.255.") {
			set, _ := setAndOrdinal(kube.KeyOf(old))
			queue.Add(set)
		}
	})
}

// Applies reports whether a pod gets a fixed address.
func (f *Fixed) Applies(pod *corev1.Pod) bool {
	if !behaviour.FixedIP(pod) {
		return false
	}
	_, ofSet := kube.StatefulSets.ControllerOf(pod)
	return ofSet
}

// Address returns the address that a pod's name holds, after claiming one if need be.
func (f *Fixed) Address(ctx context.Context, pod *corev1.Pod) (string, error) {
	name := kube.KeyOf(pod).String()
	if held := f.leases.By(fixedByPod, name); len(held) > 0 {
		return strings.TrimPrefix(held[0].Name, machine.FixedAddressLease), nil
	}
	start := seed.Seed(0).Draw(name) // spares pods that start together a race for the same address
	for i := range uint64(fixedCount) {
		n := uint16(start + i)
		if host := byte(n); host < firstHost || host > lastHost {
			continue
		}
		ip := netip.AddrFrom4([4]byte{10, 255, byte(n >> 8), byte(n)}).String()
		won, err := Claim(ctx, f.leases, machine.FixedAddressLease+ip, name)
		if err != nil {
			return "", fmt.Errorf("claiming a fixed address: %w", err)
		}
		if won {
			return ip, nil
		}
	}
	return "", errors.New("every fixed address is taken")
}

// free gives up the addresses of a set's pods that are gone and will not be made again.
func (f *Fixed) free(ctx context.Context, key kube.Key) error {
	var errs []error
	for _, lease := range f.leases.By(fixedBySet, key.String()) {
		pod, _ := fixedFor(lease)
		set, _ := f.sets.Get(key)
		if _, exists := f.pods.Get(pod); exists || wants(set, pod) {
			continue
		}
		// The Lease may have reached its cache before the pod and the set reached theirs.
		set, setErr := f.sets.API.Get(ctx, key)
		_, podErr := f.pods.API.Get(ctx, pod)
		err := errors.Join(kube.IgnoreNotFound(setErr), kube.IgnoreNotFound(podErr))
		if err == nil && podErr != nil && !wants(set, pod) {
			err = f.leases.Delete(ctx, lease, metav1.DeleteOptions{})
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func wants(set *appsv1.StatefulSet, pod kube.Key) bool {
	if set == nil || set.Spec.Replicas == nil {
		return false
	}
	_, ordinal := setAndOrdinal(pod)
	if set.Spec.Ordinals != nil {
		ordinal -= int(set.Spec.Ordinals.Start)
	}
	return ordinal >= 0 && ordinal < int(*set.Spec.Replicas)
}

func fixedFor(lease *coordinationv1.Lease) (pod kube.Key, ok bool) {
	if lease.Namespace != metav1.NamespaceSystem || !strings.HasPrefix(lease.Name, machine.FixedAddressLease) {
		return pod, false
	}
	pod.Namespace, pod.Name, ok = strings.Cut(holder(lease), "/")
	return pod, ok
}

// setAndOrdinal reads a set and an ordinal from a pod's name.
func setAndOrdinal(pod kube.Key) (set kube.Key, ordinal int) {
	dash := strings.LastIndexByte(pod.Name, '-')
	ordinal, _ = strconv.Atoi(pod.Name[dash+1:])
	return kube.Key{Namespace: pod.Namespace, Name: pod.Name[:max(dash, 0)]}, ordinal
}
