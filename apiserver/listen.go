package apiserver

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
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

// trusted returns the certificates by which a client knows the server.
func (s *Server) trusted() []byte {
	bundle := slices.Clone(s.setup.Authority.CACert)
	if s.standIn.TLS != nil {
		for _, certificate := range s.standIn.TLS.Certificates[0].Certificate {
			bundle = append(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})...)
		}
	}
	return bundle
}

// serve answers until ctx ends, and returns once every request has.
func (s *Server) serve(ctx context.Context) {
	var ports sync.WaitGroup
	run := func(serve func(*http.Server) error) {
		server := s.httpServer(ctx)
		defer context.AfterFunc(ctx, func() { _ = server.Close() })() // Serve reports what matters
		if err := serve(server); !errors.Is(err, http.ErrServerClosed) {
			s.setup.Log.Error("the API's port has closed", "error", err)
		}
	}
	if s.standIn.Insecure != nil {
		ports.Go(func() { run(func(server *http.Server) error { return server.Serve(s.standIn.Insecure) }) })
	}
	run(func(server *http.Server) error { return server.ServeTLS(s.setup.Listener, "", "") })
	ports.Wait()
	s.handler.drain()
}

func (s *Server) httpServer(ctx context.Context) *http.Server {
	server := &http.Server{
		Handler:           s.handler,
		TLSConfig:         cmp.Or(s.standIn.TLS.Clone(), &tls.Config{Certificates: []tls.Certificate{s.certificate}, MinVersion: tls.VersionTLS12}),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       90 * time.Second,
		HTTP2:             &http.HTTP2Config{MaxConcurrentStreams: cmp.Or(s.standIn.MaxStreams, 1000)},
		Protocols:         &http.Protocols{},
		ErrorLog:          slog.NewLogLogger(s.setup.Log.Handler(), slog.LevelDebug),
	}
	server.TLSConfig.ClientAuth = tls.RequestClientCert // it is checked with its request, so that a bad one gets a 401
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(!s.standIn.NoHTTP2)
	return server
}
