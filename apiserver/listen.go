package apiserver

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strconv"
	"syscall"
	"time"

	"github.com/miniplane/miniplane/internal/identity"
	"github.com/miniplane/miniplane/internal/pki"
)

// listen opens the port, and makes the certificate for the names that it has.
func (s *Server) listen() (net.Listener, error) {
	address := cmp.Or(s.options.Listen, defaultListen)
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		if s.options.Listen != "" {
			return nil, fmt.Errorf("address %s is already in use: stop what listens there, or choose another --listen", address)
		}
		listener, err = net.Listen("tcp", "127.0.0.1:0")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: give --listen a HOST:PORT of this machine: %w", address, err)
	}

	bound := listener.Addr().(*net.TCPAddr)
	host := bound.IP.String()
	if bound.IP.IsUnspecified() {
		if host, err = os.Hostname(); err != nil {
			host = "localhost"
		}
	}
	advertised := cmp.Or(s.options.Advertise, host)
	s.url = "https://" + net.JoinHostPort(advertised, strconv.Itoa(bound.Port))
	s.certificate, err = s.setup.Authority.IssueTLS(pki.Subject{
		Name: identity.APIServer, Groups: []string{identity.Parts},
		Hosts: []string{advertised, host, "127.0.0.1", "::1", "localhost", "kubernetes", "kubernetes.default", "kubernetes.default.svc"},
	})
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// serve answers on the listener until ctx ends, and returns once every request has.
func (s *Server) serve(ctx context.Context, listener net.Listener) {
	server := &http.Server{
		Handler: s.front,
		// A client's certificate is checked with its request, so that a bad one gets a 401.
		TLSConfig:         &tls.Config{Certificates: []tls.Certificate{s.certificate}, ClientAuth: tls.RequestClientCert, MinVersion: tls.VersionTLS12},
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       90 * time.Second,
		HTTP2:             &http.HTTP2Config{MaxConcurrentStreams: 1000},
		ErrorLog:          slog.NewLogLogger(s.setup.Log.Handler(), slog.LevelDebug),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })() // Serve reports what matters
	if err := server.ServeTLS(listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
		s.setup.Log.Error("the API's port has closed", "error", err)
	}
	s.front.drain()
}
