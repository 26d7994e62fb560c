package network

import (
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// netstat, which is also ss, lists the ports on which the pod listens. No other socket is kept track of.
func netstat(c *client) int {
	o := newOptions()
	onlyTCP, onlyUDP := o.BoolP("tcp", "t", false, ""), o.BoolP("udp", "u", false, "")
	listening, all := o.BoolP("listening", "l", false, ""), o.BoolP("all", "a", false, "")
	o.ignore([2]string{"numeric", "n"}, [2]string{"programs", "p"}, [2]string{"ipv4", "4"})
	if err := o.parse(c, c.Args[1:]); err != nil {
		return c.fail(err, 1, "")
	}
	if !*listening && !*all || o.NArg() > 0 {
		return c.Lack("sockets that do not listen")
	}
	if c.Examined() && slices.ContainsFunc(c.network.running(c.Box.Pod), Container.Opaque) {
		return c.Lack("the ports of an opaque container")
	}
	ss := path.Base(c.Args[0]) == "ss"
	if ss {
		fmt.Fprintln(c.Stdout, "Netid State  Recv-Q Send-Q Local Address:Port Peer Address:Port")
	} else {
		fmt.Fprintln(c.Stdout, "Active Internet connections (only servers)\nProto Recv-Q Send-Q Local Address           Foreign Address         State")
	}
	for _, s := range c.network.sockets(c.Box.Pod) {
		isTCP := s.Protocol == corev1.ProtocolTCP
		if *onlyTCP != *onlyUDP && isTCP != *onlyTCP {
			continue
		}
		address, protocol, state := netip.IPv4Unspecified(), strings.ToLower(string(s.Protocol)), "UNCONN"
		if s.loopback {
			address = localhost
		}
		if isTCP {
			state = "LISTEN"
		}
		if local := netip.AddrPortFrom(address, uint16(s.Number)); ss {
			fmt.Fprintf(c.Stdout, "%-5s %-6s 0      0      %18s         0.0.0.0:*\n", protocol, state, local)
		} else {
			fmt.Fprintf(c.Stdout, "%-5s      0      0 %-23s 0.0.0.0:*               %s\n", protocol, local, strings.TrimPrefix(state, "UNCONN"))
		}
	}
	return 0
}
