package network

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/miekg/dns"
)

const noServers = ";; no servers could be reached"

func dig(c *client) int {
	q := query{kind: dns.TypeA, exact: true}
	var name, server string
	var short, bare bool
	for _, arg := range c.Args[1:] {
		kind := dns.StringToType[strings.ToUpper(arg)]
		switch {
		case arg == "-t", arg == "-x", arg == "-4", arg == "+answer", strings.EqualFold(arg, "IN"): // what follows the first two speaks for itself
		case arg == "+short":
			short = true
		case arg == "+noall":
			bare = true
		case arg == "+search":
			q.exact = false
		case strings.HasPrefix(arg, "+tries="), strings.HasPrefix(arg, "+retry="): // there is one try
		case strings.HasPrefix(arg, "+time="), strings.HasPrefix(arg, "+timeout="):
			seconds, _ := strconv.ParseUint(arg[strings.IndexByte(arg, '=')+1:], 10, 16)
			q.timeout = time.Duration(max(seconds, 1)) * time.Second
		case arg == "+tcp":
			q.overTCP = true
		case strings.HasPrefix(arg, "@"):
			server = arg[1:]
		case kind != 0:
			q.kind = kind
		case name != "" || strings.HasPrefix(arg, "-") || strings.HasPrefix(arg, "+"):
			return c.Lack("dig's argument %s", arg)
		default:
			name = arg
		}
	}
	if name == "" {
		return c.Lack("the root servers of DNS")
	}
	f, err := c.question(q, name, server)
	if err != nil {
		return c.fail(err, 9, noServers)
	}
	var answer strings.Builder
	for _, record := range f.records {
		if short {
			answer.WriteString(dataOf(record) + "\n")
		} else {
			answer.WriteString(record.String() + "\n")
		}
	}
	if short || bare {
		fmt.Fprint(c.Stdout, answer.String())
		return 0
	}
	status := "NXDOMAIN"
	if f.exists {
		status = "NOERROR"
	}
	fmt.Fprintf(c.Stdout, "\n; <<>> DiG 9 <<>> %s\n;; Got answer:\n;; ->>HEADER<<- opcode: QUERY, status: %s, id: 1\n", strings.Join(c.Args[1:], " "), status)
	fmt.Fprintf(c.Stdout, ";; flags: qr aa rd; QUERY: 1, ANSWER: %d, AUTHORITY: 0, ADDITIONAL: 0\n\n", len(f.records))
	fmt.Fprintf(c.Stdout, ";; QUESTION SECTION:\n;%s\tIN\t%s\n\n", dns.Fqdn(name), dns.TypeToString[q.kind])
	if len(f.records) > 0 {
		fmt.Fprintf(c.Stdout, ";; ANSWER SECTION:\n%s\n", &answer)
	}
	fmt.Fprintf(c.Stdout, ";; Query time: 1 msec\n;; SERVER: %s#53(%[1]s)\n\n", f.server)
	return 0
}

// hostLookup is BIND's program `host`.
func hostLookup(c *client) int {
	o := newOptions()
	kind := o.StringP("type", "t", "A", "")
	err := o.parse(c, c.Args[1:])
	q := query{kind: dns.StringToType[strings.ToUpper(*kind)]}
	if err != nil || o.NArg() == 0 || q.kind == 0 {
		return c.fail(err, 1, "Usage: host [-t TYPE] NAME [SERVER]")
	}
	f, err := c.question(q, o.Arg(0), o.Arg(1))
	switch {
	case err != nil:
		return c.fail(err, 1, noServers)
	case !f.exists:
		fmt.Fprintf(c.Stdout, "Host %s not found: 3(NXDOMAIN)\n", o.Arg(0))
		return 1
	case len(f.records) == 0:
		fmt.Fprintf(c.Stdout, "%s has no %s record\n", o.Arg(0), dns.TypeToString[q.kind])
	}
	for _, record := range f.records {
		header := record.Header()
		verb := map[uint16]string{dns.TypeA: "has address", dns.TypeCNAME: "is an alias for", dns.TypePTR: "domain name pointer"}[header.Rrtype]
		fmt.Fprintln(c.Stdout, strings.TrimSuffix(header.Name, "."), cmp.Or(verb, "has "+dns.TypeToString[header.Rrtype]+" record"), dataOf(record))
	}
	return 0
}
