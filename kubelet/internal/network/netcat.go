package network

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/model/netpath"
	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

// nc is a run of netcat, which prints as busybox's or OpenBSD's does.
type nc struct {
	*client
	protocol           corev1.Protocol
	verbose            int
	scan, keep, silent bool
	timeout            *time.Duration
	// program, if set, is run with the connection for its streams.
	program []string
}

func netcat(c *client) int {
	n, o := &nc{client: c, protocol: corev1.ProtocolTCP}, newOptions()
	listen, udp := o.CountP("listen", "l", ""), o.BoolP("udp", "u", false, "")
	port, source := o.StringP("source-port", "p", "", ""), o.StringP("source", "s", "", "")
	o.CountVarP(&n.verbose, "verbose", "v", "")
	o.BoolVarP(&n.scan, "zero", "z", false, "")
	o.BoolVarP(&n.keep, "keep-open", "k", false, "")
	o.BoolVarP(&n.silent, "no-stdin", "d", false, "")
	n.timeout = o.seconds("wait", "w", kernel.Forever)
	o.StringP("quit", "q", "", "")
	o.ignore([2]string{"nodns", "n"}, [2]string{"ipv4", "4"}, [2]string{"shutdown", "N"})
	args := c.Args[1:]
	if at := slices.Index(args, "-e"); at >= 0 {
		args, n.program = args[:at], args[at+1:]
	}
	if err := o.parse(c, args); err != nil {
		return c.fail(err, 1, "nc: %v", err)
	}
	if *udp {
		n.protocol = corev1.ProtocolUDP
	}
	words := o.Args()
	switch {
	case *listen > 0 && *port == "" && len(words) > 0:
		*port, words = words[len(words)-1], words[:len(words)-1]
		fallthrough
	case *listen > 0:
		n.keep = n.keep || *listen > 1
		return n.listen(cmp.Or(append([]string{*source}, words...)...), *port)
	case len(words) == 1 && strings.Count(words[0], ":") == 1 && c.busybox():
		words = strings.Split(words[0], ":")
	}
	if len(words) < 2 {
		return c.fail(nil, 1, "Usage: nc [-zvu] [-w SEC] HOST PORT, or nc -l [-k] -p PORT [-e PROG]")
	}
	return n.connect(words[0], words[1:])
}

func (n *nc) connect(host string, ports []string) (status int) {
	addresses, err := n.resolve(host, kernel.Forever)
	if err != nil && n.busybox() {
		return n.fail(err, 1, "nc: bad address '%s'", host)
	} else if err != nil {
		return n.fail(err, 1, "nc: getaddrinfo for host %q port %s: Name does not resolve", host, ports[0])
	}
	status = 1
	for _, text := range ports {
		from, until, isRange := strings.Cut(text, "-")
		first, ok := parsePort(from)
		last, _ := parsePort(cmp.Or(until, from))
		if !ok || isRange && last < first {
			return n.fail(nil, 1, "nc: bad port '%s'", text)
		}
		for port := int(first); port <= int(last); port++ {
			to := netip.AddrPortFrom(addresses[0], uint16(port))
			connection, err := n.dial(to, n.protocol, *n.timeout)
			if _, lacking := errors.AsType[lack](err); lacking {
				return n.fail(err, 1, "")
			}
			n.report(host, to, err)
			if err == nil && !n.scan {
				return n.converse(connection)
			} else if err == nil {
				connection.Close()
				status = 0
			}
		}
	}
	return status
}

func (n *nc) report(host string, to netip.AddrPort, err error) {
	protocol := strings.ToLower(string(n.protocol))
	switch {
	case n.verbose == 0:
	case n.busybox() && err == nil:
		fmt.Fprintf(n.Stderr, "%s (%s) open\n", host, to)
	case n.Box.Image.Name() == "alpine":
		fmt.Fprintf(n.Stderr, "nc: %s (%s): %s\n", host, to, strings.Replace(reason(err), "Connection timed", "Operation timed", 1)) // as musl has it
	case n.busybox():
		fmt.Fprintf(n.Stderr, "nc: %s (%s): %s\n", host, to, reason(err))
	case err == nil:
		fmt.Fprintf(n.Stderr, "Connection to %s (%s) %d port [%s/*] succeeded!\n", host, to.Addr(), to.Port(), protocol)
	default:
		fmt.Fprintf(n.Stderr, "nc: connect to %s (%s) port %d (%s) failed: %s\n", host, to.Addr(), to.Port(), protocol, reason(err))
	}
}

