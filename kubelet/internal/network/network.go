// Package network is the network as a kubelet's containers see it: the programs that use it, the servers
// that answer, and probes. It is all in memory, and no simulated address is ever dialled.
//
// Package netpath says where a connection goes. A server that a profile describes has no process: its
// client works out the answer, and waits for as long as that would take. So an idle server costs nothing.
package network

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/internal/runtime/seed"
	"github.com/miniplane/miniplane/kubelet/internal/host"
	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

// Container is a running container. Its methods are safe for concurrent use, and do not take the kernel's lock.
type Container interface {
	Pod() *corev1.Pod
	Spec() *corev1.Container
	Env() []string
	// IP is the pod's address, which its status may not have yet.
	IP() string
	Started() time.Time
	// Serves is the ports of its profiles, built in or not.
	Serves() []miniplanev1.Serve
	// Opaque says that no script runs in it and no profile serves.
	Opaque() bool
	// Incomplete says that its volumes may lack files, which an opaque container would have written.
	Incomplete() bool
	Box() *kernel.Box
	// Log adds a line to its log.
	Log(at time.Time, text string)
	// Requests is the same for as long as the container runs.
	Requests() *Requests
}

// Network is that of one kubelet.
type Network struct {
	kernel  *kernel.Kernel
	seed    seed.Seed
	now     func() time.Time
	cluster cluster
	running func(pod kube.Key) []Container
	// changed has a pod's probes asked again, after some cluster time or at once.
	changed func(pod kube.Key, after time.Duration)

	// flows is under the kernel's lock.
	flows flows

	mu sync.Mutex
	// bound holds the ports on which scripts listen, by pod.
	bound map[kube.Key][]*binding
}

// New returns a kubelet's network. changed is called, on a queue, when a probe of a pod may have another result.
func New(r *runner.Runner, k *kernel.Kernel, h *host.Host, running func(pod kube.Key) []Container, changed func(pod kube.Key)) *Network {
	n := &Network{kernel: k, seed: r.Seed, now: r.Clock.Now, cluster: newAPICluster(r, k, h), running: running, bound: map[kube.Key][]*binding{}}
	queue := r.Queue(1, func(_ context.Context, pod kube.Key) (time.Duration, error) {
		again := n.expireBindings(pod)
		changed(pod)
		return again, nil
	})
	n.changed = queue.AddAfter
	return n
}

// Program returns a program that uses the network, or nil if there is none of that name.
func (n *Network) Program(name string) kernel.Program {
	program := programNamed(name)
	if program == nil {
		return nil
	}
	return func(p *kernel.Proc) int {
		return program(&client{Proc: p, network: n, container: n.containerOf(p)})
	}
}

// containerOf waits if a process runs before its container counts as running.
func (n *Network) containerOf(p *kernel.Proc) Container {
	for pause := hop; ; pause = min(2*pause, time.Hour) {
		for _, c := range n.running(p.Box.Pod) {
			if c.Spec().Name == p.Box.Name {
				return c
			}
		}
		p.Sleep(pause)
	}
}

func programNamed(name string) func(*client) int {
	switch name {
	case "curl":
		return curl
	case "dig":
		return dig
	case "getent":
		return getent
	case "host":
		return hostLookup
	case "httpd", "httpd-foreground":
		return httpd
	case "ifconfig":
		return ifconfig
	case "ip":
		return ip
	case "nc", "netcat":
		return netcat
	case "netstat", "ss":
		return netstat
	case "nginx":
		return nginx
	case "nslookup":
		return nslookup
	case "ping":
		return ping
	case "telnet":
		return telnet
	case "wget":
		return wget
	}
	return nil
}
