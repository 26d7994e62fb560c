package network

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/miniplane/miniplane/internal/model/netpath"
	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

func ping(c *client) int {
	o := newOptions()
	count, size, quiet := o.UintP("count", "c", 0, ""), o.Uint16P("size", "s", 56, ""), o.BoolP("quiet", "q", false, "")
	interval, patience, deadline := o.seconds("interval", "i", time.Second), o.seconds("timeout", "W", 10*time.Second), o.seconds("deadline", "w", kernel.Forever)
	o.ignore([2]string{"ipv4", "4"}, [2]string{"numeric", "n"})
	if err := o.parse(c, c.Args[1:]); err != nil || o.NArg() != 1 || *interval == kernel.Forever {
		return c.fail(err, 1, "Usage: ping [-q] [-c COUNT] [-i SEC] [-W SEC] [-w SEC] HOST")
	}
	host := o.Arg(0)
	addresses, err := c.resolve(host, kernel.Forever)
	if err == nil {
		err = c.settle()
	}
	if err != nil {
		return c.fail(err, 1, "ping: bad address '%s'", host)
	}
	address := addresses[0]
	fmt.Fprintf(c.Stdout, "PING %s (%s): %d data bytes\n", host, address, *size)
	c.Handle(kernel.SIGINT, kernel.Catch)
	left := c.countdown(*deadline)
	// pause reports whether ping goes on after it.
	pause := func(d time.Duration) bool {
		inTime := d < left()
		return !c.Wait(new(kernel.Cond), min(d, left())) && inTime && !c.Signalled()
	}
	var sent, received uint
	for {
		result := c.walk(netpath.Attempt{To: netip.AddrPortFrom(address, 0), Protocol: netpath.ICMP}).Result
		if result == netpath.Outside {
			return c.fail(c.outside(address), 1, "")
		}
		if result != netpath.Dropped {
			received++
			if !*quiet {
				fmt.Fprintf(c.Stdout, "%d bytes from %s: seq=%d ttl=63 time=1.000 ms\n", int(*size)+8, address, sent)
			}
		}
		sent++
		if sent == *count && received == 0 {
			pause(*patience)
		}
		if sent == *count || !pause(max(*interval, minRequest)) {
			break
		}
	}
	fmt.Fprintf(c.Stdout, "\n--- %s ping statistics ---\n%d packets transmitted, %d packets received, %d%% packet loss\n", host, sent, received, (sent-received)*100/sent)
	if received == 0 {
		return 1
	}
	fmt.Fprintln(c.Stdout, "round-trip min/avg/max = 1.000/1.000/1.000 ms")
	return 0
}
