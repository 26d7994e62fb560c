// Package host keeps the nodes of one kubelet process alive: it registers and adopts them, reports
// their status and renews their leases, or fails to as their fault annotation says.
package host

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/elide"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/kubelet/internal/address"
)

// Host is one kubelet process.
type Host struct {
	Name      string
	Addresses *address.Pool
	// Joined is set for a compute node, which is shown only its own nodes and pods and what they use.
	Joined bool
	// Endpoint must be set before the queues run.
	Endpoint kubeletapi.Endpoint
	// FaultOfNewNode, if set, gives the fault with which a node arrives.
	FaultOfNewNode func(*corev1.Node) miniplanev1.NodeFault

	r      *runner.Runner
	nodes  kube.CachedClient[*corev1.Node]
	leases kube.CachedClient[*coordinationv1.Lease]
	first  bool
	queue  *runner.Queue
	// pressed holds, by a node's name, the time.Time until which it reports that it lacks memory.
	pressed sync.Map
	// hearts holds a *heart by the same.
	hearts            sync.Map
	renewals, reports *elide.Account
}

// New returns a host that runs no nodes until Register.
func New(r *runner.Runner, name string) *Host {
	h := &Host{Name: name, Joined: joined(r.Config), r: r, nodes: runner.CachedClient(r, kube.Nodes), leases: runner.CachedClient(r, kube.Leases)}
	h.Addresses = address.NewPool(name, h.leases)
	pods := runner.CachedClient(r, kube.Pods)
	r.OnStart(func(ctx context.Context) error {
		h.Addresses.Restore(h.Nodes(), pods.List())
		return h.claimFirst(ctx)
	})
	return h
}

// Register adds the loop that runs the host's nodes. The named ones are created at the start.
func (h *Host) Register(own []string) {
	h.queue = h.r.Queue(64, h.reconcile)
	h.openAccounts()
	runner.Follow(h.queue, h.nodes)
	h.r.OnStart(func(context.Context) error {
		for _, name := range own {
			if problems := validation.IsDNS1123Subdomain(name); len(problems) > 0 {
				return fmt.Errorf("%q cannot name a node: %s", name, problems[0])
			}
			if node, ok := h.nodes.Named(name); ok && !h.Runs(node) {
				return fmt.Errorf("node %s exists and is not this host's: delete it, or choose another name", name)
			}
		}
		return nil
	})
	// A node that is refused, by a webhook say, is tried again and holds up no other.
	registering := h.r.Queue(64, func(ctx context.Context, key kube.Key) (time.Duration, error) {
		if _, exists := h.nodes.Get(key); exists {
			return 0, nil
		}
		return 0, h.Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: key.Name}})
	})
	for _, name := range own {
		registering.Add(kube.Key{Name: name})
	}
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
	h.markAsOwn(node, podCIDR)
	node.Status = h.status(node, ip, h.r.Clock.Now())
	node, err = h.nodes.Create(ctx, node)
	if err != nil {
		return fmt.Errorf("registering a node: %w", err)
	}
	h.recordConditionEvents(node, nil)
	return nil
}

// claimFirst tries until it has an answer. Upstream's apiserver is ready a moment before it has made
// kube-system, and what else refuses the Lease can be put right only while the cluster runs.
func (h *Host) claimFirst(ctx context.Context) error {
	if h.Joined {
		return nil
	}
	failures := h.r.NewFailures()
	pauses := wait.Backoff{Duration: 20 * time.Millisecond, Factor: 2, Cap: time.Second, Steps: math.MaxInt}
	return pauses.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		var err error
		h.first, err = address.Claim(ctx, h.leases, machine.FirstKubeletLease, h.Name)
		failures.Note(kube.Key{Namespace: metav1.NamespaceSystem, Name: machine.FirstKubeletLease}, err)
		return err == nil, nil
	})
}