func (n *nc) listen(host, portText string) int {
	port, ok := parsePort(portText)
	if !ok {
		return n.Lack("nc -l on the port %q", portText)
	}
	b, err := n.bind(bindAddress(host), netpath.Port{Number: int32(port), Protocol: n.protocol}, nil)
	if err != nil {
		return n.fail(err, 1, "nc: bind: %s", reason(err))
	}
	defer n.unbind(b)
	if n.verbose > 0 {
		fmt.Fprintf(n.Stderr, "listening on %s:%d ...\n", cmp.Or(host, "[::]"), port)
	}
	for {
		connection := n.accept(b, *n.timeout)
		if connection == nil {
			return n.fail(nil, 1, "nc: timeout")
		}
		if n.verbose > 0 {
			fmt.Fprintf(n.Stderr, "connect to %s:%d from %s\n", n.address(), port, connection.peer)
		}
		// Datagrams have no connection whose end would end the program.
		if status := n.converse(connection); !n.keep && n.protocol == corev1.ProtocolTCP {
			return status
		}
	}
}

// bindAddress reads the address on which a server is to listen. All that matters is whether it is on loopback.
func bindAddress(host string) netip.Addr {
	if host == "localhost" {
		return localhost
	}
	address, _ := netip.ParseAddr(strings.Trim(host, "[]"))
	return address
}

// converse copies in both directions until the peer has closed, and closes the connection.
func (n *nc) converse(connection conn) int {
	defer connection.Close()
	if len(n.program) > 0 {
		child := n.Command(n.program...)
		child.Stdin, child.Stdout = reader{connection, within(kernel.Forever)}, connection
		return child.Run()
	}
	sender := n.Fork(func(p *kernel.Proc) int {
		defer connection.CloseWrite()
		if !n.silent {
			_, _ = pour(connection, p.Stdin) // the peer's end is the receiver's to find
		}
		return 0
	})
	sender.Start()
	defer sender.Signal(kernel.SIGKILL)
	_, err := pour(n.Stdout, reader{connection, within(*n.timeout)})
	if err == nil {
		err = n.standIn(connection, n.Stdout)
	}
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) && !errors.Is(err, syscall.ECONNRESET) {
		return n.fail(err, 1, "%s: %s", n.Args[0], reason(err))
	}
	// A peer that has only stopped sending may still be waiting for what we have to say.
	if _, scripted := connection.(*pipeConn); scripted && err == nil && !kernel.IsTerminal(n.Stdin) {
		n.Await(sender, min(*n.timeout, linger))
	}
	return 0
}

func telnet(c *client) int {
	args := c.Args[1:]
	if len(args) == 0 || len(args) > 2 || strings.HasPrefix(args[0], "-") {
		return c.Lack("telnet with more than a host and a port")
	}
	port, ok := parsePort(append(slices.Clip(args), "23")[1])
	if !ok {
		return c.fail(nil, 1, "telnet: bad port '%s'", args[1])
	}
	addresses, err := c.resolve(args[0], kernel.Forever)
	if err != nil {
		return c.fail(err, 1, "telnet: bad address '%s'", args[0])
	}
	connection, err := c.dial(netip.AddrPortFrom(addresses[0], port), corev1.ProtocolTCP, kernel.Forever)
	if err != nil {
		return c.fail(err, 1, "telnet: can't connect to remote host (%s): %s", addresses[0], reason(err))
	}
	fmt.Fprintf(c.Stdout, "Connected to %s\n", args[0])
	if status := (&nc{client: c, timeout: new(kernel.Forever)}).converse(connection); status != 0 {
		return status
	}
	fmt.Fprintln(c.Stdout, "Connection closed by foreign host")
	return 1
}
