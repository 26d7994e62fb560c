package network

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/miekg/dns"
)

// notFound is getent's status for a key that has no entry.
const notFound = 2

func getent(c *client) int {
	switch {
	case len(c.Args) == 3 && (c.Args[1] == "passwd" || c.Args[1] == "group"):
		return c.accountEntry("/etc/"+c.Args[1], c.Args[2])
	case len(c.Args) != 3 || c.Args[1] != "hosts":
		return c.Lack("%s", strings.Join(c.Args, " "))
	}
	if address, names := c.hostsEntry(c.Args[2]); address.IsValid() {
		fmt.Fprintf(c.Stdout, "%-15s %s\n", address, strings.Join(names, " "))
		return 0
	}
	f, err := c.question(query{kind: dns.TypeA}, c.Args[2], "")
	if what, lacking := errors.AsType[lack](err); lacking {
		return c.Lack("%s", what)
	}
	status := notFound
	for _, record := range f.records {
		address, name := dataOf(record), record.Header().Name
		if record.Header().Rrtype == dns.TypePTR {
			address, name = c.Args[2], address
		}
		if _, err := netip.ParseAddr(address); err == nil {
			fmt.Fprintf(c.Stdout, "%-15s %s\n", address, strings.TrimSuffix(name, "."))
			status = 0
		}
	}
	if status != 0 && len(f.records) > 0 {
		return c.Lack("the address of %s, which is outside the cluster", dataOf(f.records[len(f.records)-1]))
	}
	return status
}

// accountEntry prints the line of /etc/passwd or /etc/group that has a name or a number.
func (c *client) accountEntry(file, key string) int {
	content, _ := c.readFile(file, maxConfig) // without the file there are no entries
	for line := range strings.Lines(string(content)) {
		if fields := strings.Split(line, ":"); len(fields) > 2 && (fields[0] == key || fields[2] == key) {
			fmt.Fprint(c.Stdout, line)
			return 0
		}
	}
	return notFound
}
