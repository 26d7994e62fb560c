package network

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/miekg/dns"

	"github.com/miniplane/miniplane/internal/model/netpath"
	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

// nslookup prints as BIND's program does, or as busybox's of the image's version.
func nslookup(c *client) int {
	q := query{kind: dns.TypeA}
	var words []string
	for _, arg := range c.Args[1:] {
		switch option, value, _ := strings.Cut(arg, "="); option {
		case "-type", "-q", "-query", "-querytype":
			q.kind = dns.StringToType[strings.ToUpper(value)]
			if q.kind == 0 {
				return c.fail(nil, 1, "nslookup: unknown query type %q", value)
			}
		default:
			if strings.HasPrefix(arg, "-") {
				return c.Lack("nslookup's option %s", option)
			}
			words = append(words, arg)
		}
	}
	if len(words) == 0 || len(words) > 2 {
		return c.fail(nil, 1, "Usage: nslookup [-type=TYPE] HOST [SERVER]")
	}
	f, err := c.question(q, words[0], strings.Join(words[1:], ""))
	if _, lacking := errors.AsType[lack](err); c.oldBusybox() && !lacking {
		return c.printOldLookup(words[0], f)
	} else if err != nil {
		return c.fail(err, 1, ";; connection timed out; no servers could be reached\n")
	}
	separator := "#"
	if c.busybox() {
		separator = ":"
	}
	fmt.Fprintf(c.Stdout, "Server:\t\t%s\nAddress:\t%[1]s%s53\n\n", f.server, separator)
	for _, record := range f.records {
		name, data := strings.TrimSuffix(record.Header().Name, "."), dataOf(record)
		switch kind := record.Header().Rrtype; kind {
		case dns.TypeA, dns.TypeAAAA:
			fmt.Fprintf(c.Stdout, "Name:\t%s\nAddress: %s\n", name, data)
		default:
			label := map[uint16]string{dns.TypeCNAME: "canonical name", dns.TypePTR: "name", dns.TypeSRV: "service", dns.TypeTXT: "text"}[kind]
			fmt.Fprintf(c.Stdout, "%s\t%s = %s\n", name, cmp.Or(label, dns.TypeToString[kind]), data)
		}
	}
	switch {
	case len(f.records) > 0:
		return 0
	case f.exists:
		fmt.Fprintf(c.Stdout, "*** Can't find %s: No answer\n", words[0])
	default:
		fmt.Fprintf(c.Stdout, "** server can't find %s: NXDOMAIN\n", words[0])
	}
	return 1
}

// question is lookup for a tool: an address is asked for its name, and the server may be named.
func (c *client) question(q query, name, server string) (found, error) {
	q.name = name
	if reverse, err := dns.ReverseAddr(name); err == nil {
		q.name, q.kind = reverse, dns.TypePTR
	}
	if server != "" {
		addresses, err := c.resolve(server, kernel.Forever)
		if err != nil {
			return found{}, err
		}
		q.server = addresses[0]
	}
	f, err := c.lookup(q)
	if err == nil && f.outside {
		err = lackf("%s, which is outside the cluster", name)
	}
	return f, err
}

func dataOf(record dns.RR) string {
	return strings.TrimPrefix(record.String(), record.Header().String())
}

// oldBusybox holds for the versions before 1.29, which tutorials choose for their nslookup.
func (c *client) oldBusybox() bool {
	image := c.container.Spec().Image
	var minor int
	_, err := fmt.Sscanf(versionOf(image), "1.%d", &minor)
	// So is the latest in Kubernetes' own registries.
	frozen := err != nil && (strings.Contains(image, "k8s.") || strings.Contains(image, "gcr.io/google"))
	return strings.Contains(image, "busyboxplus") || c.Box.Image.Name() == "busybox" && (frozen || err == nil && minor < 29)
}

func (c *client) printOldLookup(name string, f found) int {
	server := f.server.String()
	if f.server == netpath.DNS.Addr() {
		server += " kube-dns.kube-system.svc.cluster.local"
	}
	fmt.Fprintf(c.Stdout, "Server:    %s\nAddress 1: %s\n\n", f.server, server)
	addresses := addressesOf(f.records)
	if address, err := netip.ParseAddr(name); err == nil {
		addresses = []netip.Addr{address}
	} else if address, _ := c.hostsEntry(name); address.IsValid() {
		addresses = []netip.Addr{address}
	}
	if len(addresses) == 0 && len(f.records) > 0 {
		return c.Lack("the address of %s, which is outside the cluster", dataOf(f.records[len(f.records)-1]))
	} else if len(addresses) == 0 {
		return c.fail(nil, 1, "nslookup: can't resolve '%s'", name)
	}
	fmt.Fprintf(c.Stdout, "Name:      %s\n", name)
	for i, address := range addresses {
		fmt.Fprintln(c.Stdout, strings.TrimSpace(fmt.Sprintf("Address %d: %s %s", i+1, address, c.nameOf(address))))
	}
	return 0
}

// nameOf returns an address's name in the cluster, or "".
func (c *client) nameOf(address netip.Addr) string {
	reverse, _ := dns.ReverseAddr(address.String())
	reply, err := c.ask(reverse, dns.TypePTR)
	if err != nil || len(reply.Answer) == 0 {
		return ""
	}
	return strings.TrimSuffix(dataOf(reply.Answer[0]), ".")
}
