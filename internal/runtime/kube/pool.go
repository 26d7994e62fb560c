package kube

import (
	"net/http"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
)

// PoolConnections returns a wrapper for config that sends short requests over a pool of HTTP/1.1
// connections, which takes both ends less work than HTTP/2 does. Watches stay on the one HTTP/2
// connection, whose pings notice a server that has gone silent.
//
// The pool presents config's certificate, which would win over a token, so requests with one pass it by.
func PoolConnections(config *rest.Config) transport.WrapperFunc {
	settings := rest.CopyConfig(config)
	settings.NextProtos = []string{"http/1.1"}
	pool := sync.OnceValues(func() (http.RoundTripper, error) {
		tlsConfig, err := rest.TLSConfigFor(settings)
		return &http.Transport{
			TLSClientConfig: tlsConfig, TLSHandshakeTimeout: 10 * time.Second, ResponseHeaderTimeout: 2 * time.Minute,
			Proxy: settings.Proxy, MaxIdleConnsPerHost: 512, IdleConnTimeout: time.Minute, DisableCompression: true,
			ReadBufferSize: 8 << 10, WriteBufferSize: 8 << 10,
		}, err
	})
	certified := len(config.CertData) > 0 || config.CertFile != "" || config.ExecProvider != nil
	return func(streams http.RoundTripper) http.RoundTripper { return splitTransport{streams, pool, certified} }
}

type splitTransport struct {
	streams   http.RoundTripper
	pool      func() (http.RoundTripper, error)
	certified bool
}

func (t splitTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if strings.Contains(r.URL.RawQuery, "watch=") || t.certified && r.Header.Get("Authorization") != "" {
		return t.streams.RoundTrip(r)
	}
	pool, err := t.pool()
	if err != nil {
		return nil, err
	}
	return pool.RoundTrip(r)
}

// WithToken returns a config that reaches the cluster as config does, with a token in place of its credentials.
func WithToken(config *rest.Config, token string) *rest.Config {
	other := rest.AnonymousClientConfig(config)
	other.WrapTransport, other.BearerToken = config.WrapTransport, token
	return other
}
