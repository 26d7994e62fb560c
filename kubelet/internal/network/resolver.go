package network

import (
	"bytes"
	"errors"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/net/publicsuffix"
	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/model/clusterdns"
	"github.com/miniplane/miniplane/internal/model/netpath"
)

const (
	// lookupTimeout is how long a resolver waits for a server that does not answer.
	lookupTimeout = 5 * time.Second
	// maxConfig bounds /etc/hosts and /etc/resolv.conf.
	maxConfig = 64 << 10
)

var (
	errNoSuchName = errors.New("no such name")
	errNoServer   = errors.New("no DNS server answers")
)

// A query is a question to DNS.
type query struct {
	name string
	kind uint16
	// server is the container's own unless it is set.
	server netip.Addr
	// exact does without the search path, and overTCP without UDP.
	exact, overTCP bool
	// timeout is lookupTimeout unless it is set.
	timeout time.Duration
}

// A found is the result of a query.
type found struct {
	server  netip.Addr
	records []dns.RR
	// exists says that the name does, if perhaps without records of that type. outside says that only the internet could tell.
	exists, outside bool
}

// resolve returns the addresses of a host, as the C library would. A name outside the cluster is netpath.Internet.
func (c *client) resolve(host string, timeout time.Duration) ([]netip.Addr, error) {
	if address, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{address.Unmap()}, nil
	}
	if address, _ := c.hostsEntry(host); address.IsValid() {
		return []netip.Addr{address}, nil
	}
	f, err := c.lookup(query{name: host, kind: dns.TypeA, timeout: min(timeout, lookupTimeout)})
	if errors.Is(err, errNoServer) && timeout <= lookupTimeout {
		return nil, os.ErrDeadlineExceeded
	} else if err != nil {
		return nil, err
	}
	c.settled = true
	if addresses := addressesOf(f.records); len(addresses) > 0 {
		return addresses, nil
	}
	for _, record := range f.records {
		if alias, ok := record.(*dns.CNAME); ok {
			host, f.outside = strings.TrimSuffix(alias.Target, "."), !dns.IsSubDomain(clusterdns.Domain, alias.Target)
		}
	}
	if !f.outside {
		return nil, errNoSuchName
	}
	c.outsideName = host
	return []netip.Addr{netpath.Internet}, nil
}

func addressesOf(records []dns.RR) (addresses []netip.Addr) {
	for _, record := range records {
		if a, ok := record.(*dns.A); ok {
			address, _ := netip.AddrFromSlice(a.A)
			addresses = append(addresses, address.Unmap())
		}
	}
	return addresses
}

// hostsEntry returns the line of /etc/hosts that has a name or an address, preferring one for IPv4.
func (c *client) hostsEntry(host string) (address netip.Addr, names []string) {
	content, _ := c.readFile("/etc/hosts", maxConfig) // without the file there is only DNS
	for line := range strings.Lines(string(content)) {
		line, _, _ = strings.Cut(line, "#")
		fields := strings.Fields(line)
		if len(fields) < 2 || !slices.ContainsFunc(fields, func(field string) bool { return strings.EqualFold(field, host) }) {
			continue
		}
		if listed, err := netip.ParseAddr(fields[0]); err == nil && (!address.IsValid() || listed.Is4() && !address.Is4()) {
			address, names = listed, fields[1:]
		}
	}
	return address, names
}

// lookup asks DNS, which policies and faults may keep it from. It fails with errNoServer or a lack.
func (c *client) lookup(q query) (found, error) {
	c.settled = false
	if err := c.settle(); err != nil {
		return found{}, err
	}
	content, _ := c.readFile("/etc/resolv.conf", maxConfig) // without the file the server is on loopback
	config, err := dns.ClientConfigFromReader(bytes.NewReader(content))
	if err != nil {
		config = &dns.ClientConfig{}
	}
	f, err := c.reachServer(q, config.Servers)
	if _, valid := dns.IsDomainName(q.name); err != nil || !valid {
		return f, err
	}
	candidates := config.NameList(q.name)
	if q.exact {
		candidates = []string{dns.Fqdn(q.name)}
	}
	for _, candidate := range candidates {
		if f.server == netpath.NodeDNS.Addr() {
			f.outside = f.outside || !dns.IsSubDomain(clusterdns.Domain, candidate) && c.onInternet(candidate)
			continue
		}
		reply, err := c.ask(candidate, q.kind)
		switch {
		case err != nil:
			return f, errNoServer
		case len(reply.Answer) > 0:
			return found{server: f.server, records: c.rotated(reply.Answer), exists: true}, nil
		case reply.Rcode == dns.RcodeRefused && !f.outside:
			f.outside = c.onInternet(candidate)
		}
		f.exists = f.exists || reply.Rcode == dns.RcodeSuccess
	}
	return f, nil
}

func (c *client) ask(name string, kind uint16) (*dns.Msg, error) {
	c.Work(walkSteps)
	return c.network.cluster.answer(c.Proc, &dns.Msg{Question: []dns.Question{{Name: name, Qtype: kind, Qclass: dns.ClassINET}}})
}

func (c *client) reachServer(q query, configured []string) (f found, _ error) {
	var servers []netip.Addr
	for _, text := range configured[:min(len(configured), 3)] {
		if address, err := netip.ParseAddr(text); err == nil {
			servers = append(servers, address)
		}
	}
	if q.server.IsValid() {
		servers = []netip.Addr{q.server}
	}
	protocol := corev1.ProtocolUDP
	if q.overTCP {
		protocol = corev1.ProtocolTCP
	}
	for _, f.server = range servers {
		switch c.walk(netpath.Attempt{To: netip.AddrPortFrom(f.server, netpath.DNS.Port()), Protocol: protocol}).Result {
		case netpath.Answered:
			return f, nil
		case netpath.Dropped:
		default:
			return f, lackf("the DNS server at %s", f.server)
		}
	}
	if q.timeout == 0 {
		q.timeout = lookupTimeout
	}
	c.Sleep(q.timeout)
	return f, errNoServer
}

// rotated starts a set of addresses at one that follows from the seed. The zone's own order is not used,
// since it depends on who else has asked.
func (c *client) rotated(records []dns.RR) []dns.RR {
	first := max(slices.IndexFunc(records, func(r dns.RR) bool { return r.Header().Rrtype != dns.TypeCNAME }), 0)
	set := records[first:]
	if len(set) < 2 {
		return records
	}
	c.Work(len(set))
	slices.SortFunc(set, func(a, b dns.RR) int { return strings.Compare(a.String(), b.String()) })
	turn := int(c.turnOf(set[0].Header().Name) % uint64(len(set)))
	return slices.Concat(records[:first], set[turn:], set[:turn])
}

// onInternet tells example.com from db.prod and web-0.app, whose endings are top-level domains too.
func (c *client) onInternet(name string) bool {
	name = strings.ToLower(strings.TrimSuffix(name, "."))
	dot := strings.LastIndexByte(name, '.')
	if dot < 0 {
		return false
	}
	last := name[dot+1:]
	if _, public := publicsuffix.PublicSuffix("example." + last); !public && !slices.Contains([]string{"internal", "local", "lan", "corp"}, last) {
		return false
	}
	if slices.ContainsFunc(c.network.cluster.services(c.Box.Pod.Namespace), func(s *corev1.Service) bool { return s.Name == last }) {
		return false
	}
	namespace, err := c.ask(last+".svc."+clusterdns.Domain, dns.TypeA)
	return err != nil || namespace.Rcode != dns.RcodeSuccess
}
