// Package server is a kubelet's HTTPS port, as package kubeletapi describes it.
package server

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/kubelet/internal/pods"
	"github.com/miniplane/miniplane/kubelet/internal/storage"
)

// Server answers the apiserver's requests for live state.
type Server struct {
	r        *runner.Runner
	pods     *pods.Manager
	folders  *storage.Folders
	listener net.Listener
}

// New returns a server that does not listen yet.
func New(r *runner.Runner, manager *pods.Manager, folders *storage.Folders) *Server {
	return &Server{r: r, pods: manager, folders: folders}
}

// Listen opens the port, and returns what the kubelet must register.
func (s *Server) Listen(address string) (kubeletapi.Endpoint, error) {
	config, err := tlsConfig(s.r.Config)
	if err != nil {
		return kubeletapi.Endpoint{}, err
	}
	s.listener, err = tls.Listen("tcp", address, config)
	if err != nil {
		return kubeletapi.Endpoint{}, fmt.Errorf("the kubelet cannot listen: %w: choose another address", err)
	}
	bound := *s.listener.Addr().(*net.TCPAddr)
	if bound.IP.IsUnspecified() {
		bound.IP = net.IPv4(127, 0, 0, 1)
	}
	// A name is registered as it was given, since that is what --allow-hosts names.
	if host, _, _ := net.SplitHostPort(address); host != "" && net.ParseIP(host) == nil {
		address = net.JoinHostPort(host, strconv.Itoa(bound.Port))
	} else {
		address = bound.String()
	}
	return kubeletapi.Endpoint{Address: address, Fingerprint: kubeletapi.Fingerprint(config.Certificates[0].Certificate[0])}, nil
}

// tlsConfig makes a certificate for this run, and admits only the cluster's apiserver.
func tlsConfig(cluster *rest.Config) (*tls.Config, error) {
	cluster = rest.CopyConfig(cluster)
	if err := rest.LoadTLSFiles(cluster); err != nil {
		return nil, fmt.Errorf("reading the cluster's certificate authority: %w", err)
	}
	authority := x509.NewCertPool()
	authority.AppendCertsFromPEM(cluster.CAData)

	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "miniplane-kubelet"}, NotBefore: now, NotAfter: now.AddDate(10, 0, 0)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		ClientAuth:   tls.RequireAndVerifyClientCert,
		ClientCAs:    authority,
		VerifyConnection: func(state tls.ConnectionState) error {
			if name := state.PeerCertificates[0].Subject.CommonName; name != identity.APIServer {
				return fmt.Errorf("%q is not the apiserver", name)
			}
			return nil
		},
	}, nil
}

// Serve answers requests until ctx ends.
func (s *Server) Serve(ctx context.Context) error {
	if s.listener == nil {
		return nil // the kubelet failed to start
	}
	const container = "{namespace}/{pod}/{container}"
	routes := http.NewServeMux()
	routes.Handle("GET "+kubeletapi.PathLogs+container, handler(s.logs))
	routes.Handle(kubeletapi.PathExec+container, handler(s.exec))
	routes.Handle(kubeletapi.PathAttach+container, handler(s.attach))
	routes.Handle("GET "+kubeletapi.PathPodUsage, usage(s.pods.PodUsage))
	routes.Handle("GET "+kubeletapi.PathNodeUsage, usage(func(key kube.Key, selector labels.Selector) kubeletapi.Usage {
		return s.pods.NodeUsage(key.Name, selector)
	}))
	ports{s.pods.Network()}.register(routes)
	routes.HandleFunc("GET "+kubeletapi.PathVolumes, s.volumes)
	server := &http.Server{
		Handler: routes, ReadHeaderTimeout: 10 * time.Second,
		BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog:    slog.NewLogLogger(s.r.Log.Handler(), slog.LevelDebug),
	}
	context.AfterFunc(ctx, func() { server.Close() })
	if err := server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// A handler returns an error only before it has begun to answer.
type handler func(http.ResponseWriter, *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := h(w, r); err != nil {
		status := statusOf(err)
		writeJSON(w, int(status.Code), status)
	}
}

func statusOf(err error) metav1.Status {
	var failure *apierrors.StatusError
	if !errors.As(err, &failure) {
		failure = apierrors.NewInternalError(err)
	}
	status := failure.Status()
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	return status
}

func writeJSON[T any](w http.ResponseWriter, code int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // the caller has gone
}

func usage(read func(kube.Key, labels.Selector) kubeletapi.Usage) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		query := r.URL.Query()
		selector, err := labels.Parse(query.Get("labelSelector"))
		if err != nil {
			return apierrors.NewBadRequest(err.Error())
		}
		writeJSON(w, http.StatusOK, read(kube.Key{Namespace: query.Get("namespace"), Name: query.Get("name")}, selector))
		return nil
	}
}

func (s *Server) volumes(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/x-tar")
	if err := s.folders.Archive(w); err != nil {
		s.r.Log.Warn("the volumes could not be archived", "error", err)
		panic(http.ErrAbortHandler) // half an archive must not pass for a whole one
	}
}

func podOf(r *http.Request) kube.Key {
	return kube.Key{Namespace: r.PathValue("namespace"), Name: r.PathValue("pod")}
}
