package network

import (
	"bytes"
	"fmt"
	"slices"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/model/netpath"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

// arrive connects to the first of an outcome's pods that listens.
func (c *client) arrive(o netpath.Outcome, protocol corev1.Protocol) (conn, error) {
	arriveAt := c.arriveHere
	if !c.network.cluster.runs(o.Node) {
		arriveAt = c.arriveThere
	}
	for _, pod := range o.Pods {
		if connection, err := arriveAt(pod, o, netpath.Port{Number: int32(o.To.Port()), Protocol: protocol}); connection != nil || err != nil {
			return connection, err
		}
	}
	return nil, syscall.ECONNREFUSED
}

func (c *client) newExchange(pod kube.Key, container string, port netpath.Port, manner kubeletapi.Manner) *exchange {
	least := minRequest
	if c.ahead {
		least = minExecRequest
	}
	return &exchange{
		kernel: c.Kernel(), least: least, manner: manner, datagrams: port.Protocol == corev1.ProtocolUDP,
		whose: func() string {
			return fmt.Sprintf("port %d of container %s in pod %s", port.Number, container, pod.Name)
		},
	}
}

// arriveHere returns nil if nobody listens.
func (c *client) arriveHere(pod kube.Key, o netpath.Outcome, port netpath.Port) (conn, error) {
	n := c.network
	l, ok := n.listenerFor(arrival{pod: pod, port: port, loopback: o.Source == localhost, targeted: o.Targeted})
	if !ok {
		return nil, nil
	}
	if l.binding != nil {
		if near := l.binding.enqueue(n.kernel, o.Source); near != nil {
			return near, nil
		}
		return nil, nil
	}
	e := c.newExchange(pod, l.container.Spec().Name, port, l.manner())
	e.ask = func(p *kernel.Proc, head []byte) (*answer, error) {
		a := l.answer(head, o.Source, p.Now())
		if a != nil {
			a.waited = func(saved time.Duration) error {
				l.container.Requests().advance(saved)
				if slices.ContainsFunc(n.running(pod), func(c Container) bool { return c.Requests() == l.container.Requests() }) {
					return nil
				}
				return syscall.ECONNRESET
			}
		}
		return a, nil
	}
	return e, nil
}

// arriveThere is arriveHere for a pod of another kubelet, which the apiserver calls for us.
func (c *client) arriveThere(pod kube.Key, o netpath.Outcome, port netpath.Port) (conn, error) {
	call := controlapi.PodCall{
		To: pod, Call: kubeletapi.Call{Port: port.Number, Protocol: port.Protocol, Source: o.Source, Targeted: o.Targeted},
	}
	first, err := c.network.cluster.call(c.Proc, call)
	switch {
	case err != nil:
		return nil, syscall.EHOSTUNREACH
	case first.Manner == kubeletapi.Closed:
		return nil, nil
	}
	e := c.newExchange(pod, first.Container, port, first.Manner)
	e.ask = func(p *kernel.Proc, head []byte) (*answer, error) {
		call.Head = head
		reply, err := c.network.cluster.call(p, call)
		switch {
		case err != nil || reply.Manner == kubeletapi.Closed:
			return nil, syscall.ECONNRESET
		case len(reply.Response) == 0:
			return nil, nil
		}
		p.Hold(len(reply.Response))
		return &answer{Reader: bytes.NewReader(reply.Response), takes: reply.Takes, invented: reply.Invented}, nil
	}
	if first.Manner == kubeletapi.Script {
		e.datagrams, e.ask = false, nil
		e.whose = func() string { return "a script in pod " + pod.Name + ", which another kubelet runs," }
	}
	return e, nil
}
