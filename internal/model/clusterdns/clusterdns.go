// Package clusterdns answers DNS questions about a cluster's Services and their endpoints, as
// CoreDNS would. It does no I/O and forwards nothing: a name outside the cluster is refused.
package clusterdns

import (
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Domain is the cluster's zone.
const Domain = "cluster.local."

// MediaType is that of a DNS message in an HTTP body.
const MediaType = "application/dns-message"

// The ConfigMap in kube-system, and its key, that hold the address of the DNS server.
const (
	ConfigMap  = "miniplane-dns"
	AddressKey = "address"
)

const (
	ttl           = 30
	schemaVersion = "1.1.0"
	// maxAliases ends a chain of ExternalName Services that loops.
	maxAliases = 8
)

// Zone answers from a set of caches.
type Zone struct {
	namespaces *kube.Cache[*corev1.Namespace]
	services   *kube.Cache[*corev1.Service]
	slices     *kube.Cache[*discoveryv1.EndpointSlice]

	mu sync.Mutex
	// turns counts the answers about each Service, by type, to rotate them.
	turns map[kube.Key]map[uint16]int
}

// New returns the zone of the cluster in the caches. Call it before they start.
func New(caches *kube.Caches) *Zone {
	z := &Zone{
		namespaces: kube.CacheOf(caches, kube.Namespaces), services: kube.CacheOf(caches, kube.Services),
		slices: kube.CacheOf(caches, kube.EndpointSlices), turns: map[kube.Key]map[uint16]int{},
	}
	z.services.OnChange(func(old, current *corev1.Service) {
		if current == nil {
			z.mu.Lock()
			defer z.mu.Unlock()
			delete(z.turns, kube.KeyOf(old))
		}
	})
	return z
}

// Answer returns the reply to a query.
func (z *Zone) Answer(query *dns.Msg) *dns.Msg {
	reply := new(dns.Msg).SetReply(query)
	switch {
	case query.Opcode != dns.OpcodeQuery:
		return reply.SetRcode(query, dns.RcodeNotImplemented)
	case len(query.Question) != 1:
		return reply.SetRcode(query, dns.RcodeFormatError)
	}
	question := query.Question[0]
	origin := originOf(question.Name)
	if origin == "" || question.Qclass != dns.ClassINET {
		return reply.SetRcode(query, dns.RcodeRefused)
	}

	var exists bool
	reply.Authoritative = true
	reply.Answer, exists = z.resolve(question.Name, question.Qtype, maxAliases)
	if !exists {
		reply.Rcode = dns.RcodeNameError
	}
	if len(reply.Answer) == 0 {
		reply.Ns = []dns.RR{authority(origin)}
	}
	seen := map[string]bool{}
	for _, record := range reply.Answer {
		if srv, ok := record.(*dns.SRV); ok && !seen[srv.Target] {
			seen[srv.Target] = true
			addresses, _ := z.records(srv.Target, dns.TypeA)
			reply.Extra = append(reply.Extra, addresses...)
		}
	}
	return reply
}

func originOf(name string) string {
	for _, origin := range [...]string{Domain, "in-addr.arpa.", "ip6.arpa."} {
		if dns.IsSubDomain(origin, name) {
			return origin
		}
	}
	return ""
}

// resolve returns a name's records of one type, by way of any alias, and whether the name exists.
func (z *Zone) resolve(name string, qtype uint16, aliases int) ([]dns.RR, bool) {
	records, exists := z.records(name, qtype)
	if len(records) == 1 && qtype != dns.TypeCNAME {
		if alias, ok := records[0].(*dns.CNAME); ok {
			if aliases > 0 {
				behind, _ := z.resolve(alias.Target, qtype, aliases-1)
				records = dns.Dedup(append(records, behind...), nil)
			}
			return records, true
		}
	}
	return slices.DeleteFunc(records, func(record dns.RR) bool { return record.Header().Rrtype != qtype && qtype != dns.TypeANY }), exists
}

// records returns at least a name's records of one type, and whether the name exists.
func (z *Zone) records(name string, qtype uint16) ([]dns.RR, bool) {
	// From the root down, and without the two labels of the origin.
	path := dns.SplitDomainName(strings.ToLower(name))
	slices.Reverse(path)
	origin := originOf(name)
	if origin == "" {
		return nil, false
	}
	path = path[2:]
	switch {
	case len(path) == 0:
		return []dns.RR{authority(origin)}, true
	case origin != Domain:
		records := z.pointers(name)
		return records, len(records) > 0
	case len(path) == 1 && path[0] == "dns-version":
		return []dns.RR{&dns.TXT{Hdr: header(name, dns.TypeTXT), Txt: []string{schemaVersion}}}, true
	case path[0] != "svc" && path[0] != "pod":
		return nil, false
	case len(path) == 1:
		return nil, true
	}
	if _, ok := z.namespaces.Named(path[1]); !ok || len(path) == 2 {
		return nil, ok
	}
	if path[0] == "pod" {
		dotted, colons := strings.ReplaceAll(path[2], "-", "."), strings.ReplaceAll(path[2], "-", ":")
		records := addressRecords(name, dotted, colons)
		if len(path) > 3 {
			records = nil
		}
		return records, len(records) > 0
	}
	service, ok := z.service(kube.Key{Namespace: path[1], Name: path[2]})
	if !ok {
		return nil, false
	}
	records := z.serviceRecords(name, service, path[3:], qtype)
	return records, len(records) > 0
}

// rotate starts each answer about a Service one record further on than the last.
func (z *Zone) rotate(service *corev1.Service, qtype uint16, records []dns.RR) []dns.RR {
	if len(records) < 2 {
		return records
	}
	z.mu.Lock()
	defer z.mu.Unlock()
	key := kube.KeyOf(service)
	if z.turns[key] == nil {
		z.turns[key] = map[uint16]int{}
	}
	turn := z.turns[key][qtype] % len(records)
	z.turns[key][qtype] = turn + 1
	return slices.Concat(records[turn:], records[:turn])
}

func header(name string, rrtype uint16) dns.RR_Header {
	return dns.RR_Header{Name: name, Rrtype: rrtype, Class: dns.ClassINET, Ttl: ttl}
}

func authority(origin string) dns.RR {
	return &dns.SOA{
		Hdr: header(origin, dns.TypeSOA), Ns: "ns.dns." + Domain, Mbox: "hostmaster." + Domain,
		Serial: 1, Refresh: 7200, Retry: 1800, Expire: 86400, Minttl: ttl,
	}
}

// addressRecords returns an A or AAAA record for each of the texts that is an address.
func addressRecords(name string, addresses ...string) (records []dns.RR) {
	for _, text := range addresses {
		if address, err := netip.ParseAddr(text); err == nil && address.Is4() {
			records = append(records, &dns.A{Hdr: header(name, dns.TypeA), A: address.AsSlice()})
		} else if err == nil {
			records = append(records, &dns.AAAA{Hdr: header(name, dns.TypeAAAA), AAAA: address.AsSlice()})
		}
	}
	return records
}
