package envtest

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/miniplane/miniplane/plane/envtest/launch"
)

// loan is etcd's folder, as the front lends it.
type loan struct {
	dir    string
	noSync bool
	// Closer gives it back.
	io.Closer
	// recalled closes when the front wants that, or has ended.
	recalled chan struct{}
}

// borrow asks etcd for its folder. It returns nil if that is a real etcd.
func borrow(ctx context.Context, servers []string) (_ *loan, err error) {
	address, err := url.Parse(servers[0])
	if err != nil {
		return nil, nil //nolint:nilerr // etcd's client takes more than URLs
	}
	ip, _ := netip.ParseAddr(address.Hostname()) // a name is no loopback address
	if len(servers) > 1 || address.Scheme != "http" || !ip.IsLoopback() && address.Hostname() != "localhost" {
		return nil, nil
	}
	connection, err := (&net.Dialer{}).DialContext(ctx, "tcp", address.Host)
	if err != nil {
		return nil, err
	}
	l := &loan{Closer: connection, recalled: make(chan struct{})}
	defer func() {
		if err != nil || l.dir == "" {
			_ = connection.Close() // it has told what it could
		}
	}()
	defer context.AfterFunc(ctx, func() { _ = connection.Close() })()
	if _, err := io.WriteString(connection, launch.LoanRequest); err != nil {
		return nil, err
	}
	answer := bufio.NewReader(connection)
	if first, err := answer.ReadString('\n'); first != launch.LoanGranted {
		return nil, err
	}
	noSync, _ := answer.ReadString('\n') // the next line fails too
	dir, _ := answer.ReadString('\n')    // a part of one does not parse
	if l.dir, err = strconv.Unquote(strings.TrimSpace(dir)); err != nil {
		return nil, err
	}
	l.noSync = noSync == "true\n"
	go func() {
		_, _ = answer.ReadByte() // however that ends, the loan has
		close(l.recalled)
	}()
	return l, nil
}
