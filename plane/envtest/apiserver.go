package envtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"k8s.io/klog/v2"

	"github.com/miniplane/miniplane/internal/protocol/version"
	"github.com/miniplane/miniplane/plane"
	"github.com/miniplane/miniplane/plane/envtest/launch"
)

// runAPIServer also returns the folder of its certificates.
func runAPIServer(args []string, stdout, stderr io.Writer) (certDir string, err error) {
	f, err := parseFlags(args, os.Getenv)
	if err != nil {
		return f.certDir, err
	}
	if f.version == "true" || f.version == "raw" {
		_, err := fmt.Fprintln(stdout, "Kubernetes", version.API().GitVersion)
		return "", err
	}
	node, err := f.standIn(stdout)
	if err != nil {
		return f.certDir, err
	}
	node.Log = slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: slog.LevelWarn - slog.Level(2*f.verbosity)}))
	klog.SetSlogLogger(node.Log)

	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	ctx, end := context.WithCancelCause(context.Background())
	defer end(nil)
	go func() {
		select {
		case <-launch.Orphaned():
		case got := <-signals:
			if got == syscall.SIGTERM { // which is how envtest stops it
				end(nil)
			}
		}
		signal.Stop(signals) // a second signal ends the process at once
		end(errAbandoned)
	}()
	err = f.serve(ctx, node)
	if errors.Is(context.Cause(ctx), errAbandoned) {
		launch.Sweep(f.certDir)
	}
	if ctx.Err() != nil {
		return f.certDir, nil
	}
	return f.certDir, err
}

var errAbandoned = errors.New("the test has ended")

// serve runs the node until ctx ends. When the front recalls etcd's folder, the node starts again on whatever
// answers at etcd's port next. The API's ports stay open meanwhile, so new requests wait.
func (f *flags) serve(ctx context.Context, node plane.StandIn) error {
	secure, err := listen(f.bindAddress, f.securePort, "--secure-port")
	if err != nil {
		return err
	}
	defer secure.Close()
	var insecure *os.File
	if f.insecurePort != 0 {
		if insecure, err = listen(f.insecureAddress, f.insecurePort, "--insecure-port"); err != nil {
			return err
		}
		defer insecure.Close()
	}
	for first := true; ctx.Err() == nil; first = false {
		lent, err := borrow(ctx, node.Etcd.Servers)
		if err != nil && !first {
			select {
			case <-ctx.Done():
			case <-time.After(20 * time.Millisecond):
			}
			continue
		}
		if node.Listener, err = net.FileListener(secure); err == nil && insecure != nil {
			node.Server.Insecure, err = net.FileListener(insecure)
		}
		if err == nil {
			err = f.serveOn(ctx, node, lent)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// serveOn runs the node on a folder until that is recalled or, without one, on the etcd that the flags name.
func (f *flags) serveOn(ctx context.Context, node plane.StandIn, lent *loan) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if lent != nil {
		defer lent.Close()
		node.EtcdDir, node.NoSync = lent.dir, lent.noSync
		go func() {
			<-lent.recalled
			cancel()
		}()
	}
	control, err := plane.StartStandIn(ctx, node)
	if ctx.Err() != nil && err != nil {
		return nil
	} else if err != nil {
		return err
	}
	defer control.Stop()
	launch.ForgetStartUp()
	return control.Wait(ctx)
}

// listen opens a port as a file, from which one listener after another can be made.
func listen(address net.IP, port int, flag string) (*os.File, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(address.String(), strconv.Itoa(port)))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	defer listener.Close()
	return listener.(*net.TCPListener).File()
}
