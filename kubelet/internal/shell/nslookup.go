package shell

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/miekg/dns"
)

// ndots is the number of dots from which a name is tried as it stands before the search path.
const ndots = 5

// nslookup asks the cluster's DNS, and prints as BIND's program does. It takes -type=TYPE.
func nslookup(c *invocation) error {
	name, kind := "", dns.TypeA
	for _, arg := range c.args {
		option, value, _ := strings.Cut(arg, "=")
		switch {
		case option == "-type" || option == "-q" || option == "-query" || option == "-querytype":
			kind = dns.StringToType[strings.ToUpper(value)]
			if kind == 0 {
				return c.fail(fmt.Errorf("unknown query type %q", value))
			}
		case strings.HasPrefix(arg, "-"), name != "" && arg != c.Nameserver:
			return c.fail(fmt.Errorf("%s: it takes -type=TYPE and one name, and asks only the cluster's DNS", arg))
		case name == "":
			name = arg
		}
	}
	if _, valid := dns.IsDomainName(name); !valid {
		return c.fail(errors.New("usage: nslookup [-type=TYPE] NAME"))
	}
	candidates := (&dns.ClientConfig{Search: c.Search, Ndots: ndots}).NameList(name)
	if reverse, err := dns.ReverseAddr(name); err == nil {
		candidates, kind = []string{reverse}, dns.TypePTR
	}

	lines := []string{"Server:\t\t" + c.Nameserver, "Address:\t" + c.Nameserver + "#53", ""}
	failure := "** server can't find " + name + ": NXDOMAIN"
	for _, candidate := range candidates {
		reply, err := c.Resolve(c.ctx, new(dns.Msg).SetQuestion(candidate, kind))
		if err != nil {
			return c.fail(err)
		}
		for _, record := range reply.Answer {
			lines = append(lines, describe(record))
		}
		if len(reply.Answer) > 0 {
			return c.print(lines...)
		}
		if reply.Rcode == dns.RcodeSuccess {
			failure = "*** Can't find " + name + ": No answer"
		}
	}
	if err := c.print(append(lines, failure)...); err != nil {
		return err
	}
	return status(1)
}

func describe(record dns.RR) string {
	header := record.Header()
	name, data := strings.TrimSuffix(header.Name, "."), strings.TrimPrefix(record.String(), header.String())
	if header.Rrtype == dns.TypeA || header.Rrtype == dns.TypeAAAA {
		return "Name:\t" + name + "\nAddress: " + data
	}
	label := map[uint16]string{dns.TypeCNAME: "canonical name", dns.TypePTR: "name", dns.TypeSRV: "service", dns.TypeTXT: "text"}[header.Rrtype]
	return name + "\t" + cmp.Or(label, dns.TypeToString[header.Rrtype]) + " = " + data
}
