package network

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"strconv"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/model/netpath"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

const (
	// hop is the time of a lookup and the connection after it. It also lets the cluster settle after whatever
	// started the program, so that what the program sees does not depend on a race.
	hop = time.Millisecond
	// connectTimeout is when Linux gives up a connection that gets no answer.
	connectTimeout = 127 * time.Second
	// walkSteps is the work of finding a connection's way.
	walkSteps = 20
)

// A lack is something that the real network would do, and this one can't.
type lack string

func (l lack) Error() string { return string(l) }

func lackf(format string, args ...any) error { return lack(fmt.Sprintf(format, args...)) }

// A client is a process that uses the network.
type client struct {
	*kernel.Proc
	network   *Network
	container Container
	// settled says that the last thing it did was a lookup.
	settled bool
	// ahead says that it is an exec, whose last hop has taken no time on the clock.
	ahead bool
	// outsideName is the last name that stood for netpath.Internet.
	outsideName string
}

// pod returns the client's pod, with its address.
func (c *client) pod() *corev1.Pod {
	pod := c.container.Pod()
	if pod.Status.PodIP == "" {
		addressed := *pod
		addressed.Status.PodIP = c.container.IP()
		return &addressed
	}
	return pod
}

func (c *client) address() netip.Addr {
	address, _ := netip.ParseAddr(c.container.IP())
	return address
}

func (c *client) settle() error {
	if err := c.network.cluster.prepare(c.Proc); err != nil {
		return lackf("the network, since the cluster can't be read: %v", err)
	}
	if before := c.Now(); !c.settled {
		c.Delay(hop)
		c.ahead = c.Now().Equal(before)
		if c.ahead {
			c.Wait(new(kernel.Cond), 0) // an exec takes no time, but the others still have their turns first
		}
	}
	c.settled = false
	return nil
}

// walk follows an attempt. Without the apiserver a host that joined can't tell, and its packets are lost.
func (c *client) walk(a netpath.Attempt) netpath.Outcome {
	if address := a.To.Addr(); address.IsLoopback() || address.IsUnspecified() {
		return netpath.Outcome{Result: netpath.Arrives, To: a.To, Source: localhost, Pods: []kube.Key{c.Box.Pod}, Node: c.pod().Spec.NodeName}
	}
	c.Work(walkSteps)
	outcome, err := c.network.cluster.walk(c.Proc, c.pod(), a)
	if err != nil {
		return netpath.Outcome{Result: netpath.Dropped}
	}
	return outcome
}

var localhost = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// dial connects. It fails with ECONNREFUSED, with ETIMEDOUT when the kernel gives up, with
// os.ErrDeadlineExceeded when the caller does, or with a lack.
func (c *client) dial(to netip.AddrPort, protocol corev1.Protocol, timeout time.Duration) (conn, error) {
	if err := c.settle(); err != nil {
		return nil, err
	}
	attempt := c.attempt(to, protocol)
	outcome := c.walk(attempt)
	c.remember(attempt, outcome)
	// The first packet is sent again at pauses that double.
	for waited, pause := time.Duration(0), time.Second; outcome.Result == netpath.Dropped && protocol == corev1.ProtocolTCP; pause *= 2 {
		c.Sleep(min(pause, timeout-waited))
		waited += pause
		if waited >= timeout {
			return nil, os.ErrDeadlineExceeded
		} else if waited >= connectTimeout {
			return nil, syscall.ETIMEDOUT
		}
		outcome = c.walk(attempt)
	}
	switch outcome.Result {
	case netpath.Arrives:
		return c.arrive(outcome, protocol)
	case netpath.Refused:
		return nil, syscall.ECONNREFUSED
	case netpath.Outside:
		return nil, c.outside(outcome.To.Addr())
	}
	// It is a port of the cluster's own, or a datagram that gets lost.
	return &exchange{kernel: c.Kernel(), whose: to.String, datagrams: protocol == corev1.ProtocolUDP}, nil
}

func (c *client) outside(address netip.Addr) error {
	if address == netpath.Internet {
		return lackf("%s, which is outside the cluster", c.outsideName)
	}
	return lackf("%s, which is outside the cluster", address)
}

// fail prints a program's complaint and returns its status, unless the error is a lack.
func (c *client) fail(err error, status int, format string, args ...any) int {
	if what, ok := errors.AsType[lack](err); ok {
		return c.Lack("%s", what)
	}
	fmt.Fprintf(c.Stderr, format+"\n", args...)
	return status
}

// reason returns an error as the C library words it.
func reason(err error) string {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = syscall.ETIMEDOUT
	}
	errno, ok := errors.AsType[syscall.Errno](err)
	if !ok {
		return err.Error()
	} else if errno == syscall.ETIMEDOUT {
		return "Connection timed out" // macOS has other words
	}
	text := errno.Error()
	return string(text[0]&^' ') + text[1:]
}

// busybox reports whether the container's network tools are busybox's, and not BIND's, iputils' and OpenBSD's.
func (c *client) busybox() bool { return c.Box.Image.Busybox() && c.Box.Image.Name() != "netshoot" }

// readFile returns the start of a file.
func (c *client) readFile(name string, atMost int64) ([]byte, error) {
	f, err := c.Open(name, os.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, atMost))
}

// parsePort reads a port's number, or one of the names that /etc/services is most often asked for.
func parsePort(text string) (uint16, bool) {
	switch text {
	case "http":
		return 80, true
	case "https":
		return 443, true
	}
	port, err := strconv.ParseUint(text, 10, 16)
	return uint16(port), err == nil && port > 0
}
