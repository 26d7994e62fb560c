package plane

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"syscall"
)

// DefaultListen is the API's address unless it is taken.
const DefaultListen = "127.0.0.1:6443"

// port is an open listener, and how others reach it.
type port struct {
	net.Listener
	// host is the address that it is bound to, and advertised the name that others use.
	host, advertised string
	number           int
}

func (p port) url() string {
	return "https://" + net.JoinHostPort(p.advertised, strconv.Itoa(p.number))
}

// listen opens an address. Where any port will do, it prefers the last one, which others may know.
func listen(address, advertise string, last int) (port, error) {
	host, number, err := net.SplitHostPort(cmp.Or(address, DefaultListen))
	if err != nil {
		return port{}, fmt.Errorf("cannot listen on %s: give --listen as HOST:PORT, such as %s", address, DefaultListen)
	}
	candidates := []string{number}
	if number == "0" {
		candidates = []string{strconv.Itoa(last), "0"}
	} else if address == "" {
		candidates = append(candidates, strconv.Itoa(last), "0")
	}
	var listener net.Listener
	for _, candidate := range candidates {
		if listener, err = net.Listen("tcp", net.JoinHostPort(host, candidate)); err == nil {
			break
		}
	}
	if errors.Is(err, syscall.EADDRINUSE) {
		return port{}, fmt.Errorf("address %s is already in use: stop what listens there, or choose another --listen", address)
	} else if err != nil {
		return port{}, fmt.Errorf("cannot listen on %s: give --listen an address of this machine: %w", address, err)
	}

	bound := listener.Addr().(*net.TCPAddr)
	p := port{Listener: listener, host: bound.IP.String(), advertised: cmp.Or(advertise, bound.IP.String()), number: bound.Port}
	if advertise == "" && bound.IP.IsUnspecified() {
		name, _ := os.Hostname() // without one, only this machine can reach it
		p.advertised = cmp.Or(name, "localhost")
	}
	return p, nil
}
