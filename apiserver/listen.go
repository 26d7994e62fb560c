package apiserver

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/miniplane/miniplane/internal/protocol/pki"
	"github.com/miniplane/miniplane/internal/runtime/identity"
)

// issueCertificate makes the certificate for the names that the server has.
func (s *Server) issueCertificate() error {
	address, err := url.Parse(s.setup.URL)
	if err != nil {
		return err
	}
	s.certificate, err = s.setup.Authority.IssueTLS(pki.Subject{
		Name: identity.APIServer, Groups: []string{identity.Parts},
		Hosts: []string{address.Hostname(), "127.0.0.1", "::1", "localhost", "kubernetes", "kubernetes.default", "kubernetes.default.svc"},
	})
	return err
}

// serve answers on the listener until ctx ends, and returns once every request has.
func (s *Server) serve(ctx context.Context, listener net.Listener) {
	server := &http.Server{
		Handler: s.handler,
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
	s.handler.drain()
}
