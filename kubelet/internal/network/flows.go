package network

import (
	"maps"
	"net/netip"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/model/netpath"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// flows remembers each pod's connections to each Service. A pod has its own turns, so that what other
// pods do at the same moment does not change where its connections go.
type flows struct {
	byKey map[flowKey]flow
	// kept is how many the last sweep left.
	kept int
}

type flowKey struct {
	pod kube.Key
	// name is set for the lookups of a name, and the others for connections.
	name     string
	to       netip.AddrPort
	protocol corev1.Protocol
}

type flow struct {
	count uint64
	// The last connection was from an address, to an endpoint, at a time.
	from netip.Addr
	to   netip.AddrPort
	at   time.Time
}

func (c *client) attempt(to netip.AddrPort, protocol corev1.Protocol) netpath.Attempt {
	f := c.network.flows.byKey[flowKey{pod: c.Box.Pod, to: to, protocol: protocol}]
	a := netpath.Attempt{To: to, Protocol: protocol, Turn: c.firstTurn() + f.count}
	if f.from == c.address() {
		a.Last, a.Idle = f.to, c.Now().Sub(f.at)
	}
	return a
}

func (c *client) remember(a netpath.Attempt, o netpath.Outcome) {
	if o.Targeted {
		c.note(flowKey{pod: c.Box.Pod, to: a.To, protocol: a.Protocol}, o.To)
	}
}

// turnOf counts the pod's lookups of a name that has several records.
func (c *client) turnOf(name string) uint64 {
	return c.firstTurn() + c.note(flowKey{pod: c.Box.Pod, name: strings.ToLower(name)}, netip.AddrPort{})
}

func (c *client) firstTurn() uint64 {
	return c.network.seed.Draw("endpoint", c.Box.Pod.Namespace, c.Box.Pod.Name) >> 1
}

func (c *client) note(key flowKey, to netip.AddrPort) (count uint64) {
	const few = 1024
	all := &c.network.flows
	if all.byKey == nil {
		all.byKey = map[flowKey]flow{}
	}
	if len(all.byKey) > max(few, 2*all.kept) {
		maps.DeleteFunc(all.byKey, func(key flowKey, _ flow) bool { return len(c.network.running(key.pod)) == 0 })
		all.kept = len(all.byKey)
	}
	count = all.byKey[key].count + 1
	all.byKey[key] = flow{count: count, from: c.address(), to: to, at: c.Now()}
	return count
}
