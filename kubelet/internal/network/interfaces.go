package network

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// A device is a network interface of a pod.
type device struct {
	name, flags, link string
	address           netip.Prefix
}

// devices returns a pod's two interfaces, of which eth0 has a hardware address made from the pod's.
func (c *client) devices() []device {
	hardware := "02:42"
	for _, octet := range c.address().AsSlice() {
		hardware += fmt.Sprintf(":%02x", octet)
	}
	return []device{
		{"lo", "LOOPBACK", "loopback 00:00:00:00:00:00", netip.PrefixFrom(localhost, 8)},
		{"eth0", "BROADCAST,MULTICAST", "ether " + hardware, netip.PrefixFrom(c.address(), 24)},
	}
}

// ip shows addresses and routes.
func ip(c *client) int {
	words := slices.DeleteFunc(slices.Clone(c.Args[1:]), func(word string) bool { return slices.Contains([]string{"-4", "show", "s", "list", "dev"}, word) })
	devices := c.devices()
	if len(words) == 1 && words[0] != "" && strings.HasPrefix("route", words[0]) {
		subnet := devices[1].address.Masked()
		fmt.Fprintf(c.Stdout, "default via %s dev eth0\n%s dev eth0 scope link  src %s\n", subnet.Addr().Next(), subnet, c.address())
		return 0
	}
	if len(words) == 0 || len(words) > 2 || !strings.HasPrefix("address", words[0]) || len(words) == 2 && words[1] != "lo" && words[1] != "eth0" {
		return c.Lack("%s", strings.Join(c.Args, " "))
	}
	for i, d := range devices {
		scope := [...]string{"host", "global"}[i]
		if len(words) == 1 || words[1] == d.name {
			fmt.Fprintf(c.Stdout, "%d: %s: <%s,UP,LOWER_UP> mtu 1500\n    link/%s\n    inet %s scope %s %[2]s\n", i+1, d.name, d.flags, d.link, d.address, scope)
		}
	}
	return 0
}

func ifconfig(c *client) int {
	wanted := strings.Join(c.Args[1:], " ")
	if !slices.Contains([]string{"", "-a", "lo", "eth0"}, wanted) {
		return c.Lack("%s", strings.Join(c.Args, " "))
	}
	for i, d := range slices.Backward(c.devices()) {
		if wanted == "" || wanted == "-a" || wanted == d.name {
			link := [...]string{"Local Loopback", "Ethernet  HWaddr " + strings.ToUpper(strings.TrimPrefix(d.link, "ether "))}[i]
			mask := [...]string{"255.0.0.0", "255.255.255.0"}[i]
			fmt.Fprintf(c.Stdout, "%-9s Link encap:%s\n%10sinet addr:%s  Mask:%s\n\n", d.name, link, "", d.address.Addr(), mask)
		}
	}
	return 0
}
