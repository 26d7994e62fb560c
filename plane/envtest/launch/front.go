package launch

import (
	"bytes"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// The front stands at etcd's port as long as its only client is one of our apiservers. It answers health
// checks, and lends that apiserver its folder, on which the apiserver runs etcd itself. When any other
// client calls, the front takes the folder back, and this process goes on to be etcd.

// LoanRequest asks for the folder. The answer is LoanGranted, a line that says whether to sync, and
// one with the folder's quoted path. The front wants it back when it closes its half of the connection,
// and has it back when the apiserver closes the other. A real etcd answers with a 404.
const (
	LoanRequest = "GET /miniplane/folder HTTP/1.1\r\nHost: etcd\r\n\r\n"
	LoanGranted = "LENT\n"
)

// Serving is what envtest before 0.9 waits for on etcd's standard error.
const Serving = "serving insecure client requests on "

// Caller is a client that waits for etcd, and what it has sent so far.
type Caller struct {
	Connection *os.File
	Sent       []byte
}

type front struct {
	flags    map[string]string
	listener *os.File
	// wanted closes when etcd itself is needed.
	wanted chan struct{}

	mu sync.Mutex
	// closing says that the folder is lent no more. returned closes when the borrower is done.
	closing  bool
	borrower *os.File
	returned chan struct{}
	callers  []Caller
}

var standing *front

// serveFront returns if this process is to be etcd, and otherwise ends it.
func serveFront(args []string) {
	flags, usual := usualFlags(args)
	if !usual {
		return
	}
	address := strings.TrimSuffix(strings.TrimPrefix(flags["listen-client-urls"], "http://"), "/")
	listener, err := listenOnLoopback(address)
	if err != nil {
		return // etcd says what is wrong
	}
	f := &front{flags: flags, listener: listener, wanted: make(chan struct{})}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer signal.Stop(signals)
	go acceptAll(listener, f.answer)
	_, _ = os.Stderr.WriteString(Serving + address + "\n") // a reader that has gone needs no news

	sweep := true
	select {
	case <-f.wanted:
		f.takeBack()
		standing = f
		return
	case got := <-signals:
		sweep = got != syscall.SIGTERM // which is how envtest stops it
	case <-orphaned:
	}
	f.takeBack()
	if sweep {
		Sweep(flags["data-dir"])
	}
	os.Exit(0)
}

// CloseFront frees etcd's port, if the front holds it, and returns those who have called.
func CloseFront() []Caller {
	if standing == nil {
		return nil
	}
	_ = standing.listener.Close() // it is open
	standing.mu.Lock()
	defer standing.mu.Unlock()
	callers := standing.callers
	standing.listener, standing.callers = nil, nil
	return callers
}

// usualFlags reads the flags that envtest passes. It reports whether they are all that there is to heed.
func usualFlags(args []string) (flags map[string]string, usual bool) {
	flags = map[string]string{}
	for _, arg := range args {
		name, value, _ := strings.Cut(arg, "=")
		switch name {
		case "--data-dir", "--listen-client-urls", "--advertise-client-urls", "--listen-peer-urls", "--log-level", "--unsafe-no-fsync":
			flags[name[2:]] = value
		default:
			return nil, false
		}
	}
	for _, variable := range os.Environ() {
		if strings.HasPrefix(variable, "ETCD_") && !strings.HasPrefix(variable, "ETCD_VER") && !strings.HasPrefix(variable, "ETCD_UNSUPPORTED_ARCH=") {
			return nil, false
		}
	}
	if dir := flags["data-dir"]; dir != "" && dir[0] != '/' {
		here, err := os.Getwd()
		if err != nil {
			return nil, false
		}
		flags["data-dir"] = here + "/" + dir
	}
	return flags, flags["data-dir"] != "" && strings.HasPrefix(flags["listen-client-urls"], "http://")
}

func (f *front) answer(connection *os.File) {
	sent, buffer := []byte{}, make([]byte, 4096)
	for !bytes.Contains(sent, []byte("\r\n\r\n")) && len(sent) < len(buffer) { // gRPC's greeting has that too
		n, err := connection.Read(buffer)
		if err != nil {
			_ = connection.Close()
			return
		}
		sent = append(sent, buffer[:n]...)
	}
	if bytes.HasPrefix(sent, []byte("GET /health ")) {
		// A client that has gone needs no answer.
		_, _ = connection.WriteString("HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n" + `{"health":"true","reason":""}`)
		_ = connection.Close()
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.listener == nil:
		_ = connection.Close() // it will find etcd when it calls again
	case string(sent) == LoanRequest && f.borrower == nil && !f.closing:
		f.lend(connection)
	default:
		f.callers, f.closing = append(f.callers, Caller{connection, sent}), true
		if len(f.callers) == 1 {
			close(f.wanted)
		}
	}
}

func (f *front) lend(connection *os.File) {
	unsafe, given := f.flags["unsafe-no-fsync"]
	noSync, _ := strconv.ParseBool(unsafe)
	// If writing fails, so does reading.
	_, _ = connection.WriteString(LoanGranted + strconv.FormatBool(noSync || given && unsafe == "") + "\n" + strconv.Quote(f.flags["data-dir"]) + "\n")
	returned := make(chan struct{})
	f.borrower, f.returned = connection, returned
	go func() {
		ForgetStartUp()
		_, _ = connection.Read(make([]byte, 1))
		f.mu.Lock()
		defer f.mu.Unlock()
		_ = connection.Close()
		f.borrower = nil
		close(returned)
	}()
}

// takeBack returns once the folder is this process's again.
func (f *front) takeBack() {
	f.mu.Lock()
	borrower, returned := f.borrower, f.returned
	f.closing = true
	f.mu.Unlock()
	if borrower == nil {
		return
	}
	closeWrite(borrower)
	select {
	case <-returned:
	case <-time.After(10 * time.Second): // it is stopped, as in a debugger; etcd's own locks keep the folder whole
	}
}
