// Package host keeps the nodes of one kubelet process alive: it registers and adopts them, reports
// their status and renews their leases, or fails to as their fault annotation says.
package host

import (
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/kube"
	"github.com/miniplane/miniplane/internal/kubeletapi"
	"github.com/miniplane/miniplane/internal/machine"
	"github.com/miniplane/miniplane/internal/runner"
	"github.com/miniplane/miniplane/kubelet/internal/address"
)

// Host is one kubelet process.
type Host struct {
	Name      string
	Addresses *address.Pool
	// Endpoint must be set before the queues run.
	Endpoint kubeletapi.Endpoint

	r      *runner.Runner
	nodes  kube.Store[*corev1.Node]
	leases kube.Store[*coordinationv1.Lease]
	first  bool
}

// New returns a host that runs no nodes until Register.
func New(r *runner.Runner, name string) *Host {
	h := &Host{Name: name, r: r, nodes: runner.Store(r, kube.Nodes), leases: runner.Store(r, kube.Leases)}
	h.Addresses = address.NewPool(name, h.leases)
	pods := runner.Store(r, kube.Pods)
	r.OnStart(func(ctx context.Context) error {
		h.Addresses.Restore(h.Nodes(), pods.List())
		return h.claimFirst(ctx)
	})
	return h
}

// Register adds the loop that runs the host's nodes. The named ones are created at the start.
func (h *Host) Register(own []string) {
	queue := h.r.Queue(64, h.reconcile)
	runner.Follow(queue, h.nodes)
	h.r.OnStart(func(ctx context.Context) error {
		return runner.Parallel(own, func(name string) error {
			if node, ok := h.nodes.Named(name); ok {
				if !h.Runs(node) {
					return fmt.Errorf("node %s exists and is not this host's: delete it, or choose another name", name)
				}
				return nil
			}
			return h.Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}})
		})
	})
}

// First reports whether this is the cluster's first kubelet, which looks after whatever names no
// host. It is known once the queues run.
func (h *Host) First() bool { return h.first }

// Runs reports whether a node is this host's.
func (h *Host) Runs(node *corev1.Node) bool { return node.Labels[miniplanev1.LabelHost] == h.Name }

var nodesByHost = kube.Index[*corev1.Node]{Name: "host", Values: func(node *corev1.Node) []string {
	return []string{node.Labels[miniplanev1.LabelHost]}
}}

// Nodes returns the host's nodes.
func (h *Host) Nodes() []*corev1.Node { return h.nodes.By(nodesByHost, h.Name) }

// Create registers a node of this host, alive from its first write.
func (h *Host) Create(ctx context.Context, node *corev1.Node) error {
	ip, podCIDR, err := h.Addresses.Node(ctx, node.Name)
	if err != nil {
		return err
	}
	h.sign(node, podCIDR)
	node.Status = h.status(node, ip, h.r.Clock.Now())
	if node, err = h.nodes.Create(ctx, node); err != nil {
		return fmt.Errorf("registering a node: %w", err)
	}
	h.announce(node, nil)
	return nil
}

func (h *Host) claimFirst(ctx context.Context) error {
	// Upstream's apiserver is ready a moment before it has made kube-system.
	err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		var err error
		h.first, err = address.Claim(ctx, h.leases, machine.FirstKubeletLease, h.Name)
		if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || apierrors.IsInvalid(err) {
			return false, err
		}
		return err == nil, nil
	})
	if err != nil {
		return fmt.Errorf("claiming the Lease kube-system/%s: %w", machine.FirstKubeletLease, err)
	}
	return nil
}
