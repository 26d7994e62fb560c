package envtest

import (
	"flag"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdmain"

	"github.com/miniplane/miniplane/plane/envtest/launch"
)

// runEtcd is etcd's own main function, for when the front won't do. It returns only if the flags are wrong.
func runEtcd(args []string, stderr io.Writer) error {
	flags := flag.NewFlagSet(launch.Etcd, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	embed.NewConfig().AddFlags(flags)
	flags.Bool("version", false, "")
	for _, name := range []string{"config-file", "discovery-fallback", "initial-cluster-state", "v2-deprecation"} {
		flags.String(name, "", "")
	}
	if err := flags.Parse(args); err != nil {
		return err
	}
	given := func(name string) (found bool) {
		flags.Visit(func(f *flag.Flag) { found = found || f.Name == name })
		return found || os.Getenv("ETCD_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))) != ""
	}
	if !given("heartbeat-interval") && !given("election-timeout") && !given("initial-cluster") {
		args = append(args, "--heartbeat-interval=5", "--election-timeout=25") // a lone member sits out an election too
	}
	go endWithParent(flags.Lookup("data-dir").Value.String())
	clients, _, _ := strings.Cut(flags.Lookup("listen-client-urls").Value.String(), ",")
	if address, err := url.Parse(clients); err == nil {
		go announce(address, launch.CloseFront(), stderr)
	}
	etcdmain.Main(append([]string{launch.Etcd}, args...))
	return nil
}

func endWithParent(dir string) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGHUP)
	select {
	case <-launch.Orphaned():
	case <-signals:
	}
	launch.Sweep(dir)
	os.Exit(0) // what etcd has answered is in its log
}

// announce waits for etcd's port. It then says so as etcd once did, and puts through those who called the front.
func announce(address *url.URL, callers []launch.Caller, stderr io.Writer) {
	for tick := time.Tick(5 * time.Millisecond); ; <-tick {
		if probe, err := net.Dial("tcp", address.Host); err == nil {
			_ = probe.Close() // it has told what it could
			break
		}
	}
	if address.Scheme == "http" {
		fmt.Fprintln(stderr, launch.Serving+address.Host)
	} else {
		fmt.Fprintln(stderr, "serving client requests on "+address.Host)
	}
	for _, caller := range callers {
		go putThrough(caller, address.Host)
	}
}

// putThrough joins a caller to etcd until either hangs up.
func putThrough(caller launch.Caller, address string) {
	defer caller.Connection.Close()
	etcd, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		defer etcd.Close()
		if _, err := etcd.Write(caller.Sent); err == nil {
			_, _ = io.Copy(etcd, caller.Connection)
		}
	}()
	_, _ = io.Copy(caller.Connection, etcd)
}
